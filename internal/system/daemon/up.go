package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// startLimit leaves room for a command that is the owner, and renews several credentials through slow programs.
	startLimit = 10 * time.Minute
	// The supervisor gets longer than it gives the service.
	supervisorGrace = stopGrace + 10*time.Second
)

// Up makes sure that the service runs, and returns once it answers. Supervise is the command that calls
// [Supervise]; it is run, in the caller's folder and environment, unless a service is there already. If the
// start fails or ctx ends, what this call started is stopped.
func Up(ctx context.Context, at Place, supervise []string) (info Info, started bool, err error) {
	stateDir := at.StateDir
	ctx, cancel := context.WithTimeoutCause(ctx, startLimit,
		fmt.Errorf("the service did not come up in %s; see %s", startLimit, logFile(stateDir)))
	defer cancel()
	turn, err := awaitTurn(ctx, stateDir)
	if err != nil {
		return Info{}, false, err
	}
	defer unlock(turn)

	awaitStrays(ctx, at)
	for {
		info, found, err := findService(ctx, stateDir)
		if found || err != nil {
			return info, false, err
		}
		info, err = start(ctx, stateDir, supervise)
		// A `watch` in the foreground can still get in first.
		if err == nil || !service.present(stateDir) || ctx.Err() != nil {
			return info, err == nil, err
		}
	}
}

// Down stops the supervisor and the service, also one in the foreground, and waits until they are gone.
func Down(ctx context.Context, at Place) (stopped bool, err error) {
	stray := awaitStrays(ctx, at)
	// The supervisor goes first, so that it restarts nothing.
	supervised, err := supervisor.stop(ctx, at.StateDir, supervisorGrace)
	if err != nil {
		return false, err
	}
	alone, err := service.stop(ctx, at.StateDir, stopGrace)
	return stray || supervised || alone, err
}

// awaitTurn lets one Up at a time look and start.
func awaitTurn(ctx context.Context, stateDir string) (*os.File, error) {
	file, err := openLock(stateDir, "up.lock")
	if err != nil {
		return nil, err
	}
	for err == nil {
		if err = flock(file); err == nil {
			return file, nil
		} else if errors.Is(err, syscall.EWOULDBLOCK) {
			err = pause(ctx, pollInterval)
		}
	}
	file.Close()
	return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
}

// findService returns the service that is there, once it answers. Otherwise it clears the way for a new one.
func findService(ctx context.Context, stateDir string) (info Info, found bool, err error) {
	for {
		info, err := Running(ctx, stateDir)
		if err != nil && !errors.Is(err, ErrGone) {
			return Info{}, false, err
		}
		running := err == nil
		boss, err := supervisor.player(stateDir)
		switch {
		case err != nil:
			return Info{}, false, err
		case running && info.Supervised && !boss.present && !runsElsewhere(stateDir):
			// It has lost its supervisor, and with it its log and its restarts.
			_, err := service.stop(ctx, stateDir, stopGrace)
			return Info{}, false, err
		case running:
			return info, true, nil
		case service.present(stateDir): // it is stopping
		case !boss.elsewhere():
			// A supervisor between restarts may be failing for good, and the caller should hear why.
			_, err := supervisor.stop(ctx, stateDir, supervisorGrace)
			return Info{}, false, err
		}
		if err := pause(ctx, pollInterval); err != nil {
			return Info{}, false, err
		}
	}
}

func runsElsewhere(stateDir string) bool {
	worker, _ := service.player(stateDir) // it has just answered
	return worker.elsewhere()
}

// start runs a new supervisor and waits for its service.
func start(ctx context.Context, stateDir string, supervise []string) (Info, error) {
	cmd, output, err := detach(supervise)
	if err != nil {
		return Info{}, fmt.Errorf("start the service: %w", err)
	}
	keepRunning := context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })
	printed, _ := io.ReadAll(output) // it ends when the service is ready, or with the supervisor
	output.Close()
	var info Info
	if len(printed) == 0 {
		info, err = Running(ctx, stateDir)
	}
	if keepRunning() && len(printed) == 0 && err == nil {
		return info, cmd.Process.Release()
	}
	_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	_ = cmd.Wait()                          // its state is read below
	if ctx.Err() != nil {
		return Info{}, context.Cause(ctx)
	}
	reason := strings.TrimPrefix(strings.TrimSpace(string(printed)), "unwilt: ")
	reason = cmp.Or(reason, "it was stopped ("+cmd.ProcessState.String()+")")
	return Info{}, errors.New("the service did not start: " + reason)
}

// detach starts a command in a session of its own, with nothing of the caller's open, and returns what it prints.
func detach(argv []string) (cmd *exec.Cmd, output *os.File, err error) {
	output, theirs, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	// A shell may have passed on further pipes, and would wait for as long as the service held them.
	inherited, _ := os.ReadDir("/dev/fd")
	for _, entry := range inherited {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	cmd = exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = theirs, theirs
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		output.Close()
		return nil, nil, err
	}
	return cmd, output, nil
}
