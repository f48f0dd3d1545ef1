package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/rig"
)

// The shell blocks of these pages are run as they are written, in one shell, on a project whose token has expired.
// The README's make targets have tests of their own.
func TestTheManualsCommandsWorkAsWritten(t *testing.T) {
	t.Parallel()
	for page, says := range map[string][]string{
		"README.md":               {"credential.expired", "Renewed user dev", "+gateway: true", "unwilt is running"},
		"docs/getting-started.md": {"Would renew", "Renewed user dev", "+gateway: true", rig.DefaultSubject, "credential.renewed", "unwilt has stopped"},
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			rig.Need(t, rig.Kubectl)
			s := rig.New(t)
			s.GKEAuth(rig.Stack{Dir: "infra", Token: rig.Expired})
			s.DownAtCleanup()
			script := "set -e\n"
			for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(s.Read(filepath.Join(rig.Checkout(), page)), -1) {
				if !strings.HasPrefix(block[1], "make ") {
					script += block[1]
				}
			}
			// Until the token is renewed, these two end with 1.
			script = regexp.MustCompile(`(?m)^unwilt (status|fix --dry-run)`).ReplaceAllString(script, "$0 || [ $$? = 1 ]")
			s.With("BROWSER=true").Stdin("y\n").Sh(script).OK().Says(says...)
		})
	}
}
