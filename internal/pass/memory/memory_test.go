package memory

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func bump(m *Memory) { m.Attempts["a"] = Attempt{Count: m.Attempts["a"].Count + 1} }

func TestStoresOnOneFileLoseNoUpdate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "memory.json")
	var writers sync.WaitGroup
	for range 10 {
		writers.Go(func() { Open(path).Update(bump) })
	}
	writers.Wait()
	if got := Open(path).Read().Attempts["a"].Count; got != 10 {
		t.Errorf("got %d of 10 updates", got)
	}
}

func TestAStoreThatCannotBeSavedStillRemembers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "absent")
	b := Open(filepath.Join(dir, "memory.json"))
	b.Update(bump)
	if got := b.Update(bump).Attempts["a"].Count; got != 2 || b.Err() == nil {
		t.Fatalf("got count %d and error %v", got, b.Err())
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	b.Update(func(*Memory) {})
	if got := Open(b.path).Read().Attempts["a"].Count; got != 2 || b.Err() != nil {
		t.Errorf("once it can be saved: count %d, error %v", got, b.Err())
	}
}

func TestBackoffGrowsFromASecondToFiveMinutesWithJitter(t *testing.T) {
	for n, bounds := range map[int][2]time.Duration{
		1: {time.Second, 1200 * time.Millisecond}, 5: {12 * time.Second, 20 * time.Second}, 1000: {4 * time.Minute, 5 * time.Minute},
	} {
		seen := map[time.Duration]bool{}
		for range 100 {
			wait := Backoff(n)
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
	m := Open(filepath.Join("testdata", "24158bd.json")).Read()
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
