package sidecar

import (
	"context"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
)

// LogIn runs a device login for an entry of s, and records how it ended. It returns the words for a success.
func (e *Engine) LogIn(
	ctx context.Context, s *snapshot.Snapshot, entry *snapshot.Entry, show func(report.Login),
) (string, error) {
	// Without the lock the login works all the same, but its code may not be shown elsewhere.
	unlock, err := e.project.State.LockShared(ctx, e.loginLock(entry.ID), statedir.WritePatience)
	if err == nil {
		defer unlock()
	}
	result, err := renew.Job{Project: e.project, Snapshot: s, Entry: entry}.Login(ctx, func(login report.Login) {
		e.recorder.facts(action.LoggingIn{Entry: entry.ID, Login: &login})
		wakeService(e.project)
		show(login)
	})
	e.recorder.facts(action.LoggingIn{Entry: entry.ID})
	var events []report.Event
	if err == nil {
		events, err = e.keepLogin(ctx, s, entry, result)
	}
	switch {
	case err == nil:
		e.record(events...)
		return events[0].Message, nil
	case ctx.Err() == nil:
		e.record(report.Event{
			Time: e.project.Now(), Type: report.RenewalFailed, Subject: entry.ID, Severity: report.Error,
			Message: loginFailure(s, entry, err),
		})
	}
	return "", err
}

func loginFailure(s *snapshot.Snapshot, entry *snapshot.Entry, err error) string {
	return fmt.Sprintf("The login of user %s failed: %s.", entry.User.Name, s.Filter.Hide(err.Error()))
}

// loginLock is held for as long as a process waits for the user to enter a code.
func (e *Engine) loginLock(id string) string { return "login " + e.project.Paths.Project + " " + id }

// dropDeadLogins forgets each code that no process waits for any more, as after a kill.
func (e *Engine) dropDeadLogins(s *snapshot.Snapshot) {
	for id := range s.Memory.Logins {
		unlock, err := e.project.State.LockShared(e.ctx, e.loginLock(id), 0)
		if err != nil {
			continue
		}
		learn.Facts(s.Memory, s.Time, action.LoggingIn{Entry: id})
		if e.options.Record != Nothing {
			e.recorder.facts(action.LoggingIn{Entry: id})
		}
		unlock()
	}
}

// keepLogin looks again under the entry's lock, since minutes may have passed, and saves what the login gave.
func (e *Engine) keepLogin(
	ctx context.Context, s *snapshot.Snapshot, entry *snapshot.Entry, result renew.Result,
) ([]report.Event, error) {
	unlock, err := e.project.State.LockShared(ctx, entry.LockKey(), project.Patience(s.Config))
	if err != nil {
		return nil, err
	}
	defer unlock()
	pass, err := e.lookAfter(time.Now(), diagnose.Ask{})
	if err != nil {
		return nil, err
	}
	latest := pass.Snapshot.Entry(entry.ID)
	if latest == nil || latest.LockKey() != entry.LockKey() {
		return nil, fmt.Errorf("user %s changed in %s during the login; log in again", entry.User.Name, entry.File.Name)
	}
	spec, outcome, err := e.repairer.KeepLogin(ctx, pass.Snapshot, latest, result)
	if err != nil {
		return nil, err
	}
	return e.conclude(spec, outcome), nil
}
