package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

func TestRunawayWaitForASuspendedFixIsBoundedAndNamesIt(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	old, release := p.TokenIn(homeKubeconfig, "dev"), p.client.Hold()
	suspended := p.Start("unwilt", "fix")
	rig.Eventually(t, "the renewal", func() bool { return p.client.Counts().Mints > 0 })
	suspended.Signal(syscall.SIGSTOP)
	defer suspended.Signal(syscall.SIGCONT)
	release()

	holder := fmt.Sprintf("(pid %d) holds its lock and is suspended", suspended.PID)
	p.DownAtCleanup()
	waiting := []*rig.Process{
		p.Start("unwilt", "credential"), p.Start("unwilt", "fix"), p.Start("unwilt", "up", "--listen", "127.0.0.1:0"),
	}
	for _, command := range waiting {
		command.Wait().Exits(2).Says(holder)
	}

	suspended.Signal(syscall.SIGCONT)
	p.waitForRenewalOf(old)
	if mints := p.client.Counts().Mints; mints != 1 {
		t.Errorf("%d tokens were minted", mints)
	}
}

func TestRunawayContestWithAnotherProgramIsBackedOff(t *testing.T) {
	t.Parallel()
	for name, fromState := range map[string]bool{"renewed by a command": false, "copied from state": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newCommandProject(t, rig.Expired)
			if fromState {
				p.Remove("unwilt.yaml")
				fresh := p.cluster.Kubeconfig("dev", "token: "+p.client.Mint(rig.Token{}))
				p.Write("terraform.tfstate", handState(rig.Outputs{"kubeconfig": fresh}))
			}
			expired, service := p.Read(homeKubeconfig), p.Watch()
			rounds := 0
			rig.Eventually(t, "the contest to be reported", func() bool {
				if p.Read(homeKubeconfig) != expired {
					rounds++
					if err := os.Rename(p.Write("~/.kube/synced", expired), p.Path(homeKubeconfig)); err != nil {
						t.Fatal(err)
					}
				}
				return rounds > 10 || len(rig.Findings(service.Report(), report.KubeconfigContested)) > 0 && rounds > 3
			})
			if rounds > 10 || p.client.Counts().Mints > rounds+1 {
				t.Fatalf("%d rounds and %d tokens, with no finding", rounds, p.client.Counts().Mints)
			}
			// `fix` would count a write that ends after its start as its own try.
			var writes []report.Event
			rig.Eventually(t, "every write to be recorded", func() bool {
				writes = p.Timeline(report.CredentialRenewed, report.CredentialCopied)
				return len(writes) >= rounds
			})
			// The third write is followed by a wait of 2 s, less its jitter.
			if span := writes[0].Time.Sub(writes[len(writes)-1].Time).Abs(); span < 2*time.Second {
				t.Errorf("%d writes took %s", len(writes), span)
			}
			p.Unwilt("fix").OK()
		})
	}
}

// standInPlanner writes a script in place of Terraform, whose plan logs its start and its end, waits for ~/go, and
// gives token. Forty real plans would cost more than the rest of this file.
func standInPlanner(s *rig.Sandbox, token string) {
	plan := fmt.Sprintf(`{"format_version":"1.2","prior_state":{"values":{"root_module":{"resources":[`+
		`{"address":"data.google_client_config.me","mode":"data","type":"google_client_config","name":"me",`+
		`"values":{"access_token":%q}}]}}}}`, token)
	s.Script(s.Bin+"/terraform", `case $1 in
plan) echo + >>~/runs; until [ -e ~/go ]; do sleep 0.1; done; echo - >>~/runs ;;
show) echo '`+plan+`' ;;
esac`)
}

// writeExpiredRoots gives each root a rendered kubeconfig, and returns the token that a renewal gives.
func writeExpiredRoots(t testing.TB, s *rig.Sandbox, roots int) (fresh string) {
	t.Helper()
	client, cluster := rig.NewClient(t), rig.SharedCluster(t)
	fresh = client.Mint(rig.Token{})
	standInPlanner(s, fresh)
	for i := range roots {
		dir, token := fmt.Sprint("infra/", i), client.Mint(rig.Expired)
		kubeconfig := cluster.Kubeconfig("dev", "token: "+token)
		s.Write(dir+"/main.tf", `data "google_client_config" "me" {}`)
		s.Write(dir+"/kubeconfig.yaml", kubeconfig)
		s.Write(dir+"/terraform.tfstate", handState(nil, issuerInState(token), fileInState("kubeconfig.yaml", kubeconfig)))
	}
	return fresh
}

func TestRunawayOfFortyRootsIsHeldToFourPlansAtOnce(t *testing.T) {
	t.Parallel()
	const roots = 40
	s := rig.New(t)
	fresh := writeExpiredRoots(t, s, roots)
	s.Write("~/runs", "")
	s.Watch()
	fix := s.Start("unwilt", "fix") // the limit is for all of a project's processes
	rig.Eventually(t, "four plans", func() bool { return strings.Count(s.Read("~/runs"), "+") >= 4 })
	s.Report("doctor") // time for a fifth to start
	s.Write("~/go", "")
	fix.Wait().OK()

	running, most := 0, 0
	for mark := range strings.FieldsSeq(s.Read("~/runs")) {
		running += map[string]int{"+": 1, "-": -1}[mark]
		most = max(most, running)
	}
	if plans := strings.Count(s.Read("~/runs"), "+"); most != 4 || plans != roots {
		t.Errorf("%d plans were made, up to %d at once", plans, most)
	}
	for i := range roots {
		if s.TokenIn(fmt.Sprintf("infra/%d/kubeconfig.yaml", i), "dev") != fresh {
			t.Errorf("root %d was not renewed", i)
		}
	}
}

func TestRunawayOfTenUsersOfOneSourceTakesOnePlan(t *testing.T) {
	t.Parallel()
	p := newTokenStack(t, rig.New(t), rig.Terraform, mintedToken+`resource "local_file" "kubeconfig" {
  filename = "kubeconfig.yaml"
  content = yamlencode(merge(yamldecode(local.kubeconfig), {
    current-context = "u0"
    users           = [for i in range(10) : { name = "u${i}", user = { token = local.token } }]
    contexts        = [for i in range(10) : { name = "u${i}", context = { cluster = "dev", user = "u${i}" } }]
  }))
}
`)
	p.root.Apply()
	p.client.Issue(rig.Token{})
	before := p.client.Counts().Mints
	p.Unwilt("fix").OK()
	if mints := p.client.Counts().Mints - before; mints != 1 {
		t.Errorf("%d tokens were minted, by %v", mints, p.TerraformCalls())
	}
	for i := range 10 {
		if p.cluster.WhoIs(t, p.TokenIn("kubeconfig.yaml", fmt.Sprint("u", i))) != rig.DefaultSubject {
			t.Errorf("user u%d has no working token", i)
		}
	}
}

// No watch covers a folder two levels down, so only the periodic search can find it.
func TestIdleServiceStillFindsARootDeepInTheTree(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write("teams/shop/README", "")
	service := s.Watch()
	s.Write("teams/shop/infra/terraform.tfstate", registryState("one"))
	rig.Eventually(t, "the root", func() bool { return len(service.Report().Roots) == 1 })
}
