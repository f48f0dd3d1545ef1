package loop

import (
	"errors"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/statedir"
)

// A server's answer waits for those of the others, so that one pass takes them all in: a refusal briefly, because
// it calls for a repair, and any other for as long as a probe may take.
const (
	refusalBatch = 250 * time.Millisecond
	answerBatch  = 5 * time.Second
)

// job is an action under way. One that needs a lock file, or a remote state that is current, first gets those. It is
// then ready, and goes on only if its view's next pass still calls for it: another program may have done the work.
type job struct {
	number   Number
	view     *View
	spec     *action.Spec
	requests []*request
	// unlock is nil unless it holds its lock file. The loop leaves it alone while the job is getting that.
	unlock func()
}

// start returns the job for an action, which it starts unless one is under way. It returns nil if the action has to
// wait for another.
func (l *Loop) start(v *View, s *snapshot.Snapshot, a action.Action) *job {
	spec := a.About()
	if j := l.jobs[spec.Key()]; j != nil {
		if i := slices.Index(v.ready, j); i >= 0 && j.spec.Lock == spec.Lock {
			v.ready = slices.Delete(v.ready, i, i+1)
			l.act(j, s, a)
		}
		return j
	}
	if l.locked[spec.Lock] {
		return nil
	}
	j := &job{number: l.next(), view: v, spec: spec}
	l.jobs[spec.Key()] = j
	if spec.Lock != "" {
		l.locked[spec.Lock] = true
	}
	if spec.OnlyAsks {
		l.probing++
	}
	if pull := observe.NewPull(v.Project, s, spec.State); pull != nil || spec.Shared {
		l.prepare(j, s, a, pull)
	} else {
		l.act(j, s, a)
	}
	return j
}

func (l *Loop) prepare(j *job, s *snapshot.Snapshot, a action.Action, pull *observe.Pull) {
	v, spec := j.view, a.About()
	l.driver.Go("prepare "+spec.Key(), func() func() {
		var err error
		if j.unlock, err = lockFile(v, s, spec); err == nil {
			err = pull.Run(v.ctx)
		}
		return func() {
			l.TakePull(v, pull)
			switch {
			case v.ctx.Err() != nil:
				l.end(j, nil)
			case err != nil:
				l.conclude(j, v.repairer.Fail(s, a, err))
			default:
				v.ready = append(v.ready, j)
			}
		}
	})
}

func lockFile(v *View, s *snapshot.Snapshot, spec *action.Spec) (unlock func(), err error) {
	if !spec.Shared {
		return nil, nil
	}
	unlock, err = v.Project.State.LockShared(v.ctx, spec.Lock, project.Patience(s.Config))
	if errors.Is(err, statedir.ErrNoLocks) && !spec.SpendsLogin {
		return nil, nil // doing it twice beats not doing it
	}
	return unlock, err
}

// dropReady ends the ready jobs that a pass has not called for.
func (l *Loop) dropReady(v *View) {
	for _, j := range v.ready {
		l.end(j, nil)
	}
	v.ready = nil
}

func (l *Loop) act(j *job, s *snapshot.Snapshot, a action.Action) {
	v, spec, locked := j.view, a.About(), ""
	j.spec = spec
	if j.unlock != nil {
		locked = spec.Lock
	}
	l.driver.Go(spec.Key(), func() func() {
		outcome := v.repairer.Do(v.ctx, s, a, locked)
		pull := observe.NewPull(v.Project, s, outcome.TrueOf)
		if spec.WritesState {
			pull = observe.NewPull(v.Project, s, spec.State)
		}
		_ = pull.Run(v.ctx) // the next snapshot shows a failure
		if outcome.TrueOf != nil && pull != nil && !pull.Confirms(outcome.TrueOf) {
			outcome = action.Outcome{StartedAt: outcome.StartedAt, Ending: memory.Overtaken}
		}
		return func() {
			if pull != nil {
				l.TakePull(v, pull)
			}
			l.conclude(j, outcome)
		}
	})
}

// conclude records what came of a job.
func (l *Loop) conclude(j *job, outcome action.Outcome) {
	switch now := l.project.Now(); {
	case j.view.ctx.Err() != nil && outcome.Ending == memory.Failed: // it was only interrupted
		l.journal.Append(outcome.Events...)
		l.end(j, nil)
		return
	case j.spec.OnlyAsks:
		learn.Facts(l.memory.Edit(), now, outcome.Facts...)
		if slices.ContainsFunc(outcome.Facts, isRefusal) {
			l.changedWithin(refusalBatch)
		}
	default:
		outcome.Events, l.unsaved = learn.Outcome(l.memory.Edit(), j.spec, outcome, now), true
		l.journal.Append(outcome.Events...)
	}
	l.end(j, &Result{Spec: j.spec, Outcome: outcome})
}

func isRefusal(fact action.Fact) bool {
	answered, ok := fact.(action.Answered)
	return ok && answered.Probe.Refused()
}

// end frees what a job holds, and calls for the pass that follows it. result is nil if it came to nothing.
func (l *Loop) end(j *job, result *Result) {
	if j.unlock != nil {
		j.unlock()
	}
	delete(l.jobs, j.spec.Key())
	delete(l.locked, j.spec.Lock)
	for _, r := range j.requests {
		r.take(j, result)
		r.view.due = r.view.due || len(r.awaits) == 0
	}
	if j.spec.OnlyAsks {
		l.probing--
	}
	if j.spec.OnlyAsks && l.probing > 0 {
		l.changedWithin(answerBatch)
	} else {
		l.Changed()
	}
}
