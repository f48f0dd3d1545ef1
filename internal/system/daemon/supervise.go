package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"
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
// with the service's own message if the first launch ends before it is ready. Once that is, it closes its own
// output, which is how Up learns of it.
func Supervise(ctx context.Context, at Place, watch []string) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	anchor, err := dropAnchor(at.Project)
	if err != nil {
		return err
	}
	defer anchor.release()
	held, err := takeSupervisor(at.StateDir)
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

// takeSupervisor takes the role. Its socket only says that it is there.
func takeSupervisor(stateDir string) (*heldRole, error) {
	held, err := supervisor.take(stateDir)
	if err != nil {
		return nil, err
	}
	if err := held.listen(); err != nil {
		held.release()
		return nil, err
	}
	go held.turnAway()
	return held, nil
}

type supervision struct {
	stateDir string
	watch    []string
	anchor   anchor
	log      *serviceLog
	// started says that a launch has got as far as serving.
	started atomic.Bool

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
	held, err := takeSupervisor(s.stateDir)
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
		began := time.Now()
		lastWords, err := s.launch(ctx)
		switch {
		case ctx.Err() != nil || err == nil || s.check() != nil:
			return nil
		case !s.started.Load() && !strings.Contains(lastWords, ErrStateLost.Error()):
			s.log.own.Error("the service did not start", "error", err)
			return errors.New(cmp.Or(strings.TrimPrefix(lastWords, "unwilt: "), err.Error()))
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

// awaitReady waits until a launch is ready, or has ended.
func (s *supervision) awaitReady(ready *os.File) {
	if n, _ := ready.Read(make([]byte, 1)); n == 0 || s.started.Swap(true) {
		return
	}
	if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
		_, _ = unix.Dup2(int(null.Fd()), syscall.Stdout), unix.Dup2(int(null.Fd()), syscall.Stderr)
		null.Close()
	}
}

// launch runs the service once, and returns the end of what it printed.
func (s *supervision) launch(ctx context.Context) (lastWords string, err error) {
	ready, theirs, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer ready.Close()
	stdout, stderr := s.log.stream(slog.LevelInfo), s.log.stream(slog.LevelError)
	cmd := exec.Command(s.watch[0], s.watch[1:]...)
	cmd.Env = append(os.Environ(), "UNWILT_LOG_FORMAT=json", launchVariable+"=1")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles, cmd.WaitDelay = stdout, stderr, []*os.File{theirs}, drainLimit
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		return "", err
	}
	s.log.own.Info("the service was launched", "pid", cmd.Process.Pid)
	// Signals to a process that has been waited for go nowhere.
	defer context.AfterFunc(ctx, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Process.Signal(syscall.SIGCONT) // a suspended process would sit out its grace
		time.AfterFunc(stopGrace, func() { _ = cmd.Process.Kill() })
	})()
	s.awaitReady(ready)
	if err = cmd.Wait(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return cmp.Or(stderr.finish(), stdout.finish()), err
}
