// Package repair carries out actions, and says what came of each as events. A failure is recorded in memory,
// where the next diagnosis finds its cause and its backoff.
package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Repairer works on one project.
type Repairer struct {
	Project  *project.Project
	Book     *memory.Book
	Observer *observe.Observer
}

// Look makes a new snapshot and diagnoses it.
type Look func() (*snapshot.Snapshot, []diagnose.Action, error)

// job is one action under way.
type job struct {
	Repairer
	diagnose.Action
	s       *snapshot.Snapshot
	started time.Time
	events  []report.Event
}

// Do carries out an action from s. For any that must not happen twice, it first takes a lock that all
// processes share and looks again: whoever held the lock may have done the work.
func (r Repairer) Do(ctx context.Context, s *snapshot.Snapshot, a diagnose.Action, look Look) []report.Event {
	j := &job{Repairer: r, Action: a, s: s, started: time.Now()}
	if key := j.lockKey(); key != "" {
		// With no place for a lock, doing the work twice beats not doing it, except where that spends a token.
		if unlock, err := r.Project.State.LockCredential(ctx, key); err == nil {
			defer unlock()
		} else if ctx.Err() != nil || j.Kind == diagnose.Renew && (j.Entry.Renewer == report.ByOIDC || j.Entry.Renewer == report.ByOAuth2) {
			j.fail(ctx, err)
			return j.events
		}
		if due, err := j.stillDue(ctx, look); !due {
			j.fail(ctx, err)
			return j.events
		}
	}
	j.started = time.Now()
	j.fail(ctx, j.run(ctx))
	return j.events
}

// lockKey returns "" for the actions that wait for nobody.
func (j *job) lockKey() string {
	switch j.Kind {
	case diagnose.Evict, diagnose.Probe, diagnose.WriteLive:
		return ""
	case diagnose.Copy, diagnose.Renew, diagnose.PutBack:
		return renew.LockKey(j.Entry)
	case diagnose.Restore:
		return "file " + j.File.Real
	case diagnose.RefreshOutput:
		return "outputs " + j.Output.Root.Dir // one command often refreshes several
	default:
		return j.Project.Paths.Project + " " + j.Key()
	}
}

func (j *job) stillDue(ctx context.Context, look Look) (bool, error) {
	var source *snapshot.Root
	switch j.Kind {
	case diagnose.Copy:
		source = j.Entry.Link.Root
	case diagnose.Restore:
		source = j.File.Rendered[0].Root
	case diagnose.RefreshOutput:
		source = j.Output.Root
	default:
	}
	if source != nil {
		if err := j.Observer.Reread(ctx, j.terraform(), source); err != nil {
			return false, err
		}
	}
	s, actions, err := look()
	held := j.lockKey()
	i := slices.IndexFunc(actions, func(a diagnose.Action) bool { return a.Key() == j.Key() })
	if err != nil || i < 0 {
		return false, err
	}
	j.s, j.Action = s, actions[i]
	return j.lockKey() == held, nil
}

func (j *job) run(ctx context.Context) error {
	switch j.Kind {
	case diagnose.Evict:
		return j.evict()
	case diagnose.Reload:
		return j.reload(ctx)
	case diagnose.CheckPlan:
		return j.checkPlan(ctx)
	case diagnose.Copy:
		return j.copy(ctx)
	case diagnose.Restore:
		return j.restore(ctx)
	case diagnose.Renew:
		return j.renew(ctx)
	case diagnose.PutBack:
		return j.putBack(ctx)
	case diagnose.RefreshOutput:
		return j.refreshOutput(ctx)
	case diagnose.Probe:
		return j.probe(ctx)
	case diagnose.WriteLive:
		return j.writeLive()
	default:
		return fmt.Errorf("no repair is called %s", j.Kind)
	}
}

func (j *job) terraform() terraform.Runner { return j.Project.Terraform(j.s.Config, j.s.Secrets()) }

func (j *job) renewer() renew.Renewer { return renew.Renewer{Project: j.Project, Snapshot: j.s} }

// note adds an event, with what the job knows filled in.
func (j *job) note(e report.Event) {
	e.Time, e.Code, e.Cause = time.Now(), j.Code, j.Cause
	e.DurationMS = max(1, time.Since(j.started).Milliseconds())
	if e.Subject == "" {
		e.Subject = j.Subject
	}
	if e.Severity == "" {
		e.Severity = report.Info
	}
	j.events = append(j.events, e)
}

// succeed ends the action's backoff.
func (j *job) succeed() { j.Book.Update(func(m *memory.Memory) { delete(m.Attempts, j.Key()) }) }

// count returns the number of this attempt among those in a row that did not help.
func (j *job) count(m *memory.Memory) int {
	if last := m.Attempts[j.Key()]; j.Continues(last) {
		return last.Count + 1
	}
	return 1
}

// fail records err, if it is a failure, and backs off.
func (j *job) fail(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	now := time.Now()
	attempt := memory.Attempt{At: now, For: j.For, Inputs: j.Inputs}
	overtaken := errors.Is(err, kube.ErrChanged)
	if !overtaken {
		attempt.Cause = err.Error()
	}
	if login, ok := errors.AsType[*renew.LoginError](err); ok {
		attempt.Login = login.Advice
	}
	j.Book.Update(func(m *memory.Memory) {
		attempt.Count = j.count(m)
		attempt.Next = now.Add(memory.Backoff(attempt.Count))
		if j.Kind == diagnose.Renew && j.Entry.Info.UsableUntil().After(now.Add(time.Second)) {
			attempt.Next = snapshot.Sooner(attempt.Next, j.Entry.Info.UsableUntil()) // one more try while it still works
		}
		m.Attempts[j.Key()] = attempt
	})
	if overtaken {
		return
	}
	e := report.Event{Type: report.RepairFailed, Severity: report.Error}
	what := fmt.Sprintf("The repair (%s) of %s", j.Kind, j.Subject)
	switch j.Kind {
	case diagnose.Renew:
		e.Type, what = report.RenewalFailed, fmt.Sprintf("Renewing user %s with %s", j.Entry.User.Name, j.Entry.Renewer)
	case diagnose.Reload:
		e.Type, what = report.GardenReloadFailed, "Reloading the Garden at "+j.Subject
	default:
	}
	e.Message = fmt.Sprintf("%s failed: %s. It backs off for %s.", what, err, report.Span(attempt.Next.Sub(now)))
	if failure, ok := errors.AsType[*command.Error](err); ok {
		e.Output = failure.Output
	}
	j.note(e)
}

// rest records a success after which the very same action should not be due. If it is all the same, as when
// another program undoes it each time, it backs off like a failure.
func (j *job) rest() {
	now := time.Now()
	j.Book.Update(func(m *memory.Memory) {
		count := j.count(m)
		m.Attempts[j.Key()] = memory.Attempt{At: now, Next: now.Add(memory.Backoff(count) - time.Second), Count: count, For: j.For, Inputs: j.Inputs}
	})
}
