package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// role is a part that one process at a time plays in a state folder. It holds two locks. The flock on
// ROLE.lock keeps others out. The POSIX lock on ROLE.holder lets others ask the kernel, without contending,
// who holds it; the answer is in the asker's own pid namespace. A process loses a POSIX lock by closing any
// descriptor of the file, so it must never ask about its own role.
type role string

const (
	service    role = "service"
	supervisor role = "supervisor"
)

const (
	pollInterval = 20 * time.Millisecond
	holderWait   = 2 * time.Second
	// stopGrace is how long a service has after SIGTERM, to finish a write and end its children.
	stopGrace = LongestWork + 15*time.Second
)

// LongestWork bounds what a service may go on with after SIGTERM, such as waiting for a rotated refresh token.
const LongestWork = 2 * time.Minute

type heldRole struct{ lock, holder *os.File }

func (r role) take(stateDir string) (*heldRole, error) {
	lock, err := openLock(stateDir, string(r)+".lock")
	if err != nil {
		return nil, err
	}
	if err := flock(lock, syscall.LOCK_EX); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrRunning
		}
		return nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	holder, err := openLock(stateDir, string(r)+".holder")
	if err != nil {
		unlock(lock)
		return nil, err
	}
	if err := lockHolder(holder); err != nil {
		holder.Close()
		unlock(lock)
		return nil, fmt.Errorf("lock %s: %w", holder.Name(), err)
	}
	return &heldRole{lock: lock, holder: holder}, nil
}

// lockHolder waits only for a dying holder whose other file the kernel closed first.
func lockHolder(file *os.File) error {
	for deadline := time.Now().Add(holderWait); ; time.Sleep(pollInterval) {
		err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
		if !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EACCES) {
			return err
		}
		if time.Now().After(deadline) {
			return ErrRunning
		}
	}
}

func (h *heldRole) release() {
	if h.lock != nil {
		h.holder.Close()
		unlock(h.lock)
		h.lock = nil
	}
}

// check fails once a lock's file is gone, because nobody can find this process any more.
func (h *heldRole) check() error {
	if h.lock == nil {
		return ErrStateLost
	}
	if gone(h.lock, h.lock.Name()) || gone(h.holder, h.holder.Name()) {
		return stateLost(filepath.Dir(h.lock.Name()))
	}
	return nil
}

func stateLost(stateDir string) error { return fmt.Errorf("%w (%s)", ErrStateLost, stateDir) }

// holder is the process that plays a role.
type holder struct {
	present bool
	// pid is not positive for a process in another pid namespace or on another machine.
	pid int
}

func (h holder) elsewhere() bool { return h.present && h.pid <= 0 }

func (r role) holder(stateDir string) (holder, error) {
	file, err := os.Open(filepath.Join(stateDir, string(r)+".holder"))
	if errors.Is(err, fs.ErrNotExist) {
		return holder{}, nil
	} else if err != nil {
		return holder{}, err
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_RDLCK}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock); err != nil {
		return holder{}, fmt.Errorf("ask who locks %s: %w", file.Name(), err)
	}
	if lock.Type == syscall.F_UNLCK {
		return holder{}, nil
	}
	return holder{present: true, pid: int(lock.Pid)}, nil
}

func (r role) present(stateDir string) bool {
	h, _ := r.holder(stateDir) // whoever acts on the holder meets the error again
	return h.present
}

// stop ends the role's holder, by force after grace, and waits until it is gone.
func (r role) stop(ctx context.Context, stateDir string, grace time.Duration) (stopped bool, err error) {
	target, err := r.holder(stateDir)
	if err != nil || !target.present {
		return false, err
	}
	if target.elsewhere() {
		return false, fmt.Errorf("the %s runs in another container that shares %s; stop it there", r, stateDir)
	}
	// Where the system has handles for processes, this takes one. Asking again proves whose it is.
	handle, err := os.FindProcess(target.pid)
	if err != nil {
		return false, err
	}
	defer handle.Release() //nolint:errcheck // it only closes the handle
	holds := func() bool {
		now, err := r.holder(stateDir)
		return err == nil && now == target
	}
	if !holds() {
		return true, nil
	}
	if err := handle.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return false, fmt.Errorf("stop the %s (pid %d): %w", r, target.pid, err)
	}
	_ = handle.Signal(syscall.SIGCONT) // a suspended process would sit out its grace
	err = r.awaitEnd(ctx, handle, holds, grace)
	return err == nil, err
}

// awaitEnd kills the process after grace, if it still holds the role.
func (r role) awaitEnd(ctx context.Context, handle *os.Process, holds func() bool, grace time.Duration) error {
	for start := time.Now(); holds() || alive(ctx, handle); {
		switch waited := time.Since(start); {
		case waited > 2*grace:
			return fmt.Errorf("the %s (pid %d) does not end", r, handle.Pid)
		case waited > grace && holds():
			_ = handle.Kill() // the loop sees whether it worked
		}
		if err := pause(ctx, pollInterval); err != nil {
			return err
		}
	}
	return nil
}

// alive does not count zombies: the first process of a container often reaps none.
func alive(ctx context.Context, p *os.Process) bool {
	if p.Signal(syscall.Signal(0)) != nil {
		return false
	}
	status, _ := (&process.Process{Pid: int32(p.Pid)}).StatusWithContext(ctx)
	return !slices.Contains(status, process.Zombie)
}

func openLock(stateDir, name string) (*os.File, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(stateDir, name), os.O_RDWR|os.O_CREATE, 0o600)
}

// flock never waits.
func flock(file *os.File, how int) error { return syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB) }

// unlock does not leave it to Close, since a child that is being started shares the descriptor for a moment.
func unlock(file *os.File) {
	_ = flock(file, syscall.LOCK_UN) // Close is the fallback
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
