package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

const kubernetesCacheFile = ".garden/cache/provider-statuses/kubernetes.json"

// writeGardenConfig writes a project with the environments dev and prod, and a terraform provider with these settings.
func writeGardenConfig(s *rig.Sandbox, settings ...string) {
	s.Write("project.garden.yml", "apiVersion: garden.io/v2\nkind: Project\nname: demo\nenvironments: [{name: dev}, {name: prod}]\n"+
		"providers:\n  - "+strings.Join(append([]string{"name: terraform"}, settings...), "\n    ")+"\n")
}

// addGuard puts the guard beside autoApply, in a project whose environments share one config.
func addGuard(s *rig.Sandbox) {
	s.Edit("project.garden.yml", "autoApply: true", "autoApply: true\n    "+gardenbridge.GuardByArguments.Setting())
}

// newCachedProject is a Garden project with hand-written state, whose output url is "one" there and in the cache.
func newCachedProject(t *testing.T) *rig.Sandbox {
	t.Helper()
	s := rig.New(t)
	writeGardenConfig(s, "initRoot: .")
	setURLInState(s, "one")
	s.WriteCache("terraform", rig.Outputs{"url": "one"}, time.Now())
	return s
}

func setURLInState(s *rig.Sandbox, url string) {
	s.Write("terraform.tfstate", handState(rig.Outputs{"url": url}))
}

// wantCleanReloads waits for the service to record count reloads, and checks that Garden got just those, each with
// the cache gone.
func wantCleanReloads(t *testing.T, s *rig.Sandbox, service *rig.Service, garden *rig.Garden, count int) {
	t.Helper()
	wantTrouble(t, wantReloads(t, s, service, garden, slices.Repeat([]bool{false}, count)...))
}

// wantReloads checks that Garden got just these reloads, each with a cache file or without, and returns a later report.
func wantReloads(t *testing.T, s *rig.Sandbox, service *rig.Service, garden *rig.Garden, withCache ...bool) report.Report {
	t.Helper()
	s.WaitForEvents(report.GardenReloaded, len(withCache))
	r, reloads := service.Settled(), garden.Reloads()
	if !slices.EqualFunc(reloads, withCache, func(r rig.Reload, want bool) bool { return r.CacheExisted == want }) {
		t.Fatalf("want reloads with a cache %v, got %+v\n%s", withCache, reloads, rig.JSON(s.Timeline()))
	}
	return r
}

func TestGardenIsRefreshedWhenAnApplyChangesAnOutput(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"with file events": nil, "with polling": {"--poll"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
				s := rig.New(t)
				writeGardenConfig(s, "initRoot: infra", "autoApply: true")
				addGuard(s)
				s.Write("infra/main.tf", "variable \"url\" { default = \"one\" }\nresource \"terraform_data\" \"a\" { input = var.url }\noutput \"url\" { value = terraform_data.a.output }\n")
				root := s.Init(tool, "infra")
				root.Apply()
				cache := root.Cache()
				s.WriteCache("kubernetes", rig.Outputs{}, time.Now())
				s.WriteCache("container", rig.Outputs{"url": "one"}, time.Now())
				garden, service, before := s.Garden(), s.Watch(flags...), s.Files(".garden")

				root.Apply("-var=url=two")
				service.WaitForFinding(report.TerraformCheckoutBehind)
				wantTrouble(t, wantReloads(t, s, service, garden, true), report.TerraformCheckoutBehind)
				wantFilesKept(t, before, s.Files(".garden"), cache)
				changes := s.Timeline(report.OutputChanged)
				if len(changes) != 1 || changes[0].Before != "one" || changes[0].After != "two" {
					t.Errorf("the change is recorded as %+v", changes)
				}

				// An apply that changes no output leaves the cache alone.
				corrected := s.Read(cache)
				root.Apply("-var=url=two", "-replace=terraform_data.a")
				s.WaitForEvents(report.PlanChecked, 2)
				wantReloads(t, s, service, garden, true)
				if s.Read(cache) != corrected {
					t.Error("the cache was written again")
				}
			})
		})
	}
}

