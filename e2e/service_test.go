package e2e

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// commandProject needs no Terraform: its kubeconfig's token is renewed by a command.
type commandProject struct {
	*rig.Sandbox
	t       *testing.T
	client  *rig.Client
	cluster *rig.Cluster
}

func newCommandProject(t *testing.T, token rig.Token) commandProject {
	t.Helper()
	p := commandProject{Sandbox: rig.New(t), t: t, client: rig.NewClient(t), cluster: rig.SharedCluster(t)}
	p.setToken(token)
	p.renewWith(p.client.TokenCommand()...)
	return p
}

func (p commandProject) renewWith(command ...string) {
	p.Write("unwilt.yaml", "renew:\n  - user: dev\n    command: "+rig.JSON(command)+"\n")
}

func (p commandProject) setToken(spec rig.Token) string {
	token := p.client.Mint(spec)
	p.Write("~/.kube/config", p.cluster.Kubeconfig("dev", "token: "+token))
	return token
}

// seeRenewal puts an expired token in the kubeconfig, and waits for one that the cluster accepts.
func (p commandProject) seeRenewal() {
	p.t.Helper()
	p.waitForRenewalOf(p.setToken(rig.Expired))
}

func (p commandProject) waitForRenewalOf(old string) {
	p.t.Helper()
	rig.Eventually(p.t, "a renewal", func() bool { return p.TokenIn("~/.kube/config", "dev") != old })
	if user := p.cluster.WhoIs(p.t, p.TokenIn("~/.kube/config", "dev")); user != rig.DefaultSubject {
		p.t.Fatalf("the cluster takes the new token for %q", user)
	}
}

// pids returns the processes that run an unwilt command.
func (p commandProject) pids(command string) (pids []int) {
	for pid, line := range p.Processes() {
		if strings.Contains(line, "/unwilt "+command) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (p commandProject) onlyPID(command string) int {
	p.t.Helper()
	pids := p.pids(command)
	if len(pids) != 1 {
		p.t.Fatalf("want one `unwilt %s` among %v", command, p.Processes())
	}
	return pids[0]
}

func (p commandProject) kill(command string) int {
	p.t.Helper()
	pid := p.onlyPID(command)
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		p.t.Fatal(err)
	}
	rig.Eventually(p.t, "the end of "+command, func() bool { return p.Processes()[pid] == "" })
	return pid
}

func (p commandProject) wantNoProcess() {
	p.t.Helper()
	if left := p.Processes(); len(left) > 0 {
		p.t.Errorf("left running: %v", left)
	}
}

func TestServiceStartsOnceHoweverOftenUpIsRun(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.DownAtCleanup()
	var racing []*rig.Process
	for range 4 {
		racing = append(racing, p.Start("unwilt", "up", "--listen", "127.0.0.1:0"))
	}
	for _, up := range racing {
		up.Wait().OK()
	}
	pid := p.onlyPID("watch")
	if code, body := p.Up().Get("/healthz"); code != http.StatusOK {
		t.Errorf("/healthz: %d %s", code, body)
	}
	if p.onlyPID("watch") != pid || len(p.Processes()) != 2 {
		t.Errorf("want service %d and its supervisor, got %v", pid, p.Processes())
	}
	p.Unwilt("watch", "--listen", "127.0.0.1:0").Exits(2).Says("already running")
	p.seeRenewal()

	p.Unwilt("down").OK()
	p.wantNoProcess()
	if dashboard := p.Report("status").Dashboard; dashboard != "" {
		t.Errorf("status still names %s", dashboard)
	}
	p.Unwilt("down").OK()
}

func TestServiceComesBackAfterAKillWithItsTimeline(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	p.Up()
	p.WaitForEvents(report.CredentialRenewed, 1)
	before := p.Timeline()

	killed := p.kill("watch")
	p.seeRenewal()
	p.WaitForEvents(report.CredentialRenewed, 2)
	if p.onlyPID("watch") == killed {
		t.Error("the service was not killed")
	}
	if after := p.Timeline(); len(after) <= len(before) || !reflect.DeepEqual(after[:len(before)], before) {
		t.Errorf("the timeline was\n%+v\nand is\n%+v", before, after)
	}
	p.Unwilt("logs").OK().Says("crashed")
}

func TestServiceRecoversFromAContainerRestart(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Up()
	p.kill("supervise")
	p.kill("watch") // every file is left behind, and every socket
	rig.Eventually(t, "status to see that the service is gone", func() bool { return p.Report("status").Dashboard == "" })
	p.Unwilt("down").OK()
	p.Up()
	p.seeRenewal()
	p.Unwilt("down").OK()
}

func TestServiceWorksOnWithoutItsSupervisor(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Up()
	p.kill("supervise")
	p.seeRenewal()
	p.WaitForEvents(report.CredentialRenewed, 1)
	p.Up()
	p.onlyPID("watch")
	p.kill("supervise")
	p.Unwilt("down").OK()
	p.wantNoProcess()
}

func TestServiceThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.DownAtCleanup()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	p.Unwilt("up", "--listen", taken.Addr().String()).Exits(2).Says(taken.Addr().String(), "in use")
	p.wantNoProcess()
}

