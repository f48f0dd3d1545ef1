package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// role is a part that one process at a time plays in a state folder. A lock keeps others out, and a socket, ROLE.sock,
// says who plays it. The service and a command that stands in for it have one lock between them, the owner's.
type role struct{ name, lock string }

var (
	service    = role{"service", "service.lock"}
	standIn    = role{"command", service.lock}
	supervisor = role{"supervisor", "supervisor.lock"}
)

const (
	pollInterval = 20 * time.Millisecond
	// stopGrace is how long a service has after SIGTERM, to finish a write and end its children.
	stopGrace = LongestWork + 15*time.Second
)

// LongestWork bounds what a service may go on with after SIGTERM, such as waiting for a rotated refresh token.
const LongestWork = 2 * time.Minute

func (r role) socket(stateDir string) string { return filepath.Join(stateDir, r.name+".sock") }

type heldRole struct {
	lock *os.File
	// listener is nil until listen has worked, and socket is then its file as it was made.
	listener *net.UnixListener
	path     string
	socket   os.FileInfo
}

// take returns ErrRunning if another process has the lock.
func (r role) take(stateDir string) (*heldRole, error) {
	lock, err := openLock(stateDir, r.lock)
	if err != nil {
		return nil, err
	}
	if err := flock(lock); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrRunning
		}
		return nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	return &heldRole{lock: lock, path: r.socket(stateDir)}, nil
}

// listen makes the socket.
func (h *heldRole) listen() (err error) {
	if h.listener, err = listen(h.path); err == nil {
		h.socket, err = os.Lstat(h.path)
	}
	if err != nil {
		return fmt.Errorf("cannot make the socket %s: %w", h.path, textfile.Cause(err))
	}
	return nil
}

// turnAway hangs up on everyone until release. They can still tell who has the role.
func (h *heldRole) turnAway() {
	_ = h.listener.SetDeadline(time.Time{}) // it fails only where Accept will
	for conn, err := h.listener.Accept(); err == nil; conn, err = h.listener.Accept() {
		conn.Close()
	}
}

// release leaves the lock's file, since removing it would let two processes lock it.
func (h *heldRole) release() {
	if h.lock == nil {
		return
	}
	if h.listener != nil {
		if h.check() == nil {
			_ = os.Remove(h.path) // nobody answers at one that is left
		}
		h.listener.Close()
	}
	unlock(h.lock)
	h.lock = nil
}

// check fails once the lock or the socket is gone, because nobody can find this process any more.
func (h *heldRole) check() error {
	if h.lock == nil {
		return ErrStateLost
	}
	if gone(h.lock, h.lock.Name()) || h.socket != nil && replaced(h.socket, h.path) {
		return fmt.Errorf("%w (%s)", ErrStateLost, filepath.Dir(h.path))
	}
	return nil
}

// player is the process that plays a role.
type player struct {
	present bool
	// pid is not positive for a process in another pid namespace.
	pid int
}

func (p player) elsewhere() bool { return p.present && p.pid <= 0 }

func (r role) player(stateDir string) (player, error) {
	conn, err := dial(r.socket(stateDir))
	if errors.Is(err, ErrGone) {
		return r.olderPlayer(stateDir), nil
	} else if err != nil {
		return player{}, err
	}
	conn.Close()
	return player{present: true, pid: conn.PID}, nil
}

// olderPlayer finds a process of a release that had no sockets, so that an upgrade can end it. It has a POSIX lock on
// ROLE.holder.
func (r role) olderPlayer(stateDir string) player {
	file, err := os.Open(filepath.Join(stateDir, r.name+".holder"))
	if err != nil {
		return player{}
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_RDLCK}
	if syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock) != nil || lock.Type == syscall.F_UNLCK {
		return player{}
	}
	return player{present: true, pid: int(lock.Pid)}
}

func (r role) present(stateDir string) bool {
	p, _ := r.player(stateDir) // whoever acts on the player meets the error again
	return p.present
}

// stop ends the role's player, by force after grace, and waits until it is gone.
func (r role) stop(ctx context.Context, stateDir string, grace time.Duration) (stopped bool, err error) {
	target, err := r.player(stateDir)
	if err != nil || !target.present {
		return false, err
	}
	if target.elsewhere() {
		return false, fmt.Errorf("the %s runs in another container that shares %s; stop it there", r.name, stateDir)
	}
	// Where the system has handles for processes, this takes one. Asking again proves whose it is.
	handle, err := os.FindProcess(target.pid)
	if err != nil {
		return false, err
	}
	defer handle.Release() //nolint:errcheck // it only closes the handle
	if now, _ := r.player(stateDir); now != target {
		return true, nil
	}
	if err := handle.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return false, fmt.Errorf("stop the %s (pid %d): %w", r.name, target.pid, err)
	}
	_ = handle.Signal(syscall.SIGCONT) // a suspended process would sit out its grace
	for start := time.Now(); alive(handle); {
		switch waited := time.Since(start); {
		case waited > 2*grace:
			return false, fmt.Errorf("the %s (pid %d) does not end", r.name, handle.Pid)
		case waited > grace:
			_ = handle.Kill() // the loop sees whether it worked
		}
		if err := pause(ctx, pollInterval); err != nil {
			return false, err
		}
	}
	return true, nil
}

// alive does not count zombies: the first process of a container often reaps none.
func alive(p *os.Process) bool {
	return p.Signal(syscall.Signal(0)) == nil && !hasStatus(p.Pid, process.Zombie)
}

func openLock(stateDir, name string) (*os.File, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(stateDir, name), os.O_RDWR|os.O_CREATE, 0o600)
}

// flock never waits.
func flock(file *os.File) error {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

// unlock does not leave it to Close, since a child that is being started shares the descriptor for a moment.
func unlock(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) // Close is the fallback
	file.Close()
}

func stillAt(file *os.File, path string) bool {
	open, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(open, named)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
