package statedir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const (
	// WritePatience is the wait for a lock that is held for one small write.
	WritePatience = 3 * time.Second
	// A holder that has been suspended for this long is not waited for.
	suspendedPatience = 2 * time.Second
	lockPoll          = 5 * time.Millisecond
)

// HeldError is a lock that another process did not give up in time.
type HeldError struct {
	// PID is 0 if the holder is not known.
	PID       int
	Suspended bool
	Waited    time.Duration
}

func (e *HeldError) Error() string {
	switch {
	case e.Suspended:
		return fmt.Sprintf("unwilt (pid %d) holds its lock and is suspended; resume or end that process", e.PID)
	case e.PID != 0:
		return fmt.Sprintf("unwilt (pid %d) still holds its lock after %s", e.PID, report.Span(e.Waited))
	default:
		return "another process still holds its lock after " + report.Span(e.Waited)
	}
}

// Lock waits for an advisory lock on path, for patience at most. The kernel frees it if the process dies.
func Lock(ctx context.Context, path string, patience time.Duration) (unlock func(), err error) {
	start := time.Now()
	inspectAt := start.Add(min(suspendedPatience, patience))
	for {
		if unlock, err := tryLock(path); unlock != nil || err != nil {
			return unlock, err
		}
		if time.Now().After(inspectAt) {
			held := &HeldError{PID: holder(path), Waited: time.Since(start)}
			held.Suspended = suspended(held.PID)
			if held.Suspended || held.Waited >= patience {
				return nil, held
			}
			inspectAt = time.Now().Add(min(suspendedPatience, patience-held.Waited))
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(lockPoll):
		}
	}
}

// tryLock returns nil if the lock is taken.
func tryLock(path string) (unlock func(), err error) {
	lock := flock.New(path, flock.SetPermissions(0o600))
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	_ = os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())), 0o600) // only to name the holder
	return func() { _ = lock.Unlock() }, nil
}

func holder(path string) int {
	text, _ := textfile.Read(path, 64)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

func suspended(pid int) bool {
	states, _ := (&process.Process{Pid: int32(pid)}).Status()
	return pid != 0 && slices.Contains(states, process.Stop)
}

// ErrNoLocks says that there is no folder in which a lock could be made.
var ErrNoLocks = errors.New("there is no place for a lock")

// LockShared waits for a lock that all projects share, such as the one for changing a credential.
func (d Dir) LockShared(ctx context.Context, key string, patience time.Duration) (unlock func(), err error) {
	for _, folder := range []string{d.locks, filepath.Join(d.Path, "locks")} {
		if !filepath.IsAbs(folder) {
			continue // there is no home folder
		}
		if err = os.MkdirAll(folder, 0o700); err != nil {
			continue
		}
		unlock, err = Lock(ctx, filepath.Join(folder, Name(key)+".lock"), patience)
		if _, held := errors.AsType[*HeldError](err); err == nil || held || ctx.Err() != nil {
			return unlock, err
		}
	}
	return nil, fmt.Errorf("%w: %w", ErrNoLocks, textfile.Cause(err))
}
