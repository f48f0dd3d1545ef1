package store

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	ruledOut, err := s.blocksWithout(t.Context(), "it expired")
	if got := strings.ReplaceAll(ruledOut, "-1,", ""); err != nil || got != "[2]" {
		t.Errorf("ruled out %s, %v", got, err)
	}
}
