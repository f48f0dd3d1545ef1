package e2e

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

func mainSample(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/main/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// freshSample returns a cache file that Garden wrote, with its resolvedAt set to now.
func freshSample(t *testing.T, name string) string {
	t.Helper()
	head, tail, _ := strings.Cut(mainSample(t, name), "resolvedAtD")
	return head + "resolvedAtD" + string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(float64(time.Now().UnixMilli())))) + tail[8:]
}

// wantIdleFix runs fix, which must find nothing, repair nothing, write nothing and start no Terraform.
func wantIdleFix(t *testing.T, s *rig.Sandbox) report.Report {
	t.Helper()
	project, home := s.Files("."), s.Files("~")
	r := s.Report("fix")
	wantTrouble(t, r)
	if len(r.Repairs)+len(s.TerraformCalls()) > 0 {
		t.Errorf("repairs: %+v; runs: %v", r.Repairs, s.TerraformCalls())
	}
	wantFilesKept(t, project, s.Files("."))
	wantFilesKept(t, home, s.Files("~"))
	return r
}

func TestQuietForGardensOwnCacheFilesUntilStateDiffers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ dir, cache, old, changed, output string }{
		{"plain", "terraform.cache", "demo/apps", "demo/images", "gcp_repository_url"},
		{"all-types", "terraform.cache", "123456789012", "123456789013", "account_id"},
		{"all-types", "terraform.node14.cache", `"https"`, `"tls"`, "ports"},
	} {
		t.Run(c.dir+" "+c.cache, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			writeGardenConfig(s, "initRoot: .")
			s.Write("terraform.tfstate", mainSample(t, c.dir+"/terraform.tfstate"))
			s.Write(rig.TerraformCache, freshSample(t, c.dir+"/"+c.cache))
			s.Write(kubernetesCacheFile, freshSample(t, "kubernetes.cache"))
			wantIdleFix(t, s)
			s.Edit("terraform.tfstate", c.old, c.changed)
			wantWording(t, wantTrouble(t, s.Report("status"), report.GardenCacheStale)[0], "cached "+c.output+" differs")
		})
	}
}

func TestQuietWhereACacheOnlyLooksStale(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(*testing.T, *rig.Sandbox){
		"it is of a second environment's workspace": func(_ *testing.T, s *rig.Sandbox) {
			writeGardenConfig(s, "initRoot: .", "workspace: ${environment.name}")
			s.Write("terraform.tfstate.d/dev/terraform.tfstate", handState(rig.Outputs{"url": "dev"}))
			s.Write("terraform.tfstate.d/prod/terraform.tfstate", handState(rig.Outputs{"url": "one"}))
		},
		"the provider has no initRoot": func(t *testing.T, s *rig.Sandbox) {
			writeGardenConfig(s)
			s.Write(rig.TerraformCache, freshSample(t, "terraform-without-init-root.cache"))
		},
		"it is past its lifetime": func(_ *testing.T, s *rig.Sandbox) {
			s.WriteCache("terraform", rig.Outputs{"url": "one"}, time.Now().Add(-61*time.Minute))
		},
		"it is past GARDEN_CACHE_TTL": func(_ *testing.T, s *rig.Sandbox) {
			s.Env["GARDEN_CACHE_TTL"] = "60"
			s.WriteCache("terraform", rig.Outputs{"url": "one"}, time.Now().Add(-2*time.Minute))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newCachedProject(t)
			setURLInState(s, "two")
			wantTrouble(t, s.Report("status"), report.GardenCacheStale)
			arrange(t, s)
			wantIdleFix(t, s)
		})
	}
}

