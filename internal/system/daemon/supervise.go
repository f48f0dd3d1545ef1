package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	firstRestart   = 200 * time.Millisecond
	slowestRestart = 30 * time.Second
	// steadyAfter is how long a service must have run for its crash to count as a first one.
	steadyAfter = time.Minute
	// drainLimit bounds the wait for output that a dead service's children keep open.
	drainLimit = time.Second
)

// Supervise runs the command watch with its output in the log, and runs it again whenever it crashes or loses its
// state folder. It returns when ctx ends, on SIGTERM, when the service exits cleanly, when the project has moved, or
// with the service's own message if the first launch ends before it has announced itself.
func Supervise(ctx context.Context, at Place, watch []string) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	anchor, err := dropAnchor(at.Project)
	if err != nil {
		return err
	}
	defer anchor.release()
	held, err := supervisor.take(at.StateDir)
	if err != nil {
		return err
	}
	s := &supervision{stateDir: at.StateDir, watch: watch, anchor: anchor, held: held, log: openLog(at.StateDir)}
	defer func() {
		s.log.close()
		s.held.release()
	}()
	for {
		lost, err := s.superviseUntilLost(ctx)
		if lost == nil || ctx.Err() != nil {
			return err
		}
		s.log.own.Warn("the service will be restarted", "reason", lost)
	}
}

type supervision struct {
	stateDir string
	watch    []string
	anchor   anchor
	log      *serviceLog
	// launched says that there has been a first launch.
	launched bool

	mu   sync.Mutex
	held *heldRole
}

// superviseUntilLost returns lost if the state folder was lost and has been made again.
func (s *supervision) superviseUntilLost(ctx context.Context) (lost, err error) {
	serving, stopServing := context.WithCancel(ctx)
	var restarter sync.WaitGroup
	restarter.Go(func() {
		defer stopServing()
		err = s.restartOnCrash(serving)
	})
	found := keep(serving, s.check)
	if ctx.Err() == nil {
		// The service may have noticed first, and ended.
		found = s.recoverFrom(cmp.Or(found, s.check()))
	}
	stopServing()
	restarter.Wait()
	switch {
	case errors.Is(found, ErrStateLost):
		return found, nil
	case found != nil:
		s.log.own.Error("the service stopped and is not restarted", "error", found)
		return nil, found
	case err == nil:
		s.log.own.Info("the service stopped")
	}
	return nil, err
}

func (s *supervision) check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.anchor.check(), s.held.check())
}

// recoverFrom takes the role again if the state folder was lost, and returns found or something worse. It does not
// wait for the service to end, since `up` and `down` may be waiting to find the supervisor.
func (s *supervision) recoverFrom(found error) error {
	if !errors.Is(found, ErrStateLost) {
		return found
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held.release()
	held, err := supervisor.take(s.stateDir)
	if err != nil {
		return fmt.Errorf("the state folder was lost, and cannot be taken again: %w", err)
	}
	s.held = held
	s.log.close() // the next line opens the new file
	return found
}

// restartOnCrash returns an error only if the first launch fails.
func (s *supervision) restartOnCrash(ctx context.Context) error {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval, delays.Multiplier = firstRestart, slowestRestart, 2
	for {
		began, name, first := time.Now(), rand.Text(), !s.launched
		s.launched = true
		lastWords, err := launch(ctx, s.watch, name, s.log)
		// The announcement shows that it started, unless losing that is why it ended.
		last, _ := readAnnouncement(s.stateDir)
		switch {
		case ctx.Err() != nil || err == nil || s.check() != nil:
			return nil
		case first && last.Launch != name && !strings.Contains(lastWords, ErrStateLost.Error()):
			return s.didNotStart(cmp.Or(lastWords, err.Error()), err)
		case time.Since(began) > steadyAfter:
			delays.Reset()
		}
		delay := delays.NextBackOff()
		s.log.own.Error("the service crashed and will be restarted",
			"error", err, "in", delay.Round(time.Millisecond).String())
		if pause(ctx, delay) != nil {
			return nil
		}
	}
}

func (s *supervision) didNotStart(reason string, exit error) error {
	s.log.own.Error("the service did not start", "error", exit)
	saveErr := os.WriteFile(filepath.Join(s.stateDir, startErrorFile), []byte(reason), 0o600)
	return errors.Join(errors.New(reason), saveErr)
}

// launch runs the service once, and returns the end of what it printed.
func launch(ctx context.Context, watch []string, name string, log *serviceLog) (lastWords string, err error) {
	stdout, stderr := log.stream(slog.LevelInfo), log.stream(slog.LevelError)
	cmd := exec.Command(watch[0], watch[1:]...)
	cmd.Env = append(os.Environ(), "UNWILT_LOG_FORMAT=json", launchVariable+"="+name)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, stderr, drainLimit
	if err := cmd.Start(); err != nil {
		return "", err
	}
	log.own.Info("the service was launched", "pid", cmd.Process.Pid)
	// Signals to a process that has been waited for go nowhere.
	defer context.AfterFunc(ctx, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Process.Signal(syscall.SIGCONT) // a suspended process would sit out its grace
		time.AfterFunc(stopGrace, func() { _ = cmd.Process.Kill() })
	})()
	if err = cmd.Wait(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return cmp.Or(stderr.finish(), stdout.finish()), err
}
