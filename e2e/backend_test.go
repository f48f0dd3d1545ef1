package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

func TestBackendStateIsGoodForRenewalAndCorrection(t *testing.T) {
	t.Parallel()
	overHTTP := func(t *testing.T) string { return newStateServer(t).block() }
	for name, row := range map[string]struct {
		tool     rig.Tool
		settings func(*testing.T) string
	}{
		"in the http backend":       {rig.Terraform, overHTTP},
		"in the kubernetes backend": {rig.Terraform, kubernetesBackend},
		"encrypted by OpenTofu":     {rig.Tofu, func(*testing.T) string { return encryptedState }},
		"encrypted and remote":      {rig.Tofu, func(t *testing.T) string { return encryptedState + overHTTP(t) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			s.Write("infra/backend.tf", row.settings(t))
			stack := s.GKEAuth(rig.Stack{Tool: row.tool, Dir: "infra", Token: rig.Expired})
			cachePulled(t, s, stack.Root)
			expired, state := stack.CurrentToken(), stack.Run("state", "pull").OK().Stdout

			findingThatSays(t, s.Report("status"), report.CredentialExpired, stack.Kubeconfig)
			s.Unwilt("fix").OK()
			if user := stack.Cluster.WhoIs(t, stack.CurrentToken()); user != rig.DefaultSubject {
				t.Errorf("the cluster takes the renewed token for %q", user)
			}
			if stack.Run("state", "pull").OK().Stdout != state || !s.Exists(rig.TerraformCache) {
				t.Error("the renewal changed the state, or evicted a cache that agrees with it")
			}
			wantNowhereOnDisk(t, s, expired)

			s.Edit("infra/main.tf", "demo/apps", "demo/images")
			stack.Apply()
			findingThatSays(t, s.Report("status"), report.GardenCacheStale, "gcp_repository_url")
			if result := s.Unwilt("fix"); result.Code != 0 || !strings.Contains(s.Read(rig.TerraformCache), "demo/images") {
				t.Errorf("the edit has been applied, so the cache must be corrected:\n%s", result)
			}

			cachePulled(t, s, stack.Root)
			wantPlaces(t, s.Report("fix"))
			stack.SetVar("generation", 2)
			findingThatSays(t, s.Report("fix"), report.GardenApplyWaiting, "terraform_data.cluster")
			if !s.Exists(rig.TerraformCache) {
				t.Error("the eviction would have Garden replace the cluster")
			}
			for _, call := range s.TerraformCalls() {
				if call.Tool != row.tool {
					t.Errorf("the other tool ran: %+v", call)
				}
			}
		})
	}
}

func TestBackendThatIsDownIsReportedAndEvictsNothing(t *testing.T) {
	t.Parallel()
	t.Run("in one pass", func(t *testing.T) {
		t.Parallel()
		s, server := remoteRegistry(t)
		server.setRegistry("two")
		server.setDown(true)
		got := s.Unwilt("fix", "--json").Exits(1).Report()
		wantPlaces(t, got, "state.unreadable infra")
		findingThatSays(t, got, report.StateUnreadable, "http backend", "terraform -chdir=infra")
		if !s.Exists(rig.TerraformCache) {
			t.Fatal("the cache was evicted")
		}
		server.setDown(false)
		s.Unwilt("fix").OK()
		awaitEviction(t, s)
	})
	t.Run("when the last pull is older than Garden's cache", func(t *testing.T) {
		t.Parallel()
		s, server := remoteRegistry(t)
		s.Write("unwilt.yaml", "pullInterval: 1s\n")
		service := s.Watch()
		awaitAgreement(t, service, "one")
		server.setDown(true)
		server.setRegistry("two")
		cacheRegistry(s, "two")
		service.WaitForFinding(report.StateUnreadable)
		server.setDown(false)
		awaitAgreement(t, service, "two")
		if evictions := s.Timeline(report.GardenEvicted); len(evictions) > 0 {
			t.Errorf("got %+v", evictions)
		}
	})
}

