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

// Supervise runs the command watch with its output in the log, and runs it again whenever it crashes. It
// returns when ctx ends, on SIGTERM, when the service exits cleanly, or with the service's own message if
// the first launch ends before it has announced itself.
func Supervise(ctx context.Context, stateDir string, watch []string) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	held, err := supervisor.take(stateDir)
	if err != nil {
		return err
	}
	defer held.release()
	log := openLog(stateDir)
	defer log.close()

	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval, delays.Multiplier = firstRestart, slowestRestart, 2
	for first := true; ; first = false {
		began, name := time.Now(), rand.Text()
		lastWords, err := launch(ctx, watch, name, log)
		last, _ := readAnnouncement(stateDir)
		switch {
		case ctx.Err() != nil || err == nil:
			log.own.Info("the service stopped")
			return nil
		case first && last.Launch != name:
			reason := cmp.Or(lastWords, err.Error())
			log.own.Error("the service did not start", "error", err)
			return errors.Join(errors.New(reason), os.WriteFile(filepath.Join(stateDir, startErrorFile), []byte(reason), 0o600))
		case time.Since(began) > steadyAfter:
			delays.Reset()
		}
		if held.orphaned() {
			return fmt.Errorf("%s was removed, so the service is not restarted", stateDir)
		}
		delay := delays.NextBackOff()
		log.own.Error("the service crashed and will be restarted", "error", err, slog.String("in", delay.Round(time.Millisecond).String()))
		if pause(ctx, delay) != nil {
			return nil
		}
	}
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
		time.AfterFunc(stopGrace, func() { _ = cmd.Process.Kill() })
	})()
	if err = cmd.Wait(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return cmp.Or(stderr.finish(), stdout.finish()), err
}
