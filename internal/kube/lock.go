package kube

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// kubectl's lock is the existence of <file>.lock. Ours is a symlink whose target names its owner, because a
// symlink appears whole: a file would be empty, like kubectl's, if we were killed between creating and
// writing it.
const (
	ownerPrefix = "unwilt:"
	lockWait    = 2 * time.Second
	lockPoll    = 5 * time.Millisecond
	removerWait = 500 * time.Millisecond
	// A write holds the lock for milliseconds. Age settles it when the pid is reused or in another container.
	abandonedAfter = 30 * time.Second
)

// errLocked says that someone else holds the file's lock.
var errLocked = errors.New("another program holds its lock")

// LockPath returns the name of the file's lock.
func LockPath(path string) string { return path + ".lock" }

// pidSpace names the space in which this process's pids mean something.
func pidSpace() string {
	host, _ := os.Hostname()
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return host + "," + namespace
}

// lockAll takes the lock of each of the file's names. It waits at most lockWait for each.
func lockAll(ctx context.Context, path string) (unlock func(), err error) {
	var held []func()
	unlock = func() {
		for _, release := range slices.Backward(held) {
			release()
		}
	}
	for _, name := range namesOf(path) {
		release, err := lock(ctx, name)
		if err != nil {
			unlock()
			return nil, err
		}
		held = append(held, release)
	}
	return unlock, nil
}

func lock(ctx context.Context, path string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	name := LockPath(path)
	for {
		err := createLock(name, ownerPrefix+strconv.Itoa(os.Getpid())+"@"+pidSpace())
		if err == nil {
			return func() { _ = os.Remove(name) }, nil
		}
		if !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("cannot create %s beside it: %w", filepath.Base(name), textfile.Cause(err))
		}
		removeAbandoned(path)
		select {
		case <-ctx.Done():
			return nil, errLocked
		case <-time.After(lockPoll):
		}
	}
}

func createLock(name, owner string) error {
	if err := os.Symlink(owner, name); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) // some mounts have no symlinks
	if err != nil {
		return err
	}
	_, _ = f.WriteString(owner)
	return f.Close()
}

// lockState returns when the lock was taken, zero if it is free, and its owner if that is unwilt.
func lockState(path string) (since time.Time, owner string) {
	info, err := os.Lstat(LockPath(path))
	if err != nil {
		return time.Time{}, ""
	}
	text, err := os.Readlink(LockPath(path))
	if err != nil {
		data, _ := textfile.Read(LockPath(path), textfile.MiB)
		text = string(data)
	}
	if owner, ours := strings.CutPrefix(text, ownerPrefix); ours {
		return info.ModTime(), owner
	}
	return info.ModTime(), ""
}

// LockedSince returns when another program took the file's lock, or zero.
func LockedSince(path string) time.Time {
	if since, owner := lockState(path); owner == "" {
		return since
	}
	return time.Time{}
}

func abandoned(path string) bool {
	since, owner := lockState(path)
	if owner == "" {
		return false
	}
	number, space, _ := strings.Cut(owner, "@")
	pid, err := strconv.Atoi(number)
	dead := err == nil && pid > 0 && space == pidSpace() && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
	return dead || time.Since(since) > abandonedAfter
}

func removeAbandoned(path string) {
	if !abandoned(path) {
		return
	}
	// Without this, two processes could both see the dead lock, and the slower remove the faster's new one.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return
	}
	defer dir.Close()
	// Another remover is done in a moment. Whoever holds the folder for longer is not one: on macOS, a service's
	// lock on its project's folder counts too.
	for deadline := time.Now().Add(removerWait); time.Now().Before(deadline); time.Sleep(lockPoll) {
		if !errors.Is(syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
			break
		}
	}
	if abandoned(path) {
		_ = os.Remove(tempName(path))
		_ = os.Remove(LockPath(path))
	}
}

// Sweep removes the lock and the temporary file that a killed unwilt left beside a kubeconfig.
func Sweep(path string) {
	for _, name := range namesOf(path) {
		removeAbandoned(name)
	}
}
