package e2e

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// providerCode is a kubernetes provider for the shared cluster that logs in with login, on line 4, and a config map
// of the returned name.
func providerCode(t *testing.T, login string) (code, name string) {
	t.Helper()
	cluster, name := rig.SharedCluster(t), "settings-"+strings.ToLower(rand.Text())
	return fmt.Sprintf(`provider "kubernetes" {
  host                   = %q
  cluster_ca_certificate = file(%q)
  %s
}

resource "kubernetes_config_map_v1" "settings" {
  metadata { name = %q }
}
`, cluster.Server, cluster.CAFile, login, name), name
}

// providerExecBlock cuts the exec block out of a finding's snippet.
func providerExecBlock(t *testing.T, f report.Finding) string {
	t.Helper()
	block := regexp.MustCompile(`(?s)exec \{.*?\n  \}`).FindString(f.Snippet)
	if block == "" {
		t.Fatalf("no exec block in %+v", f)
	}
	return block
}

func providerWaitForExpiry(t *testing.T, token string) {
	t.Helper()
	info := credential.Credential{Token: secret.New(token)}.Inspect(credential.Hints{}, time.Now())
	// Asking the server sooner would make it remember a success.
	rig.Eventually(t, "the token to expire", func() bool { return info.Expired(time.Now()) })
	rig.Eventually(t, "the server to refuse it", func() bool { return rig.SharedCluster(t).WhoIs(t, token) == "" })
}

func TestASavedPlanOutlivesItsTokenOnlyWithTheExecBlock(t *testing.T) {
	t.Parallel()
	for name, dir := range map[string]string{"in another root": "apps/web", "in the cluster's own root": "infra"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			stack := s.GKEAuth(rig.Stack{Dir: "infra"})
			token, source := "token = module.gke_auth.token", ""
			if dir != stack.Dir {
				token = "token = data.external.token.result.token"
				source = fmt.Sprintf(`data "external" "token" { program = %s }`, rig.JSON(stack.Client.MintCommand()))
			}
			code, configMap := providerCode(t, token)
			s.Write(dir+"/provider.tf", code+source)
			root := s.Init(rig.Terraform, dir)
			planAndWait := func() {
				first := stack.Client.Mint(rig.Token{Lifetime: 4 * time.Second})
				stack.Client.Repeat(first)
				s.Edit(stack.Kubeconfig, stack.CurrentToken(), first)
				root.Run("plan", "-out=saved").OK()
				stack.Client.Issue(rig.Token{})
				providerWaitForExpiry(t, first)
			}

			planAndWait()
			failure := root.Run("apply", "saved").Exits(1).Says("Unauthorized")
			// The rendered kubeconfig has expired too, and the provider never read it.
			got := s.Stdin(failure.Output()).Report("explain")
			f := findingThatSays(t, got, report.TerraformProviderCredential, dir+"/provider.tf:4")
			if got.Findings[0] != f || f.Severity != report.Info || len(rig.Findings(got, report.CredentialExpired)) > 0 {
				t.Errorf("got %+v", got.Findings)
			}

			s.Edit(dir+"/provider.tf", token, providerExecBlock(t, f))
			planAndWait()
			root.Run("apply", "saved").OK()
			s.Unwilt("fix").OK()
			s.Kubectl("--kubeconfig", stack.Kubeconfig, "get", "configmap", configMap).OK()
			if left := rig.Findings(s.Report("doctor"), report.TerraformProviderCredential, report.TerraformProviderPlugin); len(left) > 0 {
				t.Errorf("still found: %+v", left)
			}
		})
	}
}

// Terraform saves state after each resource, and OpenTofu does not.
func TestTheExecBlockCarriesAFirstApplyThatOutlastsItsToken(t *testing.T) {
	t.Parallel()
	for _, tool := range []rig.Tool{rig.Terraform, rig.Tofu} {
		t.Run(string(tool), func(t *testing.T) {
			t.Parallel()
			outlastTheFirstToken(t, tool)
		})
	}
}

