package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// startLimit leaves room for a first pass that renews several credentials through slow commands.
	startLimit = 10 * time.Minute
	// answerLimit is how long a service that has announced itself may leave /healthz unanswered.
	answerLimit = 20 * time.Second
	// The supervisor gets longer than it gives the service.
	supervisorGrace = stopGrace + 10*time.Second

	// startErrorFile is why the service did not start. supervisorOutput is the supervisor's own two streams.
	startErrorFile   = "start-error.txt"
	supervisorOutput = "supervisor.out"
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
		if rival, _ := service.holder(stateDir); err == nil || !rival.present || ctx.Err() != nil {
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
		if err = flock(file, syscall.LOCK_EX); err == nil {
			return file, nil
		} else if errors.Is(err, syscall.EWOULDBLOCK) {
			err = pause(ctx, pollInterval)
		}
	}
	file.Close()
	return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
}

// findService waits for a service that is there to answer. Otherwise it clears the way for a new one.
func findService(ctx context.Context, stateDir string) (info Info, found bool, err error) {
	for {
		worker, err := service.holder(stateDir)
		if err != nil {
			return Info{}, false, err
		}
		boss, err := supervisor.holder(stateDir)
		if err != nil {
			return Info{}, false, err
		}
		current, announced := readAnnouncement(stateDir)
		switch {
		case announced && worker.elsewhere():
			// Its address may mean something else from here.
			return current.Info, true, nil
		case announced && current.Launch != "" && !boss.present:
			// It has lost its supervisor, and with it its log and its restarts.
			_, err := service.stop(ctx, stateDir, stopGrace)
			return Info{}, false, err
		case announced:
			if found, err := answers(ctx, stateDir, current); found || err != nil {
				return current.Info, found, err
			}
		case !worker.present && !boss.elsewhere():
			// A supervisor between restarts may be failing for good, and the caller should hear why.
			_, err := supervisor.stop(ctx, stateDir, supervisorGrace)
			return Info{}, false, err
		}
		if err := pause(ctx, pollInterval); err != nil {
			return Info{}, false, err
		}
	}
}

// answers waits for /healthz. It is false if that service ends first.
func answers(ctx context.Context, stateDir string, who announcement) (bool, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerLimit,
		fmt.Errorf("the service (pid %d) does not answer at %s. Run: unwilt down", who.PID, who.URL))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(who.URL, "/")+"/healthz", nil)
	if err != nil {
		return false, err
	}
	// A bare transport uses no proxy and follows no redirect.
	transport := &http.Transport{DisableKeepAlives: true}
	for {
		if response, err := transport.RoundTrip(request); err == nil {
			response.Body.Close()
			if response.StatusCode < http.StatusInternalServerError {
				return true, nil
			}
		}
		if now, alive := readAnnouncement(stateDir); !alive || now != who {
			return false, nil
		}
		if err := pause(ctx, pollInterval); err != nil {
			return false, err
		}
	}
}

// start runs a new supervisor and waits for its service.
func start(ctx context.Context, stateDir string, supervise []string) (Info, error) {
	cmd, err := detach(stateDir, supervise)
	if err != nil {
		return Info{}, fmt.Errorf("start the service: %w", err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // startFailure reads the state
	}()
	for err == nil {
		if current, announced := readAnnouncement(stateDir); announced && current.Launch != "" {
			var ok bool
			if ok, err = answers(ctx, stateDir, current); ok {
				return current.Info, nil
			}
		}
		select {
		case <-ended:
			return Info{}, startFailure(stateDir, cmd.ProcessState)
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
	_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	<-ended
	return Info{}, err
}

// detach starts a command in a session of its own, with nothing of the caller's open.
func detach(stateDir string, argv []string) (*exec.Cmd, error) {
	if err := os.RemoveAll(filepath.Join(stateDir, startErrorFile)); err != nil {
		return nil, err
	}
	output, err := os.OpenFile(filepath.Join(stateDir, supervisorOutput), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	// A shell may have passed on further pipes, and would wait for as long as the service held them.
	inherited, _ := os.ReadDir("/dev/fd")
	for _, entry := range inherited {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, cmd.Start()
}

func startFailure(stateDir string, state *os.ProcessState) error {
	read := func(name string) string {
		data, _ := os.ReadFile(filepath.Join(stateDir, name)) // either may be absent
		return strings.TrimPrefix(strings.TrimSpace(string(data)), "unwilt: ")
	}
	reason := cmp.Or(read(startErrorFile), read(supervisorOutput), "it was stopped ("+state.String()+")")
	return errors.New("the service did not start: " + reason)
}
