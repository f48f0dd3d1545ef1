package e2e

import (
	"encoding/binary"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// twoJobs is a project with two kinds of work that have nothing to do with each other: Garden's cache of a
// local state, and a token that a command renews. All that it needs is inside the sandbox.
type twoJobs struct {
	*rig.Sandbox
	t       *testing.T
	client  *rig.Client
	cluster *rig.Cluster
}

const twoJobsKubeconfig = "~/.kube/config"

func newTwoJobs(t *testing.T) twoJobs {
	t.Helper()
	p := twoJobs{rig.New(t), t, rig.NewClient(t), rig.SharedCluster(t)}
	p.Env["UNWILT_STATE_DIR"] = filepath.Join(p.StateHome, "own")
	p.Write("project.garden.yml", registryProject)
	p.Write("infra/main.tf", "output \"registry\" { value = \"new\" }\n")
	p.Write("infra/terraform.tfstate", registryState("new"))
	p.Write("unwilt.yaml", "renew:\n  - {user: dev, command: [cat, "+p.Write("~/next-token", p.client.Mint(rig.Token{}))+"]}\n")
	p.Write(twoJobsKubeconfig, p.cluster.Kubeconfig("dev", "token: "+p.client.Mint(rig.Token{})))
	return p
}

func (p twoJobs) stateFile(name string) string { return filepath.Join(p.Env["UNWILT_STATE_DIR"], name) }

// makeBothDue leaves a stale cache and an expired token.
func (p twoJobs) makeBothDue() {
	cacheRegistry(p.Sandbox, "old")
	p.Write(twoJobsKubeconfig, p.cluster.Kubeconfig("dev", "token: "+p.client.Mint(rig.Expired)))
}

func (p twoJobs) renewed() bool { return p.TokenIn(twoJobsKubeconfig, "dev") == p.Read("~/next-token") }
func (p twoJobs) evicted() bool { return !p.Exists(rig.TerraformCache) }

func (p twoJobs) wantDone(renewed, evicted bool) {
	p.t.Helper()
	if p.renewed() != renewed || p.evicted() != evicted {
		p.t.Errorf("renewed: %t, want %t; evicted: %t, want %t", p.renewed(), renewed, p.evicted(), evicted)
	}
}

func TestFaultOfAReadOnlyFolderIsNamedWhileOtherWorkGoesOn(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		folder           string
		code             report.Code
		cause            string
		renewed, evicted bool
	}{
		"the kubeconfig's":           {"~/.kube", report.KubeconfigReadOnly, "read-only for you", false, true},
		"Garden's cache":             {filepath.Dir(rig.TerraformCache), report.GardenCacheStale, "permission denied", true, false},
		"unwilt's own":               {"../state/own", report.ServiceStorage, "permission denied", true, true},
		"the one above unwilt's own": {"../state", report.ServiceStorage, "permission denied", true, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newTwoJobs(t)
			p.makeBothDue()
			folder, binary := p.Path(row.folder), filepath.Join(p.Root, "unwilt")
			p.Run("mkdir", "-p", folder).OK()
			p.Run("cp", rig.Binary(t), binary).OK() // where an ordinary user can reach it
			user := giveToOrdinaryUser(t, p.Root)
			fix := func(mode os.FileMode) report.Report {
				if err := os.Chmod(folder, mode); err != nil {
					t.Fatal(err)
				}
				cmd := p.Command(binary, "fix", "--json")
				cmd.SysProcAttr.Credential = user
				return rig.Launch(t, cmd).Wait().Report()
			}
			t.Cleanup(func() { _ = os.Chmod(folder, 0o700) })

			findingThatSays(t, fix(0o500), row.code, row.cause)
			p.wantDone(row.renewed, row.evicted)
			wantPlaces(t, fix(0o700))
			p.wantDone(true, true)
		})
	}
}

func TestFaultOfACorruptStoreSetsItAside(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(string) string{
		"overwritten with text": func(string) string { return strings.Repeat("not a database\n", 1000) },
		"cut off":               func(store string) string { return store[:len(store)/3] },
		"garbled after its first page": func(store string) string {
			return store[:4096] + strings.Repeat("\xa5", len(store)-4096)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newTwoJobs(t)
			p.makeBothDue()
			p.Unwilt("fix").OK()
			damaged := damage(p.Read(p.stateFile("timeline.db")))
			p.Write(p.stateFile("timeline.db"), damaged)
			p.Write(p.stateFile("memory.json"), `{"sightings": {"`)

			p.makeBothDue()
			got := p.Unwilt("fix", "--json").OK().Report()
			p.wantDone(true, true)
			aside, _ := filepath.Glob(p.stateFile("timeline.db.corrupt-*[0-9]"))
			if len(aside) != 1 || p.Read(aside[0]) != damaged {
				t.Fatalf("the damaged file is not kept as it was: %v", aside)
			}
			findingThatSays(t, got, report.ServiceStorage, "corrupt", filepath.Base(aside[0]))
			if events := p.Timeline(report.CredentialRenewed, report.GardenEvicted); len(events) != 2 {
				t.Errorf("want the two repairs in the new store, got %+v", events)
			}
			wantPlaces(t, p.Report("fix"))
		})
	}
}

