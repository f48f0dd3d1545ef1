package metronome

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitsThatBeginApartEndTogether(t *testing.T) {
	for _, c := range []struct{ begins, interval, ends time.Duration }{
		{0, time.Second, time.Second},
		{time.Millisecond, time.Second, time.Second},
		{999 * time.Millisecond, time.Second, time.Second},
		{4200 * time.Millisecond, time.Second, 5 * time.Second},
		{4200 * time.Millisecond, 5 * time.Second, 5 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			midnight := time.Now()
			time.Sleep(c.begins)
			<-Next(c.interval)
			if got := time.Since(midnight); got != c.ends {
				t.Errorf("a wait for %v that began at %v ended at %v, want %v", c.interval, c.begins, got, c.ends)
			}
		})
	}
}
