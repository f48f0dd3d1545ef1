package gardenbridge

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestWhichLinesOfALogShowThatAnEnvironmentWasUsed(t *testing.T) {
	const stamp, start = "[2027-01-05T12:00:00.109Z] ", "Starting command run in environment "
	const staging = stamp + start + "staging.default in project demo\n"
	filler := strings.Repeat(stamp+"Deploying\n", commandLogPart/16)
	for sentence, c := range map[string]struct{ log, want string }{
		"the line that Garden 0.14 writes":       {"\n" + staging, "staging"},
		"a session has one for each command":     {staging + stamp + start + "dev.me in project demo\n", "dev staging"},
		"both ends of a long log are read":       {staging + filler + stamp + start + "dev.me\n", "dev staging"},
		"not one that an action printed":         {stamp + "[echo] " + start + "prod.x in project other\n", ""},
		"not another log that an action printed": {stamp + "[cat] " + staging, ""},
		"not a later line of a message":          {stamp + "Failed:\n" + start + "prod.x\n", ""},
		"not a name that is still being written": {stamp + start + "prod", ""},
		"an empty log has none":                  {"", ""},
	} {
		t.Run(sentence, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "log")
			if err := os.WriteFile(path, []byte(c.log), 0o600); err != nil {
				t.Fatal(err)
			}
			used, err := EnvironmentsIn(path)
			if got := strings.Join(slices.Sorted(maps.Keys(used)), " "); got != c.want || err != nil {
				t.Errorf("got %q and the error %v, want %q", got, err, c.want)
			}
			for name, at := range used {
				if !at.Equal(time.Date(2027, 1, 5, 12, 0, 0, 109e6, time.UTC)) {
					t.Errorf("%s is dated %s", name, at)
				}
			}
		})
	}
}
