package timeline

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/store"
)

// blocked returns a writer whose folder is taken by a file.
func blocked(t *testing.T) (w *Writer, obstacle string) {
	t.Helper()
	obstacle = filepath.Join(t.TempDir(), "state")
	if err := os.WriteFile(obstacle, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	w = NewWriter(filepath.Join(obstacle, "timeline.db"), func() {})
	t.Cleanup(w.Close)
	return w, obstacle
}

func TestAStoreThatOpensLateGetsWhatWasQueued(t *testing.T) {
	w, obstacle := blocked(t)
	w.Append(report.Event{Type: report.CredentialRenewed})
	w.Flush()
	if _, err := w.Problem(); err == nil || w.Store() != nil {
		t.Fatal("the store opened")
	}
	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	s := w.Await(t.Context())
	w.Flush()
	events, err := s.Events(t.Context(), store.Query{})
	if _, problem := w.Problem(); err != nil || problem != nil || len(events) != 1 {
		t.Errorf("got %v, %v, and the problem %v", events, err, problem)
	}
}

func TestAwaitEndsWithItsContext(t *testing.T) {
	w, _ := blocked(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if w.Await(ctx) != nil {
		t.Error("got a store")
	}
}