func outlastTheFirstToken(t *testing.T, tool rig.Tool) {
	const token = "token = module.gke_auth.token"
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{NoGarden: true, Tool: tool})
	code, configMap := providerCode(t, token)
	s.Write("provider.tf", code)
	s.Init(tool, ".")
	advised := findingThatSays(t, s.Report("doctor"), report.TerraformProviderCredential, "provider.tf:4")
	s.Edit("provider.tf", token, providerExecBlock(t, advised))

	// A colleague's checkout, in which something slow stands between the kubeconfig and the config map.
	s.Sh("rm -f terraform.tfstate terraform.tfstate.backup kubeconfig.yaml && mkfifo gate").OK()
	s.Edit("provider.tf", "  metadata {", "  depends_on = [terraform_data.slow]\n  metadata {")
	s.Write("slow.tf", `resource "terraform_data" "slow" {
  depends_on = [local_file.kubeconfig]
  provisioner "local-exec" { command = "cat gate" }
}`)
	first := stack.Client.Mint(rig.Token{Lifetime: 3 * time.Second})
	stack.Client.Repeat(first)
	apply := s.Start(rig.Need(t, tool), "apply", "-auto-approve", "-input=false", "-no-color")
	apply.WaitFor("Executing: [\"/bin/sh\" \"-c\" \"cat gate\"]")
	stack.Client.Issue(rig.Token{})
	providerWaitForExpiry(t, first)
	s.Sh("echo > gate").OK()
	apply.Wait().OK()

	if stack.CurrentToken() != first {
		t.Error("the kubeconfig was written while Terraform was at work")
	}
	s.Unwilt("fix").OK()
	s.Kubectl("--kubeconfig", stack.Kubeconfig, "get", "configmap", configMap).OK()
}

func TestDoctorPredictsAndExplainNamesAProvidersBrokenLogin(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	client := rig.NewClient(t)
	s.Write("cluster/main.tf", fmt.Sprintf("output \"token\" { value = %q }\noutput \"client_certificate\" { value = \"\" }\n",
		client.Mint(rig.Expired)))
	s.Init(rig.Terraform, "cluster").Apply()
	const remote = `data "terraform_remote_state" "cluster" {
  backend = "local"
  config  = { path = "../cluster/terraform.tfstate" }
}
data "kubernetes_namespace_v1" "default" {
  metadata { name = "default" }
}
`
	plugin := func(version, command string) string {
		return fmt.Sprintf("exec {\napi_version = \"client.authentication.k8s.io/%s\"\ncommand = %q\n}", version, command)
	}
	var root *rig.Root
	for _, row := range []struct {
		login, failure string
		code           report.Code
		severity       report.Severity
	}{
		{"token = data.terraform_remote_state.cluster.outputs.token", "Unauthorized", report.TerraformProviderCredential, report.Error},
		{"client_certificate = data.terraform_remote_state.cluster.outputs.client_certificate", "system:anonymous",
			report.TerraformClientCertNotIssued, report.Error},
		{plugin("v1alpha1", "true"), "invalid apiVersion", report.TerraformProviderPlugin, report.Error},
		{plugin("v1beta1", "no-such-plugin"), "not installed", report.TerraformProviderPlugin, report.Warning},
	} {
		code, _ := providerCode(t, row.login)
		s.Write("app/main.tf", code+remote)
		if root == nil {
			root = s.Init(rig.Terraform, "app")
		}
		if f := findingThatSays(t, s.Report("doctor"), row.code, "app/main.tf:"); f.Severity != row.severity {
			t.Errorf("got %+v", f)
		}
		wantExplained(t, s, root.Run("plan", "-no-color").Exits(1).Says(row.failure), row.code)
	}
}

func TestDoctorGoesByTheLastCopyOfARemoteRootsOutputs(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write("cluster/main.tf", fmt.Sprintf("output \"login\" { value = { token = %q } }\n", rig.NewClient(t).Mint(rig.Expired)))
	s.Init(rig.Terraform, "cluster").Apply()
	// The path is hidden from unwilt, as a remote backend's state is.
	const remote = `data "terraform_remote_state" "cluster" {
  backend = "local"
  config  = { path = file("where") }
}
`
	s.Write("app/where", "../cluster/terraform.tfstate")
	s.Write("app/main.tf", remote)
	s.Init(rig.Terraform, "app").Apply()
	code, _ := providerCode(t, "token = data.terraform_remote_state.cluster.outputs.login.token")
	s.Write("app/provider.tf", code)
	f := findingThatSays(t, s.Report("doctor"), report.TerraformProviderCredential, "expired", "unless it has been replaced")
	if f.Severity != report.Warning {
		t.Errorf("got %+v", f)
	}
}