func TestFaultOfAStoreFromANewerVersionLeavesItAlone(t *testing.T) {
	t.Parallel()
	p := newTwoJobs(t)
	p.makeBothDue()
	p.Unwilt("fix").OK()
	const userVersionOffset = 60 // in SQLite's header
	newer := []byte(p.Read(p.stateFile("timeline.db")))
	binary.BigEndian.PutUint32(newer[userVersionOffset:], 999)
	p.Write(p.stateFile("timeline.db"), string(newer))

	p.Unwilt("timeline").Exits(2).Says("newer unwilt", "upgrade")
	service := p.Watch()
	findingThatSays(t, service.Report(), report.ServiceStorage, "timeline.db", "newer unwilt", "upgrade")
	p.makeBothDue()
	rig.Eventually(t, "both repairs", func() bool { return p.renewed() && p.evicted() })
	if code, page := service.Get("/"); code != http.StatusOK || !strings.Contains(page, "newer unwilt") {
		t.Errorf("the dashboard gives %d without the cause", code)
	}
	if service.Stop().OK(); p.Read(p.stateFile("timeline.db")) != string(newer) {
		t.Error("the newer store was changed")
	}
}

func TestFaultOfAHungTerraformIsStoppedWhileOtherWorkGoesOn(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{Token: rig.Expired})
	expired, mints, release := stack.CurrentToken(), stack.Client.Counts().Mints, stack.Client.Hold()

	s.Write("unwilt.yaml", "commandTimeout: 1h\n")
	service := s.Watch()
	rig.Eventually(t, "the plan to hang", func() bool { return stack.Client.Counts().Mints > mints })
	s.WriteCache("terraform", rig.Outputs{"cluster_name": "old"}, time.Now())
	awaitCorrection(s)
	s.Unwilt("status").Exits(1).Says("expired")
	service.Stop().OK()

	s.Write("unwilt.yaml", "commandTimeout: 2s\n")
	findingThatSays(t, s.Report("fix"), report.CredentialRenewalFailed, "terraform did not finish within 2s", "commandTimeout")
	rig.Eventually(t, "Terraform and its provider to end", func() bool { return len(s.Processes()) == 0 })
	if stack.CurrentToken() != expired || len(planFolders(s)) > 0 {
		t.Error("the kubeconfig changed, or a plan is left")
	}

	release()
	s.Remove("unwilt.yaml")
	s.Unwilt("fix").OK()
	stack.WaitForNewToken(expired)
}

func TestFaultOfAHungPullIsStoppedWhileOtherWorkGoesOn(t *testing.T) {
	t.Parallel()
	p, server := newTwoJobs(t), newStateServer(t)
	p.Remove("infra/terraform.tfstate")
	p.Write("infra/main.tf", server.block())
	p.Init(rig.Terraform, "infra")
	server.mu.Lock() // it takes requests and answers none
	defer server.mu.Unlock()
	settings := p.Read("unwilt.yaml")

	p.makeBothDue()
	p.Write("unwilt.yaml", settings+"commandTimeout: 1h\n")
	service := p.Watch()
	rig.Eventually(t, "the renewal", p.renewed)
	service.Stop().OK()

	p.Write("unwilt.yaml", settings+"commandTimeout: 2s\n")
	findingThatSays(t, p.Report("fix"), report.StateUnreadable, "terraform did not finish within 2s")
	p.wantDone(true, false)
	rig.Eventually(t, "Terraform to end", func() bool { return len(p.Processes()) == 0 })
}

func TestFaultOfAHungGardenIsNamedWhileOtherWorkGoesOn(t *testing.T) {
	t.Parallel()
	p := newTwoJobs(t)
	cacheRegistry(p.Sandbox, "new")
	garden := p.Garden()
	resume := garden.Hang()
	service := p.Watch()
	p.Write("infra/terraform.tfstate", registryState("newer"))
	garden.WaitForReloads(1)

	p.makeBothDue()
	rig.Eventually(t, "both repairs", func() bool { return p.renewed() && p.evicted() })
	failure := p.WaitForEvents(report.GardenReloadFailed, 1)[0]
	if !strings.Contains(failure.Message, "no answer") || strings.Contains(failure.Message, "context deadline") {
		t.Errorf("want the cause in plain words, got: %s", failure.Message)
	}
	service.WaitForFinding(report.GardenProcessStale)

	resume()
	p.WaitForEvents(report.GardenReloaded, 1)
	rig.Eventually(t, "the finding to go", func() bool { return len(rig.Findings(service.Report(), report.GardenProcessStale)) == 0 })
}
