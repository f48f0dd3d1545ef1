package pause

import (
	"os"
	"testing"

	"github.com/unwilt/unwilt/internal/project/statedir"
)

func TestWhetherRepairsArePaused(t *testing.T) {
	const paused, resumed = `{"pause": {}}`, `{"pause": null}`
	for sentence, c := range map[string]struct {
		inMemory, inFile string
		want             bool
	}{
		"not in a new folder":                {"", "", false},
		"when its own file says so":          {"", paused, true},
		"when an old memory does":            {paused, "", true},
		"not once that pause has been ended": {paused, resumed, false},
		"when its own file is damaged":       {"", "{", true},
		"not when only the memory is":        {"{", "", false},
	} {
		dir := statedir.Dir{Path: t.TempDir()}
		for path, content := range map[string]string{dir.Memory(): c.inMemory, dir.Pause(): c.inFile} {
			if content == "" {
				continue
			}
			if err := statedir.WriteFile(path, []byte(content)); err != nil {
				t.Fatal(err)
			}
		}
		before := Read(dir) != nil
		CarryOver(dir)
		_ = os.Remove(dir.Memory()) // its next write drops the pause
		if after := Read(dir) != nil; before != c.want || after != c.want {
			t.Errorf("%s: %t, and %t once carried over", sentence, before, after)
		}
	}
}
