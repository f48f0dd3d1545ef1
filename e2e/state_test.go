package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// handState returns a state as Terraform writes it. All are of one lineage.
func handState(outputs rig.Outputs, resources ...string) string {
	wrapped := map[string]rig.Outputs{}
	for name, value := range outputs {
		wrapped[name] = rig.Outputs{"value": value, "type": "dynamic"}
	}
	return fmt.Sprintf(`{"version":4,"terraform_version":"1.15.5","serial":1,"lineage":"one","outputs":%s,"resources":[%s]}`,
		rig.JSON(wrapped), strings.Join(resources, ","))
}

func fileInState(name, content string) string {
	return fmt.Sprintf(`{"mode":"managed","type":"local_file","name":"kubeconfig","instances":[{"attributes":{"filename":%s,"content":%s}}]}`,
		rig.JSON(name), rig.JSON(content))
}

func issuerInState(token string) string {
	return fmt.Sprintf(`{"mode":"data","type":"google_client_config","name":"me","instances":[{"attributes":{"access_token":%q}}]}`, token)
}

func encodedAs(t *testing.T, encoding textfile.Encoding, text string) string {
	t.Helper()
	data, err := encoding.Encode([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// wantStateRead checks that a cache with these outputs is fresh, and one with others stale, by the state at path.
func wantStateRead(t *testing.T, s *rig.Sandbox, path string, outputs rig.Outputs) {
	t.Helper()
	s.WriteCache("terraform", outputs, time.Now())
	r := s.Report("status")
	wantTrouble(t, r)
	if len(r.Roots) != 1 || r.Roots[0].State != path {
		t.Errorf("want the state %q, got %+v", path, r.Roots)
	}
	s.Unwilt("status").Says(path)
	s.WriteCache("terraform", rig.Outputs{"url": "another"}, time.Now())
	wantTrouble(t, s.Report("status"), report.GardenCacheStale)
}

func TestStateThatIsBeingRewrittenCausesNothing(t *testing.T) {
	t.Parallel()
	s := newCachedProject(t)
	garden, service := s.Garden(), s.Watch()
	whole := s.Read("terraform.tfstate")
	for _, content := range []string{"", whole[:len(whole)/2]} {
		s.Write("terraform.tfstate", content)
		rig.Eventually(t, "the state to count as being written", func() bool { return service.Report().Roots[0].Busy })
		s.Write("terraform.tfstate", whole)
		rig.Eventually(t, "the state to count as whole", func() bool { return !service.Report().Roots[0].Busy })
	}
	service.Stop().OK()
	if events := withoutServiceEvents(s.Timeline()); len(events)+len(garden.Reloads()) > 0 || !s.Exists(rig.TerraformCache) {
		t.Errorf("something happened: %+v", events)
	}
}

func TestStateThatStaysCutOffIsNamedAndEvictsNothing(t *testing.T) {
	t.Parallel()
	s := newCachedProject(t)
	s.Write("terraform.tfstate", s.Read("terraform.tfstate")[:40])
	wantWording(t, wantTrouble(t, s.Report("fix"), report.StateUnreadable)[0], "terraform.tfstate", "stops in the middle")
	if !s.Exists(rig.TerraformCache) {
		t.Error("the cache is gone")
	}
}

func TestStateThatIsEmptyBesideARemoteBackendIsPulled(t *testing.T) {
	t.Parallel()
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("the backend got a %s", r.Method)
		}
		fmt.Fprint(w, strings.Replace(handState(rig.Outputs{"url": "remote"}), "dynamic", "string", 1))
	}))
	defer backend.Close()
	s := rig.New(t)
	writeGardenConfig(s, "initRoot: .")
	s.Write("main.tf", fmt.Sprintf("terraform {\n  backend \"http\" { address = %q }\n}\n", backend.URL))
	s.Init(rig.Terraform, ".")
	s.Write("terraform.tfstate", "")
	wantStateRead(t, s, "", rig.Outputs{"url": "remote"})
}

