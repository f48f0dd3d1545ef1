package observe_test

import (
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
)

func TestAStateThatIsCutShortIsBeingWrittenAndLaterDamaged(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Apply(s.Token(0))
	view := s.Process().Open(s.Project, loop.ViewOptions{})
	root := func() *snapshot.Root { return s.AskIn(view, loop.Request{Until: loop.NextPass}).Snapshot.Roots[0] }
	whole := root().State

	s.Write(scene.State, s.Read(scene.State)[:40])
	if r := root(); !r.Busy || r.Unread || r.State != whole {
		t.Errorf("at first it is busy: %t, unread: %t, and the last whole state: %t", r.Busy, r.Unread, r.State == whole)
	}
	s.Wait(time.Minute)
	if r := root(); r.Busy || !r.Unread {
		t.Errorf("after a minute it is busy: %t, and unread: %t", r.Busy, r.Unread)
	}
}
