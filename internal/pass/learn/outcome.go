package learn

import (
	"cmp"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/report"
)

// Outcome records what came of an action, and sets its backoff; nothing else does. It returns the action's events,
// with one for a failure.
func Outcome(m *memory.Memory, a *action.Spec, o action.Outcome, now time.Time) []report.Event {
	Facts(m, now, o.Facts...)
	events := append([]report.Event(nil), o.Events...)
	if o.Ending == "" {
		delete(m.Attempts, a.Key())
		return events
	}
	attempt := nextAttempt(a, a.Last(m), o, now)
	m.Attempts[a.Key()] = attempt
	if !attempt.Failure() {
		return events
	}
	title := a.TitleWith(o.By)
	return append(events, report.Event{
		Time: now, Type: cmp.Or(a.FailureEvent, report.RepairFailed), Subject: a.Subject, Severity: report.Error,
		Code: a.Code, Cause: a.Cause, Output: o.Output, DurationMS: max(1, now.Sub(o.StartedAt).Milliseconds()),
		Message: fmt.Sprintf("%s failed: %s. It backs off for %s.", title, o.Cause, report.Span(attempt.Next.Sub(now))),
	})
}

func nextAttempt(a *action.Spec, last memory.Attempt, o action.Outcome, now time.Time) memory.Attempt {
	attempt := memory.Attempt{
		Ending: o.Ending, At: now, Count: last.Count + 1, For: cmp.Or(o.For, a.For),
		Inputs: a.Inputs, Cause: o.Cause, By: o.By, Login: o.Login.Words, LoginCommand: o.Login.Command,
	}
	switch o.Ending {
	case memory.Deferred:
		attempt.Count, attempt.Next = 0, o.Next
	case memory.Done:
		if now.Sub(last.At) > memory.RepeatWindow {
			attempt.Count = 1
		}
		attempt.Next = now.Add(memory.Backoff(attempt.Count, now) - time.Second) // the first repeat hardly waits
	case memory.Unconfirmed:
		attempt.Next = now.Add(memory.Backoff(attempt.Count, now))
	default:
		attempt.Next = now.Add(memory.Backoff(attempt.Count, now))
		if a.RetryBy.After(now.Add(time.Second)) {
			attempt.Next = credential.Sooner(attempt.Next, a.RetryBy) // one more try while it still works
		}
	}
	return attempt
}