func TestStateIsFoundWhereTerraformKeepsIt(t *testing.T) {
	t.Parallel()
	backend := func(settings string) string { return "terraform {\n  backend \"local\" { " + settings + " }\n}\n" }
	for name, c := range map[string]struct{ code, variable, workspace, path string }{
		"the selected workspace":       {workspace: "blue", path: "infra/terraform.tfstate.d/blue/terraform.tfstate"},
		"TF_WORKSPACE":                 {variable: "TF_WORKSPACE=green", path: "infra/terraform.tfstate.d/green/terraform.tfstate"},
		"a backend's path":             {code: backend(`path = "../states/terraform.tfstate"`), path: "states/terraform.tfstate"},
		"a backend's workspace_dir":    {code: backend(`workspace_dir = "spaces"`), workspace: "blue", path: "infra/spaces/blue/terraform.tfstate"},
		"a backend's path in a folder": {code: backend(`path = "dev.state"`), variable: "TF_DATA_DIR=.data", path: "infra/dev.state"},
		"a workspace in TF_DATA_DIR":   {variable: "TF_DATA_DIR=../.data", workspace: "blue", path: "infra/terraform.tfstate.d/blue/terraform.tfstate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			if c.variable != "" {
				s = s.With(c.variable)
			}
			writeGardenConfig(s, "initRoot: infra")
			s.Write("infra/main.tf", c.code+"output \"url\" { value = \"right\" }\n")
			root := s.Init(rig.Terraform, "infra")
			if c.workspace != "" {
				root.Run("workspace", "new", c.workspace).OK()
			}
			root.Apply()
			s.Write("infra/terraform.tfstate", handState(rig.Outputs{"url": "left over"}))
			wantStateRead(t, s, c.path, rig.Outputs{"url": "right"})
		})
	}
}

func TestStateThatUnwiltYAMLNamesAndThatIsNotThereIsReported(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write("infra/terraform.tfstate", handState(rig.Outputs{"url": "one"}))
	for typo, setting := range map[string]string{"ifnra": "{root: ifnra}", "dfeault": "{root: infra, workspace: dfeault}"} {
		s.Write("unwilt.yaml", "terraform: ["+setting+"]\n")
		if findings := s.Report("status").Findings; len(findings) != 1 {
			t.Errorf("%s gives %+v", setting, findings)
		} else {
			wantWording(t, findings[0], "unwilt.yaml", typo)
		}
	}
}

// The folders are laid out by hand, as Terragrunt lays them out.
func TestStateIsFoundInTerragruntsCache(t *testing.T) {
	t.Parallel()
	s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
	const state = "live/dev/.terragrunt-cache/aB3/xY9/modules/cluster/terraform.tfstate"
	fresh := cluster.Kubeconfig("dev", "token: "+client.Mint(rig.Token{}))
	s.Write("live/dev/terragrunt.hcl", "terraform { source = \"../..//modules/cluster\" }\n")
	s.Write(state, handState(rig.Outputs{"kubeconfig": fresh}))
	s.Write("~/.kube/config", cluster.Kubeconfig("dev", "token: "+client.Mint(rig.Expired)))
	s.Unwilt("fix").OK().Says(state)
	if s.Read("~/.kube/config") != fresh {
		t.Error("the token was not copied")
	}
}