func TestBackendIsPulledAgain(t *testing.T) {
	t.Parallel()
	t.Run("at the interval, with no lock and nothing left on disk", func(t *testing.T) {
		t.Parallel()
		s, server := remoteRegistry(t)
		before := server.counts()
		s.Write("unwilt.yaml", "pullInterval: 1s\n")
		service := s.Watch()
		awaitAgreement(t, service, "one")
		server.setRegistry("two")
		awaitEviction(t, s)
		s.WaitForEvents(report.GardenEvicted, 1)
		wantNowhereOnDisk(t, s, stateOnlyPassword)
		service.Stop().OK()
		wantNowhereOnDisk(t, s, stateOnlyPassword)
		after := server.counts()
		if after[http.MethodGet] = before[http.MethodGet]; !maps.Equal(before, after) {
			t.Errorf("the backend got more than reads: %v, then %v", before, after)
		}
	})
	t.Run("when Garden rewrites its cache", func(t *testing.T) {
		t.Parallel()
		s, server := remoteRegistry(t)
		s.Write("unwilt.yaml", "pullInterval: 1h\n")
		service := s.Watch()
		awaitAgreement(t, service, "one")
		server.setRegistry("two")
		cacheRegistry(s, "two")
		awaitAgreement(t, service, "two")
		if evictions := s.Timeline(report.GardenEvicted); len(evictions) > 0 {
			t.Errorf("the cache was judged by an older state: %+v", evictions)
		}
		server.setRegistry("three")
		cacheRegistry(s, "two")
		awaitEviction(t, s)
	})
	t.Run("on a signed hook", func(t *testing.T) {
		t.Parallel()
		s, server := remoteRegistry(t)
		newSecret := func() string { return "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text())) }
		s.Env["HOOK_SECRET"] = newSecret()
		s.Write("unwilt.yaml", "pullInterval: 1h\nhooks: {secretEnv: HOOK_SECRET}\n")
		service := s.Watch()
		post := func(secret string) int {
			signer, err := standardwebhooks.NewWebhook(secret)
			if err != nil {
				t.Fatal(err)
			}
			id, now := rand.Text(), time.Now()
			signature, err := signer.Sign(id, now, []byte("{}"))
			if err != nil {
				t.Fatal(err)
			}
			code, _ := service.Request(http.MethodPost, "/hooks/refresh", "{}", http.Header{
				"Webhook-Id": {id}, "Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)}, "Webhook-Signature": {signature},
			})
			return code
		}
		awaitAgreement(t, service, "one")
		server.setRegistry("two")
		pulls := len(s.TerraformCalls())
		if wrong, right := post(newSecret()), post(s.Env["HOOK_SECRET"]); wrong != http.StatusUnauthorized || right != http.StatusAccepted {
			t.Fatalf("got %d for a wrong signature and %d for a right one", wrong, right)
		}
		awaitEviction(t, s)
		if calls := s.TerraformCalls()[pulls:]; len(calls) != 1 {
			t.Errorf("want one pull, got %+v", calls)
		}
	})
}

func TestBackendOfARootThatFeedsNothingIsNeverAsked(t *testing.T) {
	t.Parallel()
	s, server := remoteRegistry(t)
	billing := newStateServer(t)
	billing.setRegistry("unrelated")
	s.Write("billing/main.tf", billing.block())
	s.Init(rig.Terraform, "billing")
	before := billing.counts()
	s.Write("~/.kube/config", rig.SharedCluster(t).Kubeconfig("dev", "token: "+rig.NewClient(t).Mint(rig.Token{})))
	s.Write("unwilt.yaml", "pullInterval: 1s\n")

	for _, command := range []string{"status", "fix", "doctor"} {
		if got := s.Report(command); len(got.Roots) != 2 || len(got.Findings) > 0 {
			t.Errorf("%s: want two roots and no finding, got %+v", command, got)
		}
	}
	awaitAgreement(t, s.Watch(), "one")
	server.setRegistry("two")
	awaitEviction(t, s)
	if after := billing.counts(); !maps.Equal(before, after) {
		t.Errorf("its backend had %v requests, and then %v", before, after)
	}
}

func TestBackendIsReadPastAnEmptyLocalState(t *testing.T) {
	t.Parallel()
	s, server := remoteRegistry(t)
	s.Write("infra/terraform.tfstate", "") // as `init -migrate-state` leaves them
	s.Write("infra/terraform.tfstate.backup", registryState("from before the move"))
	wantPlaces(t, s.Report("fix"))
	if !s.Exists(rig.TerraformCache) {
		t.Fatal("a cache that agrees with the remote state was evicted")
	}
	server.setRegistry("two")
	s.Unwilt("fix").OK()
	awaitEviction(t, s)
}

func TestBackendNeverGetsAWorkspaceFromUnwilt(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]func(*testing.T) string{
		"kubernetes": kubernetesBackend,
		"local":      func(*testing.T) string { return "" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			s.Write("project.garden.yml", registryProject+"    workspace: staging\n")
			s.Write("infra/main.tf", settings(t)+"output \"registry\" { value = terraform.workspace }\n")
			root := s.Init(rig.Terraform, "infra")
			root.Run("workspace", "new", "staging").OK()
			root.Apply()
			root.Run("workspace", "select", "default").OK()
			workspaces := root.Run("workspace", "list").OK().Stdout

			cacheRegistry(s, "staging")
			if wantPlaces(t, s.With("TF_WORKSPACE=ghost").Report("fix")); !s.Exists(rig.TerraformCache) {
				t.Error("the cache was not compared with the workspace that Garden names")
			}
			s.Edit("project.garden.yml", "staging", "ghost")
			s.Report("fix")
			findingThatSays(t, s.Report("doctor", "--plan"), report.TerraformPlanFailed, "workspace", "does not exist")
			s.Write("project.garden.yml", registryProject)
			cacheRegistry(s, "staging")
			s.With("TF_WORKSPACE=ghost").Report("doctor", "--plan")
			if now := root.Run("workspace", "list").OK().Stdout; now != workspaces {
				t.Errorf("the workspaces were\n%s\nand are\n%s", workspaces, now)
			}
		})
	}
}