func TestServiceEndsItsChildrenWhenStopped(t *testing.T) {
	t.Parallel()
	t.Run("a renewal command and its child, on down", func(t *testing.T) {
		t.Parallel()
		p := newCommandProject(t, rig.Token{})
		p.renewWith(p.Script("renew.sh", "sleep 600 &\ntouch started\nwait"))
		p.Up()
		p.setToken(rig.Expired)
		rig.Eventually(t, "the command", func() bool { return p.Exists("started") })
		p.Unwilt("down").OK()
		rig.Eventually(t, "every process to end", func() bool { return len(p.Processes()) == 0 })
	})
	t.Run("Terraform and its provider, on SIGTERM", func(t *testing.T) {
		t.Parallel()
		s := rig.New(t)
		stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Token: rig.Expired})
		state, kubeconfig := stack.State(), s.Read(stack.Kubeconfig)
		stack.Client.Hold()
		watch := s.Start("unwilt", "watch", "--listen", "127.0.0.1:0")
		rig.Eventually(t, "the plan to ask for a token", func() bool { return stack.Client.Counts().Mints > 1 })
		watch.Stop().OK()
		rig.Eventually(t, "every process to end", func() bool { return len(s.Processes()) == 0 })
		if stack.State() != state || s.Read(stack.Kubeconfig) != kubeconfig {
			t.Error("the interrupted renewal changed a file")
		}
		for _, call := range s.TerraformCalls() {
			for _, arg := range call.Args {
				if plan, ok := strings.CutPrefix(arg, "-out="); ok && s.Exists(plan) {
					t.Errorf("%s is left", plan)
				}
			}
		}
	})
}

func TestServiceFollowsItsConfigFile(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	expired := p.TokenIn("~/.kube/config", "dev")
	p.Remove("unwilt.yaml")
	service := p.Up()
	service.WaitForFinding(report.CredentialExpired)
	pid := p.onlyPID("watch")

	p.renewWith(p.client.TokenCommand()...)
	p.waitForRenewalOf(expired)

	p.Write("unwilt.yaml", "# a typo\nrenw: []\n")
	if finding := service.WaitForFinding(report.ProjectUnreadable); finding.Where != "unwilt.yaml:2" {
		t.Errorf("the finding does not name the line: %+v", finding)
	}
	p.seeRenewal()

	p.renewWith(p.client.TokenCommand()...)
	rig.Eventually(t, "a healthy report", func() bool { return len(service.Report().Findings) == 0 })
	if p.onlyPID("watch") != pid {
		t.Error("the service was restarted")
	}
}

func TestServiceKeepsAStructuredLog(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Unwilt("logs").OK()
	p.Up()
	follow := p.Start("unwilt", "logs", "--follow")
	p.seeRenewal()
	follow.WaitFor("enewed")
	follow.Signal(os.Interrupt)
	follow.Wait().OK()
	p.Unwilt("down").OK()

	printed := p.Unwilt("logs").OK().Says("enewed").Output()
	var log string
	for path, content := range p.Files(p.StateHome) {
		if filepath.Base(path) == "unwilt.log" {
			log = content
		}
	}
	if !strings.Contains(log, string(report.CredentialRenewed)) {
		t.Errorf("the renewal is not in the log:\n%s", log)
	}
	for line := range strings.Lines(log) {
		var record struct{ Time, Level, Msg string }
		if json.Unmarshal([]byte(line), &record) != nil || record.Time == "" || record.Level == "" || record.Msg == "" {
			t.Errorf("not a log record: %s", line)
		}
	}
	for _, secret := range p.client.Secrets() {
		if strings.Contains(log+printed, secret) {
			t.Error("the log holds a secret")
		}
	}
}
