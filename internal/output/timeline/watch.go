package timeline

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/store"
)

const (
	// BeatInterval is how often a service must call Beat. A kill costs at most that much of its watched time.
	BeatInterval = store.MaxSilence / 3
	// repeatAfter is when standings are written though none has changed, in case the store has been replaced.
	repeatAfter = time.Minute
	// longestPass is the time without a pass after which a service counts as stuck.
	longestPass = 3 * time.Minute
)

// The causes of time that was not watched.
const (
	stopped   = "The service was stopped."
	killed    = "The service ended without notice: it was killed, or its machine was shut down."
	asleep    = "The machine slept, or the service was suspended."
	clockBack = "The clock was turned back."
	stuck     = "The service made no pass."
)

// Watch records one run of the service: what its passes find, and the time for which that is known to hold. It is safe
// for concurrent use.
type Watch struct {
	writer *Writer

	mu        sync.Mutex
	standings []report.Standing
	// By the wall clock: the last survey, the last pass, and the last survey that had standings.
	surveyed, passed, written time.Time
	over                      bool
}

// Watch starts a run. If the one before never ended, its end is recorded first.
func (w *Writer) Watch(now time.Time, message string) *Watch {
	if s := w.Store(); s != nil {
		ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
		defer cancel()
		if at, watching, err := s.LastSurvey(ctx); err == nil && watching {
			w.Append(serviceEvent(report.ServiceStopped, at, killed+" This is the last time that it was seen to run."))
		}
	}
	w.survey(store.Survey{At: now, Break: killed})
	w.Append(serviceEvent(report.ServiceStarted, now, message))
	return &Watch{writer: w, surveyed: now.Round(0), passed: now.Round(0)}
}

func serviceEvent(kind report.EventType, at time.Time, message string) report.Event {
	return report.Event{Time: at, Type: kind, Subject: report.ServiceSubject, Severity: report.Info, Message: message}
}

// Pass records what a pass has found. judge is given the standings of the pass before, if they still hold.
func (w *Watch) Pass(now time.Time, judge func(before []report.Standing) []report.Standing) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.over {
		return
	}
	w.advance(now)
	w.passed = w.surveyed
	if found := judge(w.standings); !slices.Equal(found, w.standings) || w.surveyed.Sub(w.written) >= repeatAfter {
		w.put(found)
	}
}

// Beat notes that the service still runs. It reports whether time has been missed, which calls for a pass.
func (w *Watch) Beat(now time.Time) (missed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.over {
		return false
	}
	missed = w.advance(now)
	if !missed && w.surveyed.Sub(w.passed) > longestPass {
		w.put(Unwatched(stuck))
	} else {
		w.writer.survey(store.Survey{At: w.surveyed})
	}
	return missed
}

// Stop ends the run.
func (w *Watch) Stop(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.advance(now)
	w.put(Unwatched(stopped))
	w.writer.Append(serviceEvent(report.ServiceStopped, w.surveyed, stopped))
	w.over = true
}

// Unwatched returns the standings of a service that watches nothing.
func Unwatched(cause string) []report.Standing {
	return []report.Standing{{Subject: report.ServiceSubject, State: report.NotWatched, Cause: cause}}
}

func (w *Watch) put(standings []report.Standing) {
	w.standings, w.written = standings, w.surveyed
	w.writer.survey(store.Survey{At: w.surveyed, Standings: standings})
}

// advance moves on to now, and reports whether there was a break. It does not follow the clock back by a little.
func (w *Watch) advance(now time.Time) (broke bool) {
	now = now.Round(0) // the monotonic clock stands still during sleep
	cause := asleep
	switch silence := now.Sub(w.surveyed); {
	case silence < -store.MaxSilence:
		cause = clockBack
	case silence <= 0:
		return false
	case silence <= store.MaxSilence:
		w.surveyed = now
		return false
	}
	// The store must first learn how far the watch did reach.
	w.writer.survey(store.Survey{At: w.surveyed})
	w.writer.survey(store.Survey{At: now, Break: cause})
	w.surveyed, w.passed, w.standings = now, now, nil
	return true
}