func TestQuietDuringAnApply(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		s := rig.New(t)
		stack := s.GKEAuth(rig.Stack{Tool: tool, Unapplied: true})
		s.Edit("main.tf", "triggers_replace = [var.generation]", `triggers_replace = [var.generation]
  provisioner "local-exec" { command = "touch waiting; while [ -e hold ]; do sleep 0.1; done" }`)
		s.Edit("main.tf", "demo/apps", "demo/apps-${terraform_data.cluster.id}")
		stack.Apply()
		stack.Cache()
		s.Remove("waiting")
		s.Write("hold", "")
		service := s.Watch()

		apply := s.Start(rig.Need(t, tool), "apply", "-auto-approve", "-var=generation=2")
		rig.Eventually(t, "the new cluster", func() bool { return s.Exists("waiting") })
		if s.Exists(stack.Kubeconfig) {
			t.Fatal("the kubeconfig should be missing while its cluster is replaced")
		}
		// One has seen the project whole, and the other starts now.
		for _, r := range []report.Report{service.Settled(), s.With("UNWILT_STATE_DIR=" + s.Temp + "/new").Report("fix")} {
			if len(rig.Findings(r, report.TerraformTokenInTrigger)) != len(r.Findings) || len(r.Repairs) > 0 || !r.Roots[0].Busy {
				t.Errorf("want a busy root and no more: %s", rig.JSON(r))
			}
		}
		if s.Exists(stack.Kubeconfig) || !s.Exists(rig.TerraformCache) {
			t.Error("something was repaired during the apply")
		}

		s.Remove("hold")
		apply.Wait().OK()
		awaitCorrection(s)
		// The checkout is behind because of the -var.
		expected := []report.Code{report.GardenCacheStale, report.TerraformTokenInTrigger, report.TerraformCheckoutBehind}
		for _, e := range s.Timeline(report.FindingOpened, report.KubeconfigRestored, report.CredentialRenewed, report.CredentialCopied) {
			if !slices.Contains(expected, e.Code) {
				t.Errorf("the apply led to %+v", e)
			}
		}
	})
}

func TestQuietWhileHealthy(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		s := rig.New(t)
		stack := s.GKEAuth(rig.Stack{Tool: tool, Unapplied: true})
		s.Edit("main.tf", "{ token = module.gke_auth.token }", "{}")
		stack.Apply()
		stack.Cache()
		s.WriteCache("kubernetes", rig.Outputs{}, time.Now())
		garden, service := s.Garden(), s.Watch()
		rig.Eventually(t, "the probe", func() bool { return service.Report().Credentials[0].Identity == rig.DefaultSubject })

		// None of this changes a value.
		backdate(t, s, 0, "main.tf", "terraform.tfstate", "kubeconfig.yaml")
		s.Write(".terraform.tfstate.lock.info", "{}")
		s.Write(".main.tf.swp", "an editor's")
		s.Write("garden.tfvars.json", "{}")
		service.Settled()
		stack.Run("plan").OK()
		stack.Cache()
		s.Unwilt("fix").OK()
		if r := service.Settled(); len(r.Findings) > 0 {
			t.Errorf("findings: %+v", r.Findings)
		}
		service.Stop().OK()
		if events, calls := withoutServiceEvents(s.Timeline()), s.TerraformCalls(); len(events)+len(calls)+len(garden.Reloads()) > 0 {
			t.Errorf("events: %+v; runs: %v; reloads: %v", events, calls, garden.Reloads())
		}
	})
}

