package sidecar

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
	"github.com/unwilt/unwilt/internal/system/daemon"
)

// A device login waits minutes for a person. So it is no job: whoever starts it waits, and only what it gave goes to
// the loop.

// ErrNoDeviceLogin says that a user cannot log in through unwilt.
var ErrNoDeviceLogin = errors.New("no such user can log in here: that takes auth-provider oidc, " +
	"or an oauth2 rule with flow: device in unwilt.yaml")

// loggedIn is what a login gave an entry, whose issuer and client were then Client.
type loggedIn struct {
	Entry        string    `json:"entry"`
	Client       string    `json:"client"`
	Token        revealed  `json:"token"`
	RefreshToken revealed  `json:"refreshToken"`
	ExpiresAt    time.Time `json:"expiresAt"`
}

func logIn(
	ctx context.Context, p *project.Project, s *snapshot.Snapshot, e *snapshot.Entry, show func(report.Login),
) (loggedIn, error) {
	result, err := renew.Job{Project: p, Snapshot: s, Entry: e}.Login(ctx, show)
	return loggedIn{
		Entry: e.ID, Client: e.LockKey(), Token: revealed{result.Credential.Token},
		RefreshToken: revealed{result.RefreshToken}, ExpiresAt: result.ExpiresAt,
	}, err
}

func failedLogin(p *project.Project, s *snapshot.Snapshot, e *snapshot.Entry, err error) report.Event {
	return report.Event{
		Time: p.Now(), Type: report.RenewalFailed, Subject: e.ID, Severity: report.Error,
		Message: fmt.Sprintf("The login of user %s failed: %s.", e.User.Name, s.Filter.Hide(err.Error())),
	}
}

// LogIn runs an entry's device login in this process, and has the owner keep it. It returns the words for a success.
func (c Client) LogIn(ctx context.Context, id string, show func(report.Login)) (string, error) {
	pass, err := Look(ctx, c.Project, observe.Options{}, diagnose.Ask{})
	if err != nil {
		return "", err
	}
	e := pass.Snapshot.Entry(id)
	if e == nil {
		return "", ErrNoDeviceLogin
	}
	showing, hide := context.WithCancel(ctx)
	defer hide()
	given, err := logIn(ctx, c.Project, pass.Snapshot, e, func(login report.Login) {
		c.showOnDashboard(showing, shownLogin{id, login})
		show(login)
	})
	hide()
	if err == nil {
		return keepLoginOp.call(ctx, c, given)
	}
	if ctx.Err() == nil {
		failed := failedLogin(c.Project, pass.Snapshot, e, err)
		_ = c.record(ctx, found{Event: &failed}) // the person is told in any case
	}
	return "", err
}

type shownLogin struct {
	Entry string       `json:"entry"`
	Login report.Login `json:"login"`
}

// showOnDashboard returns once the service, if one runs, shows a code. It does that until ctx or this process ends.
func (c Client) showOnDashboard(ctx context.Context, login shownLogin) {
	shown := make(chan struct{}, 2)
	c.Doing = func(string) { shown <- struct{}{} }
	go func() {
		_, _, _ = showLoginOp.send(ctx, c, daemon.DialService, login) // the terminal shows it in any case
		shown <- struct{}{}
	}()
	<-shown
}

var showLoginOp = operation[shownLogin, none]{name: "show-login", run: serveShowLogin}

func serveShowLogin(ctx context.Context, s *session, shown shownLogin) (none, error) {
	defer s.showLogin(ctx, shown)()
	s.doing("Waiting for you")
	<-ctx.Done()
	return none{}, ctx.Err()
}

func (o *owner) showLogin(ctx context.Context, shown shownLogin) (hide func()) {
	hideOnLoop := func() {}
	_ = o.loop.Do(func(l *loop.Loop) { hideOnLoop = l.ShowLogin(shown.Entry, shown.Login) }) // it may be stopping
	o.catchUp(ctx)
	return func() { _ = o.loop.Do(func(*loop.Loop) { hideOnLoop() }) }
}

var keepLoginOp = operation[loggedIn, string]{name: "keep-login", inShell: true, run: serveKeepLogin}

func serveKeepLogin(ctx context.Context, s *session, given loggedIn) (string, error) {
	view, err := s.open(loop.ViewOptions{})
	if err != nil {
		return "", err
	}
	return s.keepLogin(ctx, view, given)
}

// keepLogin goes by the entry as it is now, since minutes may have passed.
func (o *owner) keepLogin(ctx context.Context, view *loop.View, given loggedIn) (string, error) {
	login := action.Login{Token: given.Token.Value, RefreshToken: given.RefreshToken.Value, ExpiresAt: given.ExpiresAt}
	keep := func(s *snapshot.Snapshot) action.Action {
		if e := s.Entry(given.Entry); e != nil && e.LockKey() == given.Client {
			return action.NewKeepLogin(e, login)
		}
		return nil
	}
	answer, err := o.loop.Ask(ctx, view, loop.Request{Ask: diagnose.Ask{Anew: true}, Adds: keep})
	if err != nil {
		return "", err
	}
	o.journal.Flush()
	switch result, tried := answer.Last(action.KindKeepLogin, given.Entry); {
	case result.Cause != "":
		return "", errors.New(result.Cause)
	case !tried || len(result.Events) == 0:
		return "", fmt.Errorf("%s changed during the login; log in again", given.Entry)
	default:
		return result.Events[0].Message, nil
	}
}
