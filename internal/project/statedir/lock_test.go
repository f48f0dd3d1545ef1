package statedir

import (
	"context"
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

func TestTheBudgetHoldsAcrossProcesses(t *testing.T) {
	dir := Dir{Path: t.TempDir()}
	ours, theirs := dir.Budget(), dir.Budget()
	var releases []func()
	for range MaxRuns {
		release, err := ours.Admit(t.Context(), 0)
		if err != nil {
			t.Fatal(err)
		}
		releases = append(releases, release)
	}
	ended, stop := context.WithCancel(t.Context())
	stop()
	if _, err := ours.Admit(ended, 0); err == nil {
		t.Error("one more of our own was admitted")
	}
	if _, err := theirs.Admit(t.Context(), time.Millisecond); err == nil {
		t.Error("one more of another process was admitted")
	}
	for _, release := range releases {
		release()
	}
	if _, err := theirs.Admit(t.Context(), 0); err != nil {
		t.Errorf("after a release: %v", err)
	}
}