func TestGardenReloadGoesToEachGardenOfThisProjectAndNoOtherProcess(t *testing.T) {
	t.Parallel()
	s := newCachedProject(t)
	const otherProject = "kind: Project\nname: other\nenvironments: [{name: dev}]\n"
	strangers := map[string]*rig.Garden{}
	for _, dir := range []string{s.Project + "-two", s.Path("nested")} {
		s.Write(dir+"/project.garden.yml", otherProject)
		strangers["the Garden of "+dir] = s.In(dir).Garden()
	}

	// A dead Garden stays listed. Here its port has gone to another's, and its pid to a program in the project.
	dead, heir := s.Garden(), strangers["the Garden of "+s.Project+"-two"]
	dead.Stop()
	s.ListGarden(dead.PID, heir.URL, heir.Key)
	s.ListGarden(s.Start("sleep", "600").PID, heir.URL, heir.Key)
	const list = "~/.garden/global-config.json"
	s.Write(list, regexp.MustCompile(`"startedAt": "\d{4}`).ReplaceAllString(s.Read(list), `"startedAt": "2020`))

	s.Write("services/api/README", "")
	ours, below := s.Garden(), s.In("services/api").Garden()
	wantTrouble(t, s.Report("fix"))
	setURLInState(s, "two")
	r := s.Unwilt("fix", "--json").Report()
	for name, garden := range strangers {
		if len(garden.Reloads()) > 0 {
			t.Errorf("%s was reloaded", name)
		}
	}
	if len(ours.Reloads()) != 1 || len(below.Reloads()) != 1 || len(r.Gardens) != 2 {
		t.Errorf("want one reload for each of two Gardens: %s", rig.JSON(r))
	}
	wantTrouble(t, r)
}

func TestGardenIsReloadedAlsoWithNoCacheFile(t *testing.T) {
	t.Parallel()
	s := newCachedProject(t)
	s.Remove(".garden")
	garden, service := s.Garden(), s.Watch()
	setURLInState(s, "two")
	wantCleanReloads(t, s, service, garden, 1)
}

func TestGardenIsReloadedWhenTheOutputsOfAnActionChange(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	writeGardenConfig(s)
	s.Write("db/garden.yml", "kind: Deploy\ntype: terraform\nname: db\nspec: {root: tf}\n")
	s.Write("db/tf/terraform.tfstate", handState(rig.Outputs{"url": "one"}))
	garden, service := s.Garden(), s.Watch()
	s.Edit("db/tf/terraform.tfstate", `"value":"one"`, `"value":"two"`)
	wantCleanReloads(t, s, service, garden, 1)
}

func TestGardenIsRefreshedForARootThatAppearsLater(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"with file events": nil, "with polling": {"--poll"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			s.Watch(flags...)
			writeGardenConfig(s, "initRoot: infra/dev")
			s.WriteCache("terraform", rig.Outputs{"url": "one"}, time.Now())
			s.Write("infra/dev/terraform.tfstate", handState(rig.Outputs{"url": "two"}))
			s.WaitForEvents(report.GardenEvicted, 1)
		})
	}
}

func TestGardenThatHangsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s := newCachedProject(t)
	stuck, well := s.Garden(), s.Garden()
	stuck.Hang()
	s.Watch()
	for i, url := range []string{"two", "three"} {
		setURLInState(s, url)
		well.WaitForReloads(i + 1)
	}
	stuck.WaitForReloads(1)
}

func TestGardenFolderMayBeDeletedAndComeBack(t *testing.T) {
	t.Parallel()
	s := newCachedProject(t)
	service := s.Watch()
	for round := 1; round <= 3; round++ {
		s.Remove(".garden")
		if round > 1 { // the first time it is back at once
			wantTrouble(t, service.Settled())
		}
		s.WriteCache("terraform", rig.Outputs{"url": fmt.Sprint("old", round)}, time.Now())
		s.WaitForEvents(report.GardenEvicted, round)
		if s.Exists(rig.TerraformCache) {
			t.Fatal("the stale cache is still there")
		}
	}
}

func TestGardenCacheWithTheEnvironmentInItsNameIsJudgedByThatEnvironment(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	writeGardenConfig(s, "initRoot: envs/${environment.name}")
	for _, env := range []string{"dev", "prod"} {
		s.Write("envs/"+env+"/terraform.tfstate", handState(rig.Outputs{"url": env}))
	}
	stale := s.WriteCache("terraform.dev", rig.Outputs{"url": "prod"}, time.Now())
	fresh := s.WriteCache("terraform.prod", rig.Outputs{"url": "prod"}, time.Now())
	wantWording(t, wantTrouble(t, s.Report("status"), report.GardenCacheStale)[0], "terraform.dev.json", "url")
	s.Unwilt("fix").OK()
	if s.Exists(stale) || !s.Exists(fresh) {
		t.Errorf("left: %v", s.Files(".garden"))
	}
}