func TestQuietAboutWhatIsNotInUse(t *testing.T) {
	t.Parallel()
	s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
	unused, visits := countingServer(t)
	var clusters, contexts, users string
	for i := range 30 {
		clusters += fmt.Sprintf("  - {name: old%d, cluster: {server: %q}}\n", i, []string{unused, "https//typo"}[i%2])
		contexts += fmt.Sprintf("  - {name: old%[1]d, context: {cluster: old%[1]d, user: old%[1]d}}\n", i)
		users += fmt.Sprintf("  - {name: old%d, user: {%s}}\n", i, []string{
			"token: " + client.Mint(rig.Expired), "auth-provider: {name: gcp}", "client-certificate: /Users/me/gone.crt", `token: ""`,
			"exec: {apiVersion: client.authentication.k8s.io/v1alpha1, command: gone}",
		}[i%5])
	}
	s.Write("~/.kube/config", strings.NewReplacer("clusters:\n", "clusters:\n"+clusters, "contexts:\n", "contexts:\n"+contexts,
		"users:\n", "users:\n"+users, "current-context: dev", "current-context: old0").Replace(cluster.Kubeconfig("dev", "token: "+client.Mint(rig.Token{}))))

	// Production's user has the same name, an expired token, and a source that could renew it.
	expired := client.Mint(rig.Expired)
	production := strings.Replace(cluster.Kubeconfig("dev", "token: "+expired), cluster.Server, unused, 1)
	s.Write("prod/kubeconfig.yaml", production)
	s.Write("prod/terraform.tfstate", handState(nil, issuerInState(expired), fileInState("kubeconfig.yaml", production)))
	s.Write("dev/terraform.tfstate", handState(rig.Outputs{"unused_token": expired}, issuerInState(expired)))
	writeGardenConfig(s, "initRoot: ${environment.name}\n  - {name: kubernetes, environments: [dev], context: dev}\n"+
		"  - {name: kubernetes, environments: [prod], kubeconfig: prod/kubeconfig.yaml, context: dev}")

	r := wantIdleFix(t, s)
	inUse := slices.DeleteFunc(r.Credentials, func(c report.Credential) bool { return !c.InUse })
	if len(inUse) != 1 || inUse[0].ID != "~/.kube/config#dev" || visits.Load() > 0 {
		t.Errorf("in use: %+v; %d connections to servers that are not", inUse, visits.Load())
	}
	if out := s.Unwilt("status").OK().Says("31 other credentials").Stdout; strings.Contains(out, "old1") {
		t.Errorf("status lists what is not in use:\n%s", out)
	}
	wantWording(t, wantTrouble(t, s.Report("status", "--env", "prod"), report.CredentialExpired)[0], "prod/kubeconfig.yaml")
}

func TestQuietEndsAtGarbageWhichIsNamedWhileTheRestIsChecked(t *testing.T) {
	t.Parallel()
	for _, file := range []string{
		"project.garden.yml", "api/garden.yml", "unwilt.yaml", ".env", "infra/main.tf", "infra/terraform.tfvars", "infra/terraform.tfstate",
		"infra/.terraform/terraform.tfstate", "infra/.terraform/environment", "kubeconfig.yaml", rig.TerraformCache, kubernetesCacheFile,
		"~/.garden/global-config.json",
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
			writeGardenConfig(s, "initRoot: infra\n  - {name: kubernetes, kubeconfig: kubeconfig.yaml, context: dev}")
			s.Write("unwilt.yaml", "terraform: [{root: infra, envFile: .env}]\n")
			s.Write(".env", "")
			s.Write("infra/terraform.tfstate", handState(rig.Outputs{"url": "two"}))
			s.Write("kubeconfig.yaml", cluster.Kubeconfig("dev", "token: "+client.Mint(rig.Expired)))
			s.WriteCache("terraform", rig.Outputs{"url": "one"}, time.Now())
			for _, garbage := range []string{"\x00\xff\x1b[2J{{ ]\n\t\"", "<<<<<<< HEAD\na: [\n=======\nb = {\n>>>>>>> main\n"} {
				s.Write(file, garbage)
				r := s.Unwilt("status", "--json").Exits(1).Report()
				if !slices.ContainsFunc(r.Findings, func(f report.Finding) bool {
					return f.File() == file && strings.HasSuffix(string(f.Code), "unreadable") && f.Severity != report.Info
				}) {
					t.Errorf("%q is not named: %s", garbage, rig.JSON(r.Findings))
				}
				if len(rig.Findings(r, report.GardenCacheStale, report.CredentialExpired)) == 0 {
					t.Errorf("nothing else was checked: %s", rig.JSON(r.Findings))
				}
			}
		})
	}
}

func TestQuietReturnsOnceGarbageIsMended(t *testing.T) {
	t.Parallel()
	s := newCachedProject(t)
	service := s.Watch()
	for _, file := range []string{"terraform.tfstate", "project.garden.yml"} {
		good := s.Read(file)
		s.Write(file, "\x00\xff]")
		rig.Eventually(t, "a finding for "+file, func() bool {
			return slices.ContainsFunc(service.Report().Findings, func(f report.Finding) bool { return f.File() == file })
		})
		s.Write(file, good)
		rig.Eventually(t, "no finding", func() bool { return len(service.Report().Findings) == 0 })
	}
	if !s.Exists(rig.TerraformCache) {
		t.Error("the cache was evicted on account of garbage")
	}
	setURLInState(s, "two")
	s.WaitForEvents(report.GardenEvicted, 1)
}
