package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// fullDisk is a service with one folder on a small tmpfs, in a mount namespace of its own.
type fullDisk struct {
	t       *testing.T
	p       twoJobs
	dir     string
	process *rig.Process
}

func watchOnSmallDisk(t *testing.T, p twoJobs, dir string) fullDisk {
	t.Helper()
	needNamespace(t, smallDisk(t.TempDir()))
	p.Run("mkdir", "-p", p.Path(dir)).OK()
	process := rig.Launch(t, confined(t, p.Sandbox, smallDisk(p.Path(dir)), rig.Binary(t), "watch", "--listen", "127.0.0.1:0"))
	process.WaitForURL()
	return fullDisk{t, p, dir, process}
}

// inside returns the path by which the test reaches a file as the service sees it.
func (d fullDisk) inside(path string) string {
	return fmt.Sprintf("/proc/%d/root%s", d.process.PID, d.p.Path(path))
}

func (d fullDisk) fill() (free func()) {
	d.t.Helper()
	filler := d.inside(filepath.Join(d.dir, "filler"))
	if err := os.WriteFile(filler, make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("the disk did not fill: %v", err)
	}
	return func() { d.p.Remove(filler) }
}

func TestFaultOfAFullDiskIsNamedWhileOtherWorkGoesOn(t *testing.T) {
	t.Parallel()
	const cause = "no space left on device"
	t.Run("a tmpfs under unwilt's own folder", func(t *testing.T) {
		t.Parallel()
		p := newTwoJobs(t)
		disk := watchOnSmallDisk(t, p, p.StateHome)
		free := disk.fill()
		p.makeBothDue()
		rig.Eventually(t, "both repairs", func() bool { return p.renewed() && p.evicted() })
		disk.process.WaitFor(cause)

		free()
		p.makeBothDue()
		rig.Eventually(t, "the warning to go", func() bool {
			inside := p.With("UNWILT_STATE_DIR=" + disk.inside(p.stateFile("")))
			return p.renewed() && p.evicted() && len(inside.Report("status", "--wait").Findings) == 0
		})
	})
	t.Run("a tmpfs that is full when the service starts", func(t *testing.T) {
		t.Parallel()
		p := newTwoJobs(t)
		needNamespace(t, smallDisk(t.TempDir()))
		p.makeBothDue()
		script := `set -e; trap 'unwilt down' EXIT
			fill() { if dd if=/dev/zero of="$XDG_STATE_HOME/filler" bs=1M count=2 2>/dev/null; then exit 9; fi; }
			fill; if unwilt up --listen 127.0.0.1:0; then exit 8; fi # not even its key can be made
			rm "$XDG_STATE_HOME/filler"; unwilt up --listen 127.0.0.1:0; unwilt down
			fill; unwilt up --listen 127.0.0.1:0; unwilt status --wait; unwilt restart
			rm "$XDG_STATE_HOME/filler"; unwilt restart; unwilt status --wait --json >"$HOME/after.json"`
		rig.Launch(t, confined(t, p.Sandbox, smallDisk(p.StateHome), "/bin/sh", "-c", script)).Wait().OK().Says(cause)
		if after := p.Read("~/after.json"); !p.renewed() || !strings.Contains(after, `"findings": []`) {
			t.Errorf("once there is room, the report is\n%s", after)
		}
	})
	t.Run("a tmpfs under the kubeconfig", func(t *testing.T) {
		t.Parallel()
		p := newTwoJobs(t)
		p.makeBothDue()
		p.Unwilt("pause").OK()
		before := p.Read(twoJobsKubeconfig)
		disk := watchOnSmallDisk(t, p, "~/.kube")
		free := disk.fill()
		p.Unwilt("resume").OK()
		disk.process.WaitFor("~/.kube/config cannot be written: there is no room on its disk")
		awaitEviction(t, p.Sandbox)
		if p.Read(disk.inside(twoJobsKubeconfig)) != before {
			t.Error("the kubeconfig changed")
		}

		free()
		p.WaitForEvents(report.CredentialRenewed, 1)
		if p.TokenIn(disk.inside(twoJobsKubeconfig), "dev") != p.Read("~/next-token") {
			t.Error("the new token is not in the file")
		}
	})
	// This needs no namespace, so it stands in for the others on a machine that allows none.
	t.Run("RLIMIT_FSIZE on every file, with a refresh token at stake", func(t *testing.T) {
		t.Parallel()
		p := newTwoJobs(t)
		p.Remove("unwilt.yaml")
		service := p.Watch()
		var usual unix.Rlimit
		if err := errors.Join(unix.Getrlimit(unix.RLIMIT_FSIZE, &usual), unix.Prlimit(service.PID, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: usual.Max}, nil)); err != nil {
			t.Fatal(err)
		}
		before := p.cluster.Kubeconfig("dev", p.client.OIDCUser(p.client.Mint(rig.Expired), p.client.RefreshToken()))
		p.Write(twoJobsKubeconfig, before)
		cacheRegistry(p.Sandbox, "old")
		awaitEviction(t, p.Sandbox)
		service.WaitForFinding(report.KubeconfigReadOnly)
		findingThatSays(t, service.Report(), report.KubeconfigReadOnly, "file too large", "not spent")
		findingThatSays(t, service.Report(), report.ServiceStorage, "file too large")
		if p.Read(twoJobsKubeconfig) != before || p.client.Counts().Spends > 0 {
			t.Error("the kubeconfig changed, or a refresh token was spent whose successor had no room")
		}

		if err := unix.Prlimit(service.PID, unix.RLIMIT_FSIZE, &usual, nil); err != nil {
			t.Fatal(err)
		}
		p.WaitForEvents(report.CredentialRenewed, 1)
		p.WaitForEvents(report.GardenEvicted, 1) // it waited in memory
		rig.Eventually(t, "a clean report", func() bool { return len(service.Report().Findings) == 0 })
	})
}
