package memory

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func bump(s *Store) int {
	m := s.Edit()
	m.Attempts["a"] = Attempt{Count: m.Attempts["a"].Count + 1}
	s.Save()
	return s.Current().Attempts["a"].Count
}

func TestWhatWasHandedOutNeverChanges(t *testing.T) {
	s := Open(filepath.Join(t.TempDir(), "memory.json"))
	bump(s)
	first := s.Current()
	if got := bump(s); got != 2 || first.Attempts["a"].Count != 1 {
		t.Errorf("got count %d, and the earlier copy has %+v", got, first.Attempts)
	}
	path := s.path
	s.Detach()
	if got := bump(s); got != 3 || Read(path).Attempts["a"].Count == 3 {
		t.Errorf("once detached: count %d", got)
	}
}

func TestAStoreThatCannotBeSavedStillRemembers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "in the way")
	if err := os.WriteFile(dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s := Open(filepath.Join(dir, "memory.json"))
	bump(s)
	if got := bump(s); got != 2 || s.Err() == nil {
		t.Fatalf("got count %d and error %v", got, s.Err())
	}
	if err := os.Remove(dir); err != nil {
		t.Fatal(err)
	}
	s.Edit()
	s.Save()
	if got := Read(s.path).Attempts["a"].Count; got != 2 || s.Err() != nil {
		t.Errorf("once it can be saved: count %d, error %v", got, s.Err())
	}
}

func TestBackoffGrowsFromASecondToFiveMinutesWithJitter(t *testing.T) {
	for n, bounds := range map[int][2]time.Duration{
		1: {time.Second, 1200 * time.Millisecond}, 5: {12 * time.Second, 20 * time.Second}, 1000: {4 * time.Minute, 5 * time.Minute},
	} {
		seen := map[time.Duration]bool{}
		for i := range 100 {
			wait := Backoff(n, time.Unix(0, int64(i)*1e7))
			if seen[wait] = true; wait < bounds[0] || wait > bounds[1] {
				t.Fatalf("failure %d waits %s", n, wait)
			}
		}
		if len(seen) < 2 {
			t.Errorf("failure %d has no jitter", n)
		}
	}
}

// Release 24158bd wrote the file, for a stack that an outside apply had left behind, and one with an edit.
func TestTheSecondFormatOfTheFileOpensWhole(t *testing.T) {
	m := Read(filepath.Join("testdata", "24158bd.json"))
	got := map[Standing]string{}
	for _, f := range m.Feeds {
		got[f.Baseline.Standing] = fmt.Sprintf("%s; %s; serves %d", f.Baseline.Pending.Words(), f.Edit.Changes.Words(), len(f.Edited))
	}
	want := map[Standing]string{
		Unexplained: "replaces terraform_data.db (forced by triggers_replace); changes nothing but tokens; serves 0",
		Level:       "changes nothing but tokens; updates output.url; serves 1",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
