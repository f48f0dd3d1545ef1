package sidecar

import (
	"context"
	"errors"
	"sync"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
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
	if login := l.running[id]; login != nil && !isClosed(login.done) {
		return login
	}
	return nil
}

// claim returns an entry's login, which is the given one unless another is under way.
func (l *logins) claim(id string, login *runningLogin) *runningLogin {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other := l.running[id]; other != nil && !isClosed(other.done) {
		return other
	}
	if l.running == nil {
		l.running = map[string]*runningLogin{}
	}
	l.running[id] = login
	return login
}

// Login starts a device login that outlives the request, and returns once its code can be shown.
func (s *service) Login(ctx context.Context, id string) error {
	if s.Observe {
		return errObserving
	}
	pass, err := s.Look(s.ask()) // the code in the last report may have died since
	if err != nil {
		return err
	}
	defer s.refresh(ctx)
	e := pass.Snapshot.Entry(id)
	if e == nil {
		return errUnknownCredential
	}
	if _, pending := pass.Snapshot.Memory.Logins[id]; pending {
		return nil
	}
	login := s.startLogin(pass.Snapshot, e)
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
	s.notices.drop(loginNotices(e.ID))
	end := func(err error) {
		if err != nil && ctx.Err() == nil && e.CanLogin() {
			s.notices.put(loginNotices(e.ID), failedLogin(snap, e, err))
		}
		login.err = err
		cancel()
		close(login.done)
		s.activity.raise()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	started := s.spawn(func() {
		_, err := s.LogIn(ctx, snap, e, func(report.Login) { close(login.shown) })
		end(err)
	})
	if !started {
		end(s.ctx.Err())
	}
	return login
}

func failedLogin(s *snapshot.Snapshot, e *snapshot.Entry, err error) notice {
	f := report.CredentialLoginFailed.Finding(e.File.Name, e.User.Name, loginFailure(s, e, err))
	id, had := e.ID, e.Fingerprint()
	return notice{
		f.Advise("Press Log in to try again, or", "unwilt login "+report.ShellWord(id)),
		func(now *snapshot.Snapshot) bool { return now.Entry(id) != nil && now.Entry(id).Fingerprint() == had },
	}
}

// CancelLogin ends a login that the service waits for.
func (s *service) CancelLogin(ctx context.Context, id string) error {
	defer s.refresh(ctx)
	login := s.logins.get(id)
	if login == nil {
		pass, err := s.Look(s.ask())
		if err != nil {
			return err
		}
		if _, pending := pass.Snapshot.Memory.Logins[id]; pending {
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
