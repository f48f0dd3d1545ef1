package report

import (
	"os/exec"
	"testing"
)

func TestAShellReadsAPathBackAsItWasShown(t *testing.T) {
	paths := Paths{Project: "/p", Home: "/h o/me"}
	for _, shown := range []string{
		"kc.yaml", "a b/it's", "~", "~/.kube/config", "~/a b/$HOME `id` *", "~root/x", "-rf", "=ls", "a=~/x", `"\`, "é\n;",
	} {
		for _, quoted := range []string{ShellPath(shown), "x" + ShellPathInWord(shown)} {
			shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", `set -- `+quoted+`; printf %s "${1#x}" "$2"`)
			shell.Env = []string{"HOME=" + paths.Home}
			got, err := shell.Output()
			// With no home folder, Abs does not hide a ~ that the shell has left alone.
			if err != nil || (Paths{Project: paths.Project}).Abs(string(got)) != paths.Abs(shown) {
				t.Errorf("the shell reads %s as %q (%v), not as %q", quoted, got, err, paths.Abs(shown))
			}
		}
	}
}
