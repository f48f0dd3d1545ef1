package sidecar

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
)

// A server's answer waits for those of the others, so that one pass takes them all in: a refusal briefly, because
// it calls for a repair, and any other for as long as a probe may take.
const (
	refusalBatch = 250 * time.Millisecond
	answerBatch  = 5 * time.Second
)

// job is an action that runs in the background.
type job struct {
	version   string
	startedAt time.Time
	done      chan struct{}
	// events and endedAt are set before done is closed.
	events  []report.Event
	endedAt time.Time
}

func (j *job) unfinished() bool { return !isClosed(j.done) }

// covers reports whether a pass that began at t cannot have seen what the job came to.
func (j *job) covers(t time.Time) bool { return j.unfinished() || j.endedAt.After(t) }

// spawn runs work in the background, unless the engine is closing. The caller holds the mutex.
func (e *Engine) spawn(work func()) bool {
	if e.ctx.Err() != nil {
		return false
	}
	e.running.Go(work)
	return true
}

// start carries an action of a pass out in the background, so that none waits for another. If that is done
// already, or being done, it returns that job.
func (e *Engine) start(pass Pass, a action.Action) *job {
	e.mu.Lock()
	defer e.mu.Unlock()
	spec := a.About()
	if j := e.jobs[spec.Key()]; j != nil && j.covers(pass.began) {
		return j
	}
	j := &job{version: spec.Version(), startedAt: e.project.Now(), done: make(chan struct{})}
	e.jobs[spec.Key()] = j
	if spec.OnlyAsks {
		e.probing++
	}
	started := e.spawn(func() {
		if e.options.OnAction != nil {
			e.options.OnAction(a)
		}
		j.events = e.run(pass, a)
		e.record(j.events...)
		j.endedAt = time.Now()
		close(j.done)
		e.wakeAfter(spec)
	})
	if !started {
		close(j.done)
	}
	return j
}

// wakeAfter asks for the pass that follows a job.
func (e *Engine) wakeAfter(spec *action.Spec) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if spec.OnlyAsks {
		e.probing--
	}
	if spec.OnlyAsks && e.probing > 0 {
		e.activity.raiseWithin(answerBatch)
	} else {
		e.activity.raise()
	}
}

// forgetJobs drops the jobs that ended long before t.
func (e *Engine) forgetJobs(t time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.jobs, func(_ string, j *job) bool { return !j.covers(t.Add(-time.Minute)) })
}

// run carries out an action and records what came of it. For one that must not happen twice, it first takes a lock
// that all processes share and looks again: whoever held the lock may have done the work.
func (e *Engine) run(pass Pass, a action.Action) []report.Event {
	spec, locked := a.About(), ""
	if spec.Lock != "" {
		unlock, err := e.project.State.LockShared(e.ctx, spec.Lock, project.Patience(pass.Snapshot.Config))
		switch {
		case err == nil:
			defer unlock()
			locked = spec.Lock
		case spec.SpendsLogin || !errors.Is(err, statedir.ErrNoLocks): // else doing it twice beats not doing it
			return e.conclude(spec, e.repairer.Fail(pass.Snapshot, a, err))
		}
		latest, due, err := e.stillDue(pass, spec)
		if err != nil {
			return e.conclude(spec, e.repairer.Fail(pass.Snapshot, a, err))
		}
		if due == nil {
			return nil
		}
		pass, a, spec = latest, due, due.About()
	}
	outcome := e.repairer.Do(e.ctx, pass.Snapshot, a, locked)
	if spec.WritesState {
		_ = e.observer.Reread(e.ctx, pass.Snapshot, spec.State) // the next snapshot shows a failure
	}
	if outcome.TrueOf != nil && !e.observer.Unchanged(e.ctx, pass.Snapshot, outcome.TrueOf) {
		outcome = action.Outcome{StartedAt: outcome.StartedAt, Ending: memory.Overtaken}
	}
	return e.conclude(spec, outcome)
}

// stillDue looks again, and returns the action as it now is, or nil.
func (e *Engine) stillDue(pass Pass, spec *action.Spec) (Pass, action.Action, error) {
	if err := e.observer.Reread(e.ctx, pass.Snapshot, spec.State); err != nil {
		return Pass{}, nil, err
	}
	latest, err := e.lookAfter(time.Now(), pass.ask)
	paused := pass.ask.Background && pass.ask.Since.IsZero() && latest.Report.Pause != nil
	i := slices.IndexFunc(latest.Actions, func(a action.Action) bool {
		now := a.About()
		return now.Subject == spec.Subject && now.Kind == spec.Kind && now.Lock == spec.Lock
	})
	if err != nil || paused || i < 0 {
		return Pass{}, nil, err
	}
	return latest, latest.Actions[i], nil
}

// conclude records an outcome, and returns its events.
func (e *Engine) conclude(spec *action.Spec, outcome action.Outcome) (events []report.Event) {
	if e.ctx.Err() != nil && outcome.Ending == memory.Failed {
		return outcome.Events // it was only interrupted
	}
	now := e.project.Now()
	if spec.OnlyAsks {
		e.recorder.later(func(m *memory.Memory) { learn.Facts(m, now, outcome.Facts...) })
		if slices.ContainsFunc(outcome.Facts, isRefusal) {
			e.activity.raiseWithin(refusalBatch)
		}
		return nil
	}
	e.recorder.commit(func(m *memory.Memory) { events = learn.Outcome(m, spec, outcome, now) })
	return events
}

func isRefusal(fact action.Fact) bool {
	answered, ok := fact.(action.Answered)
	return ok && answered.Probe.Refused()
}