func TestBackendTokenOfAColleagueIsNeverUsed(t *testing.T) {
	t.Parallel()
	for name, prefix := range map[string]string{"a JWT": "", "a token that does not show whose it is": "ya29."} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			s.Write("backend.tf", newStateServer(t).block())
			stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Token: rig.Token{Opaque: prefix, Age: 10 * time.Minute}})
			s.Unwilt("fix").OK()
			own, ownFile := stack.CurrentToken(), s.Read(stack.Kubeconfig)

			// A colleague's apply changes the shared state, and not the file on this machine.
			stack.Client.Issue(rig.Token{Opaque: prefix, Subject: "colleague"})
			stack.Apply()
			theirs := stack.CurrentToken()
			s.Write(stack.Kubeconfig, ownFile)
			stack.Client.Issue(rig.Token{Opaque: prefix})
			wantOwn := func(when string) {
				t.Helper()
				s.Unwilt("fix").OK()
				if user := stack.Cluster.WhoIs(t, stack.CurrentToken()); user != rig.DefaultSubject {
					t.Errorf("%s, the cluster takes us for %q", when, user)
				}
				wantNowhereOnDisk(t, s, theirs)
			}

			if wantOwn("while our token works"); stack.CurrentToken() != own {
				t.Error("a working token was replaced")
			}
			s.Edit(stack.Kubeconfig, stack.CurrentToken(), stack.Client.Mint(rig.Expired))
			wantOwn("after our token has expired")
			s.Remove(stack.Kubeconfig)
			wantOwn("after the file was lost")
			if restored := s.Timeline(report.KubeconfigRestored); len(restored) != 1 || strings.Replace(s.Read(stack.Kubeconfig), stack.CurrentToken(), own, 1) != ownFile {
				t.Errorf("want the rendered file with only another token, and one event; got %+v", restored)
			}
		})
	}
}
