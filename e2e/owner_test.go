package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// These show commands as clients of the service, and what the service keeps from one start to the next.

func TestStatusAndFixGiveOneAnswer(t *testing.T) {
	t.Parallel()
	s := sampleStack(t, "token-trigger")
	first := s.Watch().Settled()
	for _, args := range [][]string{{"fix"}, {"status"}, {"fix", "--dry-run"}} {
		if got := s.Report(args...); len(first.Findings) != 2 || !slices.Equal(got.Findings, first.Findings) {
			t.Errorf("%q gives %+v, and status gave %+v", args, got.Findings, first.Findings)
		}
	}
}

func TestFixRunsItsProgramsInItsOwnShell(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	p.Script("~/mine/mint", `[ "$PROFILE" = planted-profile ] && exec `+shellLine(p.client.TokenCommand()))
	p.renewWith("mint")
	service := p.Watch()
	service.WaitForFinding(report.CredentialRenewalFailed)

	p.With("PROFILE=planted-profile", "PATH="+p.Path("~/mine")+":"+p.Env["PATH"]).Unwilt("fix").OK()
	wantQuiet(t, p.Report("status"))
	service.Stop().OK()
	for path, content := range p.Files(p.StateHome) {
		if strings.Contains(content+service.Output(), "planted-profile") {
			t.Errorf("the caller's environment is in %s, or in the log", path)
		}
	}
}

func shellLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = report.ShellWord(word)
	}
	return strings.Join(quoted, " ")
}

func TestFixFromAShellWithAnotherKubeconfigResolvesNothingElse(t *testing.T) {
	t.Parallel()
	for _, withService := range []bool{true, false} {
		p := newCommandProject(t, rig.Expired)
		p.Remove("unwilt.yaml")
		other := p.With("KUBECONFIG=" + p.Write("~/other", p.cluster.Kubeconfig("other", "token: "+p.client.Mint(rig.Token{}))))
		if withService {
			p.Watch().Settled()
		}
		p.Unwilt("fix").Exits(1)
		if r := other.Report("fix"); r.Healthy == withService {
			t.Errorf("with the service %t, it gives %+v", withService, r.Findings)
		}
		if resolved := p.Timeline(report.FindingResolved); len(resolved) > 0 {
			t.Errorf("with the service %t, the timeline has %+v", withService, resolved)
		}
	}
}

func TestThePageSeesAtOnceThatDoctorHasRunAPlugin(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Remove("unwilt.yaml")
	plugin := p.Script("~/plugin", `printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", `+
		`"status": {"token": "%s"}}' `+p.client.Mint(rig.Token{}))
	p.Write(homeKubeconfig, p.cluster.Kubeconfig("dev",
		"exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: "+plugin+"}"))
	service := p.Watch()
	before := service.Settled().Verdict
	p.Unwilt("doctor").OK()
	if after := service.Report().Verdict; before != report.VerdictUnchecked || after != report.VerdictOK {
		t.Errorf("the verdict was %s, and is %s", before, after)
	}
}

func TestServiceKeepsItsFlagsWhoeverStartsItNext(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Write("unwilt.yaml", "gateway: true\n")
	live := writeLiveKubeconfig(p.Sandbox)
	p.Up("--observe")
	for name, start := range map[string]func(){
		"a client": func() { p.Unwilt("credential", "--gateway").OK() },
		"up":       func() { p.Unwilt("up").OK().Says("only observes") },
		"restart":  func() { p.Unwilt("restart").OK() },
	} {
		p.kill("supervise") // as when the container restarts
		p.kill("watch")
		if start(); !p.Report("status").Observing {
			t.Errorf("started by %s, it repairs", name)
		}
	}
	p.Unwilt("down").OK()
	p.With("UNWILT_RENEWING=1").Up()
	if p.Report("status").Observing {
		t.Error("down and up did not change its flags")
	}

	// It is no part of the renewal that started it, so it renews for a client.
	p.Write("unwilt.yaml", "gateway: true\nrenew: [{user: dev, command: "+rig.JSON(p.client.TokenCommand())+"}]\n")
	p.Unwilt("pause").OK()
	p.setToken(rig.Expired)
	writeLiveKubeconfig(p.Sandbox)
	kubectlWhoAmI(p.Sandbox, live).OK().Says(rig.DefaultSubject)
}

func TestServiceIsNotStoppedByARestartThatCouldNotStartIt(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Env["UNWILT_STATE_DIR"] = p.Path("~/state")
	p.Up()
	pid := p.onlyPID("watch")
	// The address is only recorded, and nothing ever listens on it.
	p.Edit("~/state/service.json", `"listen":"127.0.0.1:0"`, `"listen":"0.0.0.0:0"`)
	p.Unwilt("restart").Exits(2).Says("nothing was stopped", "UNWILT_TOKEN")
	if p.onlyPID("watch") != pid {
		t.Error("the service was stopped")
	}
}

func TestServiceIsFoundFromAFolderBelowAProjectWithNoGarden(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Write("infra/main.tf", "")
	service := p.Up()
	var listed struct {
		Services []struct{ Project, Verdict, Dashboard string }
	}
	service.Settled()
	if err := json.Unmarshal([]byte(p.In("~").Unwilt("list", "--json").OK().Stdout), &listed); err != nil {
		t.Fatal(err)
	}
	if all := listed.Services; len(all) != 1 || all[0].Project != p.Project || all[0].Verdict != "ok" || all[0].Dashboard != service.URL {
		t.Errorf("the list is %+v", all)
	}
	p.Unwilt("list").OK().Says(p.Project, service.URL, "ok")
	p.In("infra").Unwilt("down").OK().Says("has stopped")
	p.wantNoProcess()
	p.Unwilt("list").OK().Says("No service is running")
}

func TestServiceKeepsTheGatewayThroughATypoAtARestart(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	turnGatewayOn(t, p.Sandbox)
	p.Write("unwilt.yaml", p.Read("unwilt.yaml")+"gatway: [\n")
	p.Unwilt("restart").OK()
	p.seeRenewal()
	kubectlWhoAmI(p.Sandbox, liveKubeconfig).OK().Says(rig.DefaultSubject)
	if found := rig.Findings(p.Report("status"), report.ProjectUnreadable); len(found) != 1 {
		t.Errorf("the typo is reported as %+v", found)
	}
}

// No service could start while the command is the owner, so that command serves the gateway itself.
func TestARenewalsOwnProgramUsesTheGatewayWhileNoServiceRuns(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{Age: 50 * time.Minute})
	mint := p.Script("~/mint", "kubectl --kubeconfig "+liveKubeconfig+" auth whoami >~/seen && exec "+shellLine(p.client.TokenCommand()))
	p.Write("unwilt.yaml", "gateway: true\nrenew: [{user: dev, command: ["+mint+"]}]\n")
	writeLiveKubeconfig(p.Sandbox)
	p.Unwilt("fix").OK().Says("Renewed")
	if !strings.Contains(p.Read("~/seen"), rig.DefaultSubject) {
		t.Errorf("the program saw %q", p.Read("~/seen"))
	}
	p.wantNoProcess()
}