func TestStateIsReadInEveryForm(t *testing.T) {
	t.Parallel()
	outputs := rig.Outputs{"url": "Malmö 東京 🌱"}
	for name, c := range map[string]struct {
		content string
		outputs rig.Outputs
	}{
		"with a BOM": {encodedAs(t, textfile.UTF8BOM, handState(outputs)+"\r\n"), outputs},
		"as UTF-16":  {encodedAs(t, textfile.UTF16LE, handState(outputs)+"\r\n"), outputs},
		"of version three": {mainSample(t, "version-3.tfstate"), rig.Outputs{
			"client_certificate": "", "cluster_name": "dev", "labels": map[string]any{"team": "platform"},
			"password": "sample-not-a-real-password", "zones": []any{"a", "b"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			writeGardenConfig(s, "initRoot: .")
			s.Write("terraform.tfstate", c.content)
			wantStateRead(t, s, "terraform.tfstate", c.outputs)
		})
	}
}

func TestStateEncryptedByOpenTofuIsReadAndRenewedThrough(t *testing.T) {
	t.Parallel()
	p := newTokenStack(t, rig.New(t), rig.Tofu, mintedToken+toLocalFile+`output "url" { value = "one" }
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase    = "`+rand.Text()+`"
      iterations    = 200000
      hash_function = "sha256"
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
    plan { method = method.aes_gcm.method }
  }
}
`)
	p.root.Apply()
	if !strings.Contains(p.root.State(), "encrypted_data") {
		t.Fatal("the state is not encrypted")
	}
	wantTrouble(t, p.wantRenewal("kubeconfig.yaml"))
	writeGardenConfig(p.Sandbox, "initRoot: .")
	wantStateRead(t, p.Sandbox, "terraform.tfstate", rig.Outputs{"url": "one"})
}

func TestStateOutputIsLinkedToTheFileThatWasExportedFromIt(t *testing.T) {
	t.Parallel()
	for name, wrap := range map[string]func(string) rig.Outputs{
		"in base64": func(k string) rig.Outputs { return rig.Outputs{"kubeconfig": inBase64(k)} },
		"in an object": func(k string) rig.Outputs {
			return rig.Outputs{"aks": rig.Outputs{"name": "dev", "kube_config_raw": k}}
		},
		"in a list of objects": func(k string) rig.Outputs { return rig.Outputs{"kube_config": []rig.Outputs{{"raw_config": k}}} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
			fresh := cluster.Kubeconfig("dev", "token: "+client.Mint(rig.Token{}))
			s.Write("terraform.tfstate", handState(wrap(fresh)))
			s.Write("~/.kube/config", cluster.Kubeconfig("dev", "token: "+client.Mint(rig.Expired)))
			wantTrouble(t, s.Report("status"), report.KubeconfigStale)
			wantTrouble(t, s.Report("fix"))
			if s.Read("~/.kube/config") != fresh {
				t.Error("the token was not copied")
			}
		})
	}
}

func TestStateThatErroredStopsRenewalsThroughItsRoot(t *testing.T) {
	t.Parallel()
	p := newTokenStack(t, rig.New(t), rig.Terraform, mintedToken+toLocalFile)
	p.root.Apply()
	p.Write("errored.tfstate", p.root.State())
	before := p.Files(".")
	wantWording(t, wantTrouble(t, p.Report("fix"), report.StateErrored, report.CredentialExpired)[0], "errored.tfstate", "state push")
	wantFilesKept(t, before, p.Files("."))
	if calls := p.TerraformCalls(); len(calls) > 0 {
		t.Errorf("ran %v", calls)
	}
	p.Remove("errored.tfstate")
	p.wantRenewal("kubeconfig.yaml")
}

func TestStateOfOneWorkspaceIsNeverWrittenOverAnothersFile(t *testing.T) {
	t.Parallel()
	for name, sameCA := range map[string]bool{"with a CA each": false, "with one CA": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
			otherServer, _ := countingServer(t)
			blue := cluster.Kubeconfig("dev", "token: "+client.Mint(rig.Token{Age: 10 * time.Minute}))
			green := strings.Replace(cluster.Kubeconfig("dev", "token: "+client.Mint(rig.Token{})), cluster.Server, otherServer, 1)
			if !sameCA {
				green = strings.Replace(green, inBase64(cluster.CA.PEM), inBase64(rig.NewCA().PEM), 1)
			}
			for workspace, content := range map[string]string{"blue": blue, "green": green} {
				state := handState(nil, fileInState("kubeconfig.yaml", content))
				s.Write("terraform.tfstate.d/"+workspace+"/terraform.tfstate", strings.Replace(state, `"one"`, rig.JSON(workspace), 1))
			}
			for _, content := range []string{blue, green, blue} {
				for _, selected := range []string{"green", "blue"} {
					s.Write(".terraform/environment", selected)
					s.Write("kubeconfig.yaml", content)
					if r := s.Report("fix"); len(r.Repairs) > 0 || s.Read("kubeconfig.yaml") != content {
						t.Fatalf("with %s selected the file was written: %+v", selected, r.Repairs)
					}
				}
			}
		})
	}
}
