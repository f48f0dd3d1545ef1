// Package metronome keeps periodic work in step, so that an idle process wakes once for all of it. Waking costs more
// than most of that work does.
package metronome

import "time"

// Next returns a channel that receives at the next whole multiple of interval, which is at most interval away.
func Next(interval time.Duration) <-chan time.Time {
	return time.After(time.Until(time.Now().Truncate(interval).Add(interval)))
}
