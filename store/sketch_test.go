package store

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
)

func TestASearchFindsEveryTextOfOldAndNewEvents(t *testing.T) {
	path := filepath.Join(t.TempDir(), "timeline.db")
	must(t, os.WriteFile(path, readFile(t, "testdata/schema-1.db"), 0o600))
	s := openAt(t, path)
	filler := slices.Repeat([]report.Event{{Type: report.HookReceived, Message: "Nothing."}}, 400)
	must(t, s.Append(t.Context(), filler...))
	must(t, s.Append(t.Context(), fullEvent))
	must(t, s.Append(t.Context(), filler...))
	want := []int64{int64(len(filler)) + 2, 1}
	for _, text := range []string{
		"renewal.failed", "YAML#dév", "it FAILED", "credential.renewal-f", "it expired", "#aaa", "#bbb", "one\nline", "#a",
	} {
		if got := ids(t, s, Query{Search: text}); !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
	if got := ids(t, s, Query{Search: "it_failed"}); len(got) > 0 {
		t.Errorf("a wildcard matched %v", got)
	}
	for oldest, want := range map[bool]int64{false: want[0], true: want[1]} {
		if got := ids(t, s, Query{Search: "it expired", Limit: 1, Oldest: oldest}); !slices.Equal(got, []int64{want}) {
			t.Errorf("oldest %t: got %v", oldest, got)
		}
	}
	if got, err := s.mayHold(t.Context(), "it expired"); err != nil || !slices.Equal(got, []idRange{{0, 512}, {767, math.MaxInt64}}) {
		t.Errorf("would read %v, %v", got, err)
	}
}
