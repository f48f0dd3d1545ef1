package statedir

import (
	"errors"
	"os"
	"testing"
	"time"
)

func locate(project, home, own string) Dir {
	return Locate(project, home, func(name string) string { return map[string]string{Variable: own}[name] })
}

func TestACredentialsLockIsSharedByAllProjects(t *testing.T) {
	home := t.TempDir()
	one, other := locate("/one", home, ""), locate("/other", home, t.TempDir())
	unlock, err := one.LockShared(t.Context(), "key", 0)
	if err != nil {
		t.Fatal(err)
	}
	_, err = other.LockShared(t.Context(), "key", time.Millisecond)
	if held, ok := errors.AsType[*HeldError](err); !ok || held.PID != os.Getpid() || held.Suspended {
		t.Errorf("while it is held: %v", err)
	}
	unlock()
	if unlock, err = other.LockShared(t.Context(), "key", 0); err != nil {
		t.Fatalf("once it is free: %v", err)
	}
	unlock()
}

func TestWithNoFolderThereIsNoLock(t *testing.T) {
	if _, err := locate("/p", os.DevNull, "").LockShared(t.Context(), "key", 0); !errors.Is(err, ErrNoLocks) {
		t.Errorf("got %v", err)
	}
}
