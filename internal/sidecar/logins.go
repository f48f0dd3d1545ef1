package sidecar

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
)

// logins are the device logins that the service itself waits for, by entry. Its zero value is ready.
type logins struct {
	mu      sync.Mutex
	running map[string]*runningLogin
}

type runningLogin struct {
	cancel context.CancelFunc
	// shown is closed once there is a code, and done after err is set.
	shown, done chan struct{}
	err         error
}

func (l *logins) get(id string) *runningLogin {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.running[id]
}

// claim returns an entry's login, which is the given one unless another is under way.
func (l *logins) claim(id string, login *runningLogin) *runningLogin {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running == nil {
		l.running = map[string]*runningLogin{}
	}
	l.running[id] = cmp.Or(l.running[id], login)
	return l.running[id]
}

func (l *logins) end(id string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running[id].err = err
	close(l.running[id].done)
	delete(l.running, id)
}

// Login starts a device login that outlives the request, and returns once its code can be shown.
func (s *service) Login(ctx context.Context, id string) error {
	answer, err := s.press(ctx, loop.Request{Until: loop.NextPass})
	if err != nil {
		return err
	}
	e := answer.Snapshot.Entry(id)
	if e == nil {
		return errUnknownCredential
	}
	if _, pending := answer.Snapshot.DeviceLogins[id]; pending {
		return nil
	}
	login := s.startLogin(answer.Snapshot, e)
	select {
	case <-login.shown:
		return nil
	case <-login.done:
		return login.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *service) startLogin(snap *snapshot.Snapshot, e *snapshot.Entry) *runningLogin {
	ctx, cancel := context.WithCancel(s.ctx)
	login := &runningLogin{cancel: cancel, shown: make(chan struct{}), done: make(chan struct{})}
	if other := s.logins.claim(e.ID, login); other != login {
		cancel()
		return other
	}
	s.tasks.Go(func() {
		defer cancel()
		err := s.runLogin(ctx, snap, e, login.shown)
		s.catchUp(s.ctx)
		s.logins.end(e.ID, err)
	})
	return login
}

// runLogin keeps the code in the report until that has the result. Each record fails only if the service is stopping.
func (s *service) runLogin(ctx context.Context, snap *snapshot.Snapshot, e *snapshot.Entry, shown chan struct{}) error {
	_ = s.record([]action.Fact{action.LoginFailed{Entry: e.ID}})
	hide := func() {}
	defer func() { hide() }()
	given, err := logIn(ctx, s.project, snap, e, func(login report.Login) {
		hide = s.showLogin(ctx, shownLogin{e.ID, login})
		close(shown)
	})
	var events []report.Event
	if err == nil {
		_, err = s.keepLogin(s.ctx, s.view, given) // its job puts a failure on the timeline
	} else {
		events = append(events, failedLogin(s.project, snap, e, err))
	}
	if err != nil && ctx.Err() == nil && e.CanLogin() {
		why := failedLogin(s.project, snap, e, err).Message
		_ = s.record([]action.Fact{action.LoginFailed{Entry: e.ID, Message: why}}, events...)
	}
	return err
}

// CancelLogin ends a login that the service waits for.
func (s *service) CancelLogin(ctx context.Context, id string) error {
	login := s.logins.get(id)
	if login == nil {
		s.catchUp(ctx)
		if _, pending := s.view.Latest().DeviceLogins[id]; pending {
			return errors.New("`unwilt login` waits for this code in a terminal; end it there, with Ctrl+C")
		}
		return errors.New("no login is under way")
	}
	login.cancel()
	select {
	case <-login.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if login.err == nil {
		return errors.New("the login had just succeeded")
	}
	return nil
}
