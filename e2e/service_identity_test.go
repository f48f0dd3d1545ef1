package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// moveAside takes a folder away in one step. Deleting it file by file would race with the service's writes.
func moveAside(t *testing.T, dir string) (moved string) {
	t.Helper()
	moved = dir + "-moved"
	if err := os.Rename(dir, moved); err != nil {
		t.Fatal(err)
	}
	return moved
}

// endLeftovers kills the services of this sandbox that `down` cannot find, which only a failing test leaves.
func (p commandProject) endLeftovers() {
	for _, command := range []string{"supervise", "watch"} {
		for _, pid := range p.pids(command) {
			if process, err := os.FindProcess(pid); err == nil {
				_ = process.Kill()
			}
		}
	}
}

func TestServiceStaysOneWhenItsStateFolderIsDeleted(t *testing.T) {
	t.Parallel()
	for name, then := range map[string]func(p commandProject, old int){
		"down ends it": func(p commandProject, _ int) {
			p.Unwilt("down").OK().Says("has stopped")
		},
		"up starts no second one": func(p commandProject, _ int) {
			p.Up()
			p.onlyPID("watch")
			p.onlyPID("supervise")
		},
		"watch starts no second one": func(p commandProject, _ int) {
			p.Start("unwilt", "watch", "--listen", "127.0.0.1:0").WaitUpTo(rig.Patience).Exits(2).Says("already running")
		},
		"left alone, it restarts and renews once": func(p commandProject, old int) {
			rig.Eventually(p.t, "a restart", func() bool {
				return p.Processes()[old] == "" && p.Report("status").Dashboard != ""
			})
			p.Unwilt("logs").OK().Says("state folder was deleted")
			p.seeRenewal()
			p.WaitForEvents(report.CredentialRenewed, 1)
			p.Unwilt("fix").OK()
			if events := p.Timeline(report.CredentialRenewed); len(events) != 1 {
				p.t.Errorf("want one renewal, got %+v", events)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newCommandProject(t, rig.Token{})
			t.Cleanup(p.endLeftovers)
			p.Up()
			old := p.onlyPID("watch")
			p.Remove(moveAside(t, filepath.Join(p.StateHome, "unwilt")))
			then(p, old)
			p.Unwilt("down").OK()
			p.wantNoProcess()
		})
	}
}

func TestServiceInTheForegroundSaysThatItsStateFolderIsGone(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	service := p.Watch()
	p.Remove(moveAside(t, filepath.Join(p.StateHome, "unwilt")))
	service.WaitUpTo(rig.Patience).Exits(2).Says("state folder was deleted")
}

func TestServiceStopsWhenItsProjectIsRenamed(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	t.Cleanup(p.endLeftovers)
	p.Unwilt("kubeconfig").OK()
	p.Unwilt("up", "--listen", "127.0.0.1:0").OK()
	renamed := p.In(moveAside(t, p.Project))
	renamed.Unwilt("down").OK()
	rig.Eventually(t, "the end of the service and its supervisor", func() bool { return len(p.Processes()) == 0 })
	if p.Exists(p.Project) {
		t.Error("the old folder came back")
	}
	logs, _ := filepath.Glob(filepath.Join(p.StateHome, "unwilt", "*", "unwilt.log"))
	if len(logs) != 1 || !strings.Contains(p.Read(logs[0]), "project folder was moved") {
		t.Errorf("no log says why, among %v", logs)
	}
}

func TestServiceReopensItsTimeline(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Env["UNWILT_STATE_DIR"] = filepath.Join(p.StateHome, "own")
	obstacle := filepath.Join(p.Env["UNWILT_STATE_DIR"], "timeline.db")
	p.Write(filepath.Join(obstacle, "file"), "")
	hooks := newReceiver(t, p)
	service := p.Watch()
	if code, _ := service.Get("/api/v1/events"); code == http.StatusOK {
		t.Fatal("the timeline opened")
	}
	p.seeRenewal()
	p.Remove(obstacle)
	rig.Eventually(t, "the renewal in the API", func() bool {
		_, body := service.Get("/api/v1/events")
		return strings.Contains(body, string(report.CredentialRenewed))
	})
	hooks.waitForTheRenewalsOf(p, 1)
}
