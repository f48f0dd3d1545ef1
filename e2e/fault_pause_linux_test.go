package e2e

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

func TestFaultOfAFailedSaveErasesNoLaterPause(t *testing.T) {
	t.Parallel()
	p := newTwoJobs(t)
	service := p.Watch()
	var usual unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &usual); err != nil {
		t.Fatal(err)
	}
	limitFiles := func(size uint64) {
		if err := unix.Prlimit(service.PID, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: usual.Max}, nil); err != nil {
			t.Fatal(err)
		}
	}
	limitFiles(0)
	p.Write("infra/terraform.tfstate", registryState("newer"))
	service.WaitForFinding(report.ServiceStorage)

	p.Unwilt("pause").OK()
	limitFiles(usual.Cur)
	p.Write("infra/terraform.tfstate", registryState("newest"))
	rig.Eventually(t, "a save", func() bool { return len(rig.Findings(service.Report(), report.ServiceStorage)) == 0 })
	if service.Report().Pause == nil {
		t.Fatal("the pause was erased")
	}
	p.makeBothDue()
	service.WaitForFinding(report.GardenCacheStale)
	service.WaitForFinding(report.CredentialExpired)
	service.Stop()
	p.wantDone(false, false)
	if p.Report("status").Pause == nil {
		t.Error("the pause did not outlive the service")
	}
}
