package setup

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/unwilt/unwilt/internal/project/config"
)

const oneProvider = head + "  - name: kubernetes\n"

func TestEveryNameOfAFileGetsTheEdit(t *testing.T) {
	p, path := projectWith(t, gardenFile, oneProvider)
	hard, soft := p.Paths.Abs("hard"), p.Paths.Abs("soft")
	must(t, os.Link(path, hard))
	must(t, os.Symlink(path, soft))
	p.GardenFile = soft
	must(t, p.Write().Apply(t.Context()))
	if _, err := os.Readlink(soft); err != nil || read(t, hard) != read(t, path) || read(t, hard) == oneProvider {
		t.Errorf("%v, and the hard link has:\n%s", err, read(t, hard))
	}
	if must(t, p.Undo().Apply(t.Context())); read(t, hard) != oneProvider {
		t.Errorf("the undo left:\n%s", read(t, hard))
	}
}

func TestRootLeavesEveryFileToTheProjectsOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this needs root")
	}
	const nobody = 65534
	p, path := projectWith(t, gardenFile, oneProvider)
	must(t, os.Chown(p.Paths.Project, nobody, nobody))
	must(t, os.Chown(path, nobody, nobody))
	plan := p.Write()
	must(t, plan.Apply(t.Context()))
	for _, change := range plan.Changes {
		info, err := os.Stat(change.Path)
		must(t, err)
		if owner := info.Sys().(*syscall.Stat_t); owner.Uid != nobody || owner.Gid != nobody {
			t.Errorf("%s belongs to %d:%d", change.Name, owner.Uid, owner.Gid)
		}
	}
}

func TestAReadOnlyFileIsLeftToThePersonWithItsLines(t *testing.T) {
	p, path := projectWith(t, gardenFile, oneProvider)
	must(t, os.Chmod(path, 0o444))
	plan := p.Write()
	must(t, plan.Apply(t.Context()))
	if read(t, path) != oneProvider || len(plan.ByHand) != 1 || !strings.Contains(plan.ByHand[0].Lines, "+    kubeconfig: {$if") {
		t.Errorf("by hand is %+v", plan.ByHand)
	}
}

func TestAChangeThatFailsTakesTheOthersBack(t *testing.T) {
	p, path := projectWith(t, gardenFile, oneProvider)
	plan, settings := p.Write(), p.Paths.Abs(config.FileName)
	must(t, os.WriteFile(settings, []byte("# mine\n"), 0o600))
	err := plan.Apply(t.Context())
	if err == nil || !strings.Contains(err.Error(), "nothing was changed") || read(t, path) != oneProvider ||
		exists(p.CommandsFile) || read(t, settings) != "# mine\n" {
		t.Errorf("%v, and it left:\n%s", err, read(t, path))
	}
}
