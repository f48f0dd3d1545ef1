package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/unwilt/unwilt/internal/system/metronome"
)

// The reasons for which a service must stop. They are wrapped, with the folder's name.
var (
	ErrProjectMoved = errors.New("the project folder was moved or deleted")
	ErrStateLost    = errors.New("the state folder was deleted or replaced")
)

const (
	// checkInterval is how often a service and its supervisor make sure that they can still be found.
	checkInterval = time.Second
	// strayWait is how long a command waits for a process that cannot be found to notice that.
	strayWait = 3 * checkInterval
)

// anchor ties a process to the project's folder, whatever becomes of that folder's name or of the state folder.
//
// It holds a read lock on the folder, which writes nothing and keeps nobody out. The lock belongs to the open file,
// so it lasts while the process opens and closes the folder for other work. Anyone who can read the folder can take
// such a lock, so it is only ever a reason to wait for a moment, and never says whom to signal.
type anchor struct{ folder *os.File }

func dropAnchor(project string) (anchor, error) {
	folder, err := os.Open(project)
	if err != nil {
		return anchor{}, err
	}
	// Where a file system has no such locks, a second service may start, and the first stops at its next check.
	_ = syscall.FcntlFlock(folder.Fd(), setOpenFileLock, &syscall.Flock_t{Type: syscall.F_RDLCK, Len: 1})
	return anchor{folder}, nil
}

func (a anchor) release() {
	_ = syscall.FcntlFlock(a.folder.Fd(), setOpenFileLock, &syscall.Flock_t{Type: syscall.F_UNLCK, Len: 1})
	a.folder.Close()
}

func (a anchor) check() error {
	if gone(a.folder, a.folder.Name()) {
		return fmt.Errorf("%w (%s)", ErrProjectMoved, a.folder.Name())
	}
	return nil
}

// anchored reports whether some service or supervisor has its anchor on the folder.
func anchored(project string) bool {
	folder, err := os.Open(project)
	if err != nil {
		return false
	}
	defer folder.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK, Len: 1}
	return syscall.FcntlFlock(folder.Fd(), getOpenFileLock, &lock) == nil && lock.Type != syscall.F_UNLCK
}

// awaitStrays waits while the project has a service that the state folder does not know, until that has stopped or
// made itself known again, and reports whether it has. One that does neither has a state folder of its own.
func awaitStrays(ctx context.Context, at Place) (settled bool) {
	ctx, cancel := context.WithTimeout(ctx, strayWait)
	defer cancel()
	for anchored(at.Project) && !service.present(at.StateDir) && !supervisor.present(at.StateDir) {
		if pause(ctx, pollInterval) != nil {
			return false
		}
		settled = true
	}
	return settled
}

// keep calls check until it fails or ctx ends.
func keep(ctx context.Context, check func() error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-metronome.Next(checkInterval):
		}
		if err := check(); err != nil {
			return err
		}
	}
}

// gone reports whether path has certainly ceased to name the open file. A passing I/O error does not count.
func gone(file *os.File, path string) bool {
	open, err := file.Stat()
	if err != nil {
		return errors.Is(err, syscall.ESTALE) || errors.Is(err, syscall.ENOENT)
	}
	return replaced(open, path)
}

// replaced is gone for a file that is not open.
func replaced(was os.FileInfo, path string) bool {
	named, err := os.Stat(path)
	if err != nil {
		return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR)
	}
	return !os.SameFile(was, named)
}
