package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// alwaysDue is a token that works, and is past the time for its renewal.
var alwaysDue = rig.Token{Age: 50 * time.Minute}

func TestRaceWithKubectlLosesNoEditAndNoLogin(t *testing.T) {
	t.Parallel()
	const kubeconfig, least = "~/.kube/config", 60
	s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
	rig.Need(t, rig.Kubectl)
	s.Write(kubeconfig, cluster.Kubeconfig("dev", client.OIDCUser(client.Mint(rig.Expired), client.RefreshToken())))
	client.Issue(alwaysDue)

	// kubectl does not wait for the lock: it fails, and says so. Only an edit that it confirmed counts.
	editor := s.Start("/bin/sh", "-c", `i=0; until [ -e stop ]; do i=$((i+1)); kubectl config set-context "c$i" --cluster=dev --user=dev --namespace="n$i"; done; true`)
	for deadline := time.Now().Add(3 * rig.Patience); client.Counts().Spends < least || strings.Count(editor.Stdout(), "created") < least; {
		if result := s.Unwilt("fix"); time.Now().After(deadline) {
			t.Fatalf("too few renewals (%+v) or edits:\n%s", client.Counts(), result)
		}
	}
	s.Write("stop", "")
	edits := editor.Wait().OK()
	client.Issue(rig.Token{})
	wantPlaces(t, s.Report("fix"))

	contexts := strings.Fields(s.Kubectl("config", "get-contexts", "-o", "name").OK().Stdout)
	for line := range strings.Lines(edits.Stdout) {
		if name := strings.Split(line, `"`)[1]; !slices.Contains(contexts, name) {
			t.Errorf("kubectl's context %s is lost", name)
		}
	}
	for line := range strings.Lines(edits.Stderr) {
		if !strings.Contains(line, "config.lock: file exists") {
			t.Errorf("kubectl failed with: %s", line)
		}
	}
	s.Kubectl("auth", "whoami").OK().Says(rig.DefaultSubject)
	refresh := s.Kubectl("config", "view", "--raw", "-o", "jsonpath={.users[0].user.auth-provider.config.refresh-token}").OK().Stdout
	counts := client.Counts()
	if counts.Reuses > 0 || !client.Unspent(refresh) {
		t.Errorf("a refresh token was sent twice, or a spent one is in the file: %+v", counts)
	}
	t.Logf("%d renewals raced %d edits; kubectl met the lock %d times", counts.Spends, len(contexts)-1, strings.Count(edits.Stderr, "\n"))
}

// kubectl reads before it locks. That window is too short to meet at will, so here it edits a copy from before
// the renewal, which the test then writes in place as kubectl would.
func TestRaceThatKubectlWinsIsMadeGood(t *testing.T) {
	t.Parallel()
	const kubeconfig = "~/.kube/config"
	s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
	expired, spent := client.Mint(rig.Expired), client.RefreshToken()
	s.Write(kubeconfig, cluster.Kubeconfig("dev", client.OIDCUser(expired, spent)))
	s.Kubectl("--kubeconfig", s.Write("copy", s.Read(kubeconfig)), "config", "set-context", "dev", "--namespace=default").OK()
	s.Watch()
	s.WaitForEvents(report.CredentialRenewed, 1)

	s.Write(kubeconfig, s.Read("copy"))
	rig.Eventually(t, "the renewal to be made good", func() bool { return s.TokenIn(kubeconfig, "dev") != expired })
	now := s.Read(kubeconfig)
	if cluster.WhoIs(t, s.TokenIn(kubeconfig, "dev")) != rig.DefaultSubject || strings.Contains(now, spent) || !strings.Contains(now, "namespace: default") {
		t.Errorf("want new tokens and kubectl's edit in:\n%s", now)
	}
	if counts := client.Counts(); counts.Reuses > 0 {
		t.Errorf("the spent refresh token was sent again: %+v", counts)
	}
}

// gatedStack is the gke-auth stack with an apply that lasts for as long as the test wants.
type gatedStack struct {
	*rig.GKEAuth
	t *testing.T
	s *rig.Sandbox
}

