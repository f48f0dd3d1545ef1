// Package daemon says which process owns a state folder, connects others to it, and runs the service in the
// background under a supervisor.
//
// Whether a process is alive is told only by a socket that answers, and who it is only by the kernel. So the files
// that a crash or a container restart leaves behind mean nothing, and a pid read from a file is never signalled.
//
// The sockets are in the state folder. In case that is deleted, the service and its supervisor also mark the project's
// folder, and check both folders every second: see anchor.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

var (
	// ErrRunning says that the state folder already has an owner.
	ErrRunning = errors.New("the service is already running for this project")
	// ErrOlder says that it has a service with no socket.
	ErrOlder = errors.New("the service that is running is of an older release. Run: unwilt restart")
	// ErrNoFolder says that there is no place for the owner's lock.
	ErrNoFolder = errors.New("the state folder cannot be used")
)

const (
	// launchVariable tells a service that it has a supervisor, who listens on readyDescriptor.
	launchVariable  = "UNWILT_SUPERVISED"
	readyDescriptor = 3
	// answerLimit is how long an owner may take to greet. A service first reads the project once.
	answerLimit = time.Minute
)

// Greeting is what an owner says first on each connection.
type Greeting struct {
	// Protocol changes when a client of one release could misread an owner of another.
	Protocol int    `json:"protocol"`
	Version  string `json:"version"`
	// Service is nil if the owner is a command.
	Service *Info `json:"service,omitempty"`
}

// Info describes a service that is serving.
type Info struct {
	// PID is as the service sees itself, which may be in another container. It is for showing.
	PID         int    `json:"pid"`
	URL         string `json:"url"`
	Project     string `json:"project"`
	Environment string `json:"environment,omitempty"`
	Supervised  bool   `json:"supervised,omitempty"`
}

// Place says which service is meant.
type Place struct{ Project, StateDir string }

// Owner is the right to write a project's state. With no state folder it is nil, and its methods do nothing.
type Owner struct {
	held *heldRole
	// anchor is nil for a command, and ready unless there is a supervisor.
	anchor *anchor
	ready  *os.File
}

// Borrow makes a command the owner, or returns ErrRunning. If it can make no socket, others wait for its end.
func Borrow(stateDir string) (*Owner, error) {
	held, err := standIn.take(stateDir)
	if errors.Is(err, ErrRunning) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoFolder, err)
	}
	_ = held.listen()
	return &Owner{held: held}, nil
}

// Claim makes this process the service, once no command is the owner, or returns ErrRunning.
func Claim(ctx context.Context, at Place) (*Owner, error) {
	o := &Owner{}
	if os.Getenv(launchVariable) != "" {
		// Should the supervisor be killed, a write to its pipe must fail rather than end the service.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		os.Unsetenv(launchVariable)
		syscall.CloseOnExec(readyDescriptor)
		o.ready = os.NewFile(readyDescriptor, "the supervisor")
	} else if awaitStrays(ctx, at); supervisor.present(at.StateDir) { // it may be about to start its service again
		return nil, ErrRunning
	}
	held, err := awaitLock(ctx, at.StateDir)
	if err != nil {
		return nil, err
	}
	anchor, err := dropAnchor(at.Project)
	o.held = held
	if err == nil {
		o.anchor, err = &anchor, held.listen()
	}
	if err != nil {
		o.Release()
		return nil, err
	}
	return o, nil
}

func awaitLock(ctx context.Context, stateDir string) (*heldRole, error) {
	for {
		held, err := service.take(stateDir)
		switch {
		case err == nil:
			return held, nil
		case !errors.Is(err, ErrRunning):
			return nil, fmt.Errorf("%w: %w", ErrNoFolder, err)
		case service.present(stateDir):
			return nil, ErrRunning
		}
		if err := awaitStandIn(ctx, stateDir); err != nil {
			return nil, err
		}
	}
}

// awaitStandIn waits until the command that is the owner hangs up, or for a moment if it has no socket.
func awaitStandIn(ctx context.Context, stateDir string) error {
	conn, err := dial(standIn.socket(stateDir))
	if err != nil {
		return pause(ctx, pollInterval)
	}
	defer conn.Close()
	for err == nil {
		_, err = Receive[Greeting](ctx, conn)
	}
	if errors.Is(err, ErrGone) {
		return pause(ctx, pollInterval) // it is letting go of its lock
	}
	return err
}