func TestGardenIsRefreshedForAnEditedOutputButNotForAReplacement(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		s := rig.New(t)
		stack := s.GKEAuth(rig.Stack{Tool: tool, Unapplied: true})
		// Otherwise every plan would replace the provisioner's resource.
		s.Edit("main.tf", "{ token = module.gke_auth.token }", "{}")
		addGuard(s)
		stack.Apply()
		state, cache := stack.State(), stack.Cache()
		garden, service := s.Garden(), s.Watch()

		s.Edit("main.tf", "demo/apps", "demo/images")
		wantTrouble(t, wantReloads(t, s, service, garden, true))
		if !strings.Contains(s.Read(cache), "demo/images") {
			t.Errorf("the cache lacks the edited output: %s", rig.JSON(s.Timeline()))
		}

		stack.SetVar("generation", 2)
		held := service.WaitForFinding(report.GardenApplyWaiting)
		wantWording(t, held, "replaces terraform_data.cluster", "triggers_replace", "--allow-apply")
		s.Unwilt("fix").OK().Says("garden.apply-waiting")
		if !s.Exists(cache) || len(garden.Reloads()) != 1 || len(s.Timeline(report.PlanChecked)) != 2 {
			t.Fatalf("want the refresh held, after one plan for each edit: %s", rig.JSON(s.Timeline()))
		}

		s.Unwilt("fix", "--allow-apply").OK()
		wantTrouble(t, wantReloads(t, s, service, garden, true, false))
		if s.Exists(cache) || stack.State() != state {
			t.Error("want the cache gone, and the state as it was")
		}
		service.Stop().OK()
		wantHarmlessTerraform(t, s)
	})
}

func TestGardenIsToldOfAnEditOfTenMinuteOldCode(t *testing.T) {
	t.Parallel()
	const code = "resource \"terraform_data\" \"cluster\" {}\noutput \"url\" { value = \"one\" }\n"
	const withoutCluster = "output \"url\" { value = \"one\" }\n"
	for name, c := range map[string]struct{ autoApply, edited, waits string }{
		"without autoApply even a deletion is not planned": {"false", withoutCluster, ""},
		"an edited output needs no eviction":               {"true", strings.Replace(code, "one", "two", 1), ""},
		"a deletion waits":                                 {"true", withoutCluster, "destroys terraform_data.cluster"},
		"an autoApply that is not known counts as true":    {`"${secrets.apply}"`, withoutCluster, "destroys terraform_data.cluster"},
		"so does a plan that fails":                        {"true", code + "output \"b\" { value = var.nope }\n", "main.tf:3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			writeGardenConfig(s, "initRoot: .", "autoApply: "+c.autoApply)
			s.Write("main.tf", code)
			root := s.Init(rig.Terraform, ".")
			root.Apply()
			backdate(t, s, 11*time.Minute, "terraform.tfstate")
			s.WriteCache("terraform", root.Outputs(), time.Now().Add(-10*time.Minute))
			s.Write("main.tf", c.edited)
			wantTrouble(t, s.Report("status"), report.GardenConfigChanged)
			if r := s.Report("fix"); c.waits == "" {
				wantTrouble(t, r)
			} else {
				wantWording(t, wantTrouble(t, r, report.GardenApplyWaiting)[0], c.waits)
				wantTrouble(t, s.Report("status"), report.GardenApplyWaiting)
			}
			if s.Exists(rig.TerraformCache) != (c.autoApply != "false") || (len(s.TerraformCalls()) == 0) != (c.autoApply == "false") {
				t.Errorf("cache there: %v; runs: %v", s.Exists(rig.TerraformCache), s.TerraformCalls())
			}
			if c.waits != "" {
				s.Write("main.tf", code)
				wantTrouble(t, s.Report("fix"))
			}
		})
	}
}

func backdate(t *testing.T, s *rig.Sandbox, age time.Duration, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if err := os.Chtimes(s.Path(path), time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestGardenSetsARebuiltClusterUpAgain(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]string{"a rendered kubeconfig": toLocalFile, "an exported kubeconfig": toOutput} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newTokenStack(t, rig.New(t), rig.Terraform, mintedToken+code)
			writeGardenConfig(p.Sandbox, "initRoot: .\n  - {name: kubernetes, kubeconfig: kubeconfig.yaml, context: dev}")
			p.client.Issue(rig.Token{})
			p.root.Apply("-var=ca=" + inBase64(rig.NewCA().PEM))
			if code == toOutput {
				p.export("kubeconfig.yaml")
			}
			p.WriteCache("kubernetes", rig.Outputs{}, time.Now())
			wantTrouble(t, p.Report("status"))

			p.root.Apply()
			if code == toOutput {
				wantWording(t, wantTrouble(t, p.Report("status"), report.KubeconfigStale)[0], "rebuilt")
			}
			wantTrouble(t, p.Report("fix"))
			if p.Exists(kubernetesCacheFile) {
				t.Error("Garden would skip setting the new cluster up")
			}
			p.Kubectl("--kubeconfig", "kubeconfig.yaml", "get", "namespaces").OK()

			p.WriteCache("kubernetes", rig.Outputs{}, time.Now())
			if r := p.Report("fix"); len(r.Repairs) > 0 {
				t.Errorf("the new cluster's cache is not left alone: %+v", r.Repairs)
			}
		})
	}
}