func newGatedStack(t *testing.T, remote bool, token rig.Token) gatedStack {
	t.Helper()
	s := rig.New(t)
	if remote {
		s.Write("infra/backend.tf", newStateServer(t).block())
	}
	s.Write("infra/gate.tf", fmt.Sprintf(`resource "terraform_data" "gate" {
  provisioner "local-exec" { command = "cd %s; while [ -e closed ]; do touch waiting; sleep 0.1; done" }
}
`, s.Temp))
	return gatedStack{s.GKEAuth(rig.Stack{Dir: "infra", Token: token}), t, s}
}

// beginApply returns once Terraform is in the middle of an apply, which leaves the kubeconfig alone.
func (g gatedStack) beginApply() (finish func()) {
	g.t.Helper()
	closed := g.s.Write(g.s.Temp+"/closed", "")
	apply := g.s.Start(rig.Need(g.t, rig.Terraform), "-chdir=infra", "apply", "-auto-approve", "-target=terraform_data.gate", "-replace=terraform_data.gate")
	rig.Eventually(g.t, "the apply to reach its provisioner", func() bool { return g.s.Exists(g.s.Temp + "/waiting") })
	return func() {
		g.s.Remove(closed)
		apply.Wait().OK()
	}
}

func TestRaceWithAnApplyWritesNothingUntilItEnds(t *testing.T) {
	t.Parallel()
	for name, remote := range map[string]bool{"local state": false, "a remote backend": true} {
		t.Run(name+", with repairs that fall due during it", func(t *testing.T) {
			t.Parallel()
			stack := newGatedStack(t, remote, rig.Token{})
			s := stack.s
			addGuard(s)
			cachePulled(t, s, stack.Root)
			garden, service := s.Garden(), s.Watch()
			rig.Eventually(t, "the state to be read", func() bool {
				credentials := service.Report().Credentials
				return len(credentials) == 1 && credentials[0].RenewsWith == report.ByTerraform
			})

			finish := stack.beginApply()
			expired := stack.Client.Mint(rig.Expired)
			s.Edit(stack.Kubeconfig, stack.CurrentToken(), expired)
			s.WriteCache("terraform", rig.Outputs{"cluster_name": "old"}, time.Now())
			for range 3 {
				since := time.Now()
				rig.Eventually(t, "a pass that sees the apply", func() bool {
					r := service.Report()
					return r.CheckedAt.After(since) && r.Roots[0].Busy
				})
			}
			if got := s.Report("fix"); len(got.Repairs) > 0 || !got.Roots[0].Busy {
				t.Errorf("fix did not hold back: %+v", got)
			}
			if stack.CurrentToken() != expired || !s.Exists(rig.TerraformCache) || len(garden.Reloads()) > 0 {
				t.Error("something was repaired during the apply")
			}

			finish()
			if user := stack.Cluster.WhoIs(t, stack.WaitForNewToken(expired)); user != rig.DefaultSubject {
				t.Errorf("the cluster takes the new token for %q", user)
			}
			awaitCorrection(s)
			garden.WaitForReloads(1)
		})
		t.Run(name+", with a renewal already under way", func(t *testing.T) {
			t.Parallel()
			stack := newGatedStack(t, remote, rig.Expired)
			stack.s.Edit("project.garden.yml", "autoApply: true", "autoApply: false") // the only plan is the renewal's
			expired, mints, release := stack.CurrentToken(), stack.Client.Counts().Mints, stack.Client.Hold()
			fix := stack.s.Start("unwilt", "fix")
			rig.Eventually(t, "the plan to ask for a token", func() bool { return stack.Client.Counts().Mints > mints })
			finish := stack.beginApply()
			release()
			if result := fix.Wait(); stack.CurrentToken() != expired {
				t.Errorf("the kubeconfig was written during the apply:\n%s", result)
			}
			finish()
			stack.s.Unwilt("fix").OK()
			if user := stack.Cluster.WhoIs(t, stack.CurrentToken()); user != rig.DefaultSubject {
				t.Errorf("the cluster takes the new token for %q", user)
			}
		})
	}
}