// Supervised reports whether a service runs in the background.
func (o *Owner) Supervised() bool { return o != nil && o.ready != nil }

// Keep returns nil when ctx ends, or the error of Check within a second of there being one. The service must then
// stop with that error. Its supervisor starts it again if only the state folder was lost.
func (o *Owner) Keep(ctx context.Context) error { return keep(ctx, o.Check) }

// Check returns ErrProjectMoved or ErrStateLost if a service's claim no longer holds. It is cheap, so that a service
// can ask before it writes anything.
func (o *Owner) Check() error {
	if o == nil || o.anchor == nil {
		return nil
	}
	return cmp.Or(o.anchor.check(), o.held.check())
}

// Serve greets each of the user's connections and passes it to answer, until ctx ends and all answers have returned.
// It hangs up on those that come later, since the owner may take minutes to stop.
func (o *Owner) Serve(ctx context.Context, greeting Greeting, answer func(*Conn)) {
	if o == nil || o.held.listener == nil {
		<-ctx.Done()
		return
	}
	if o.ready != nil {
		greeting.Service.Supervised = true
		_, _ = o.ready.WriteString("ready") // the supervisor may be gone
		o.ready.Close()
	}
	listener := o.held.listener
	interrupted := make(chan struct{})
	context.AfterFunc(ctx, func() {
		_ = listener.SetDeadline(time.Now()) // it fails only where Accept will
		close(interrupted)
	})
	var answers sync.WaitGroup
	defer answers.Wait()
	for ctx.Err() == nil {
		socket, err := listener.AcceptUnix()
		if err != nil {
			_ = pause(ctx, pollInterval) // it may be out of descriptors for the moment
			continue
		}
		answers.Go(func() {
			conn, err := newConn(socket)
			if err != nil {
				return
			}
			defer conn.Close()
			// A client that has stopped reading must not hold up the end.
			defer context.AfterFunc(ctx, func() { _ = socket.SetWriteDeadline(time.Now().Add(time.Second)) })()
			if conn.Mine || conn.uid == 0 {
				_ = Send(conn, greeting) // one that only leaves word has hung up already
				answer(conn)
			}
		})
	}
	<-interrupted
	go o.held.turnAway()
}

// Release gives the right up.
func (o *Owner) Release() {
	if o == nil {
		return
	}
	if o.anchor != nil {
		o.anchor.release()
	}
	o.held.release()
}

// DialService connects to the service, and does not wait for its greeting. It returns ErrGone or ErrOlder if none
// listens.
func DialService(stateDir string) (*Conn, error) {
	conn, err := dial(service.socket(stateDir))
	if errors.Is(err, ErrGone) && IsOlder(stateDir) {
		return nil, ErrOlder
	}
	return conn, err
}

// IsOlder reports whether a service runs that has no socket.
func IsOlder(stateDir string) bool { return service.olderPlayer(stateDir).present }

// DialOwner is DialService that also finds a command which stands in for it.
func DialOwner(stateDir string) (*Conn, error) {
	conn, err := DialService(stateDir)
	if errors.Is(err, ErrGone) {
		return dial(standIn.socket(stateDir))
	}
	return conn, err
}

// Greeted waits for the owner's greeting.
func (c *Conn) Greeted(ctx context.Context) (Greeting, error) {
	silent := fmt.Errorf("unwilt (pid %d) does not answer. Run: unwilt restart", c.PID)
	ctx, cancel := context.WithTimeoutCause(ctx, answerLimit, silent)
	defer cancel()
	return Receive[Greeting](ctx, c)
}

// Running returns the service that answers, or ErrGone.
func Running(ctx context.Context, stateDir string) (Info, error) {
	conn, err := DialService(stateDir)
	if err != nil {
		return Info{}, err
	}
	defer conn.Close()
	greeting, err := conn.Greeted(ctx)
	if err != nil || greeting.Service == nil {
		return Info{}, cmp.Or(err, ErrGone)
	}
	return *greeting.Service, nil
}
