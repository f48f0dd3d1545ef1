// Package watcher says "these files settled" or "the clock jumped", and nothing about what changed.
//
// It listens to file events on folders, so that files may be replaced, deleted or not exist yet, and it polls
// behind them, because events do not cross every mount. A signal may be spurious; a change is not lost.
package watcher

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/system/metronome"
)

// Signal is a reason to look again.
type Signal int

// The signals.
const (
	// FilesSettled says that watched files changed and have been quiet for a moment.
	FilesSettled Signal = iota
	// ClockJumped says that the machine slept or its clock was set, so timers no longer match the wall clock.
	ClockJumped
)

const (
	quietTime   = 25 * time.Millisecond
	longestWait = 150 * time.Millisecond // under constant writes

	tick             = time.Second
	ticksPerPoll     = 5 // while events work, for up to foldersPerPoll
	foldersPerPoll   = 100
	mostTicksPerPoll = 15
	ticksPerReview   = 60 // lists every folder afresh, and retries watches that failed

	clockTolerance = 2 * time.Second
	lateTick       = 5 * time.Second
)

// Options configure a Watcher. The zero value is usable.
type Options struct {
	// Poll does without file events.
	Poll bool
	// Log is told when file events fail.
	Log *slog.Logger
}

// Watcher watches a set of files and the clock. It is safe for concurrent use.
type Watcher struct {
	signals  chan Signal
	replaced chan struct{}
	stop     func()
	stopped  chan struct{}
	events   *events

	mu       sync.Mutex
	patterns []string
	added    bool // patterns were added that the loop has not yet taken
}

// New starts a Watcher with no files. Where file events are not to be had, it polls.
func New(options Options) *Watcher {
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	events := newEvents(log)
	if !options.Poll {
		events.start()
	}
	return start(events, func() time.Time { return time.Now().Round(0) })
}

func start(events *events, wall func() time.Time) *Watcher {
	stop := make(chan struct{})
	w := &Watcher{
		signals:  make(chan Signal),
		replaced: make(chan struct{}, 1),
		stop:     sync.OnceFunc(func() { close(stop) }),
		stopped:  make(chan struct{}),
		events:   events,
	}
	go w.run(stop, clock{wall: wall, lastWall: wall(), last: time.Now()})
	return w
}

// Watch replaces the set of files. Each pattern is an absolute path whose last element may be a
// filepath.Match glob; a name equal to that element matches too, and the folder part is always literal.
// A folder that matches counts only by coming and going.
//
// New patterns cause one FilesSettled, since their files may have changed after the caller read them.
// Repeating the same set costs next to nothing.
func (w *Watcher) Watch(patterns []string) {
	sorted := slices.Compact(slices.Sorted(slices.Values(patterns)))
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.Equal(sorted, w.patterns) {
		return
	}
	w.added = w.added || slices.ContainsFunc(sorted, func(pattern string) bool {
		_, known := slices.BinarySearch(w.patterns, pattern)
		return !known
	})
	w.patterns = sorted
	poke(w.replaced)
}

// Signals returns the channel of signals. While nobody receives, at most one of each kind waits.
// The channel is never closed.
func (w *Watcher) Signals() <-chan Signal { return w.signals }

// Close stops the Watcher. It may be called more than once.
func (w *Watcher) Close() error {
	w.stop()
	<-w.stopped
	return w.events.close()
}

func (w *Watcher) run(stop <-chan struct{}, clock clock) {
	defer close(w.stopped)
	nextTick := metronome.Next(tick)
	var (
		files   fileSet
		pending burst
		waiting []Signal
		ticks   int
	)
	raise := func(s Signal) {
		if !slices.Contains(waiting, s) {
			waiting = append(waiting, s)
		}
	}
	for {
		var out chan<- Signal
		var next Signal
		if len(waiting) > 0 {
			out, next = w.signals, waiting[0]
		}
		select {
		case <-stop:
			return
		case out <- next:
			waiting = waiting[1:]
		case <-w.replaced:
			w.mu.Lock()
			patterns, added := w.patterns, w.added
			w.added = false
			w.mu.Unlock()
			files.replace(patterns)
			pending.extend(added)
		case <-w.events.activity:
			pending.extend(false)
		case <-pending.over:
			// The baseline is taken before the signal, so whatever the receiver misses differs from it.
			changed := w.events.matched.Swap(false) || pending.changed
			if w.review(&files) || changed {
				raise(FilesSettled)
			}
			pending = burst{}
		case <-nextTick:
			nextTick = metronome.Next(tick)
			ticks++
			if clock.jumped() {
				raise(ClockJumped)
				pending.extend(false)
			} else {
				w.poll(ticks, &files, &pending)
			}
		}
	}
}

// poll looks for the changes that gave no event, if this is a tick at which to look.
func (w *Watcher) poll(ticks int, files *fileSet, pending *burst) {
	// Behind events that work, a large set is polled less often, since each poll looks at every file.
	every := min(ticksPerPoll*(1+len(files.folders)/foldersPerPoll), mostTicksPerPoll)
	switch {
	case ticks%ticksPerReview == 0:
		pending.extend(false)
	case ticks%every == 0 || !w.events.working():
		if changed, moved := files.scan(false); changed || moved {
			pending.extend(changed)
		}
	}
}

// review scans every folder afresh and moves the watches to where they are now needed. It scans again after
// adding a watch, because what happened just before that gave no event. Folders that never hold still are
// left to polling.
func (w *Watcher) review(files *fileSet) (changed bool) {
	for range 4 {
		differs, _ := files.scan(true)
		changed = changed || differs
		if !w.events.follow(files) {
			break
		}
	}
	return changed
}

// burst is a run of changes that has not yet settled.
type burst struct {
	over     <-chan time.Time
	deadline time.Time
	changed  bool // it ends in a signal, whatever the scan finds
}

func (b *burst) extend(changed bool) {
	if b.over == nil {
		b.deadline = time.Now().Add(longestWait)
	}
	b.over = time.After(min(quietTime, time.Until(b.deadline)))
	b.changed = b.changed || changed
}

// clock compares the wall clock with the monotonic one.
type clock struct {
	wall           func() time.Time
	lastWall, last time.Time
}

// jumped is called at every tick. The monotonic clock stops while a laptop sleeps, but in a paused virtual
// machine or container both clocks move together, and only the late tick tells.
func (c *clock) jumped() bool {
	wall, now := c.wall(), time.Now()
	elapsed := now.Sub(c.last)
	drift := wall.Sub(c.lastWall) - elapsed
	c.lastWall, c.last = wall, now
	return drift.Abs() > clockTolerance || elapsed > tick+lateTick
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
