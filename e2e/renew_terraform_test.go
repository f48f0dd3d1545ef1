package e2e

import (
	"encoding/base64"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// tokenStackHead is completed by code that defines local.token and puts local.kubeconfig somewhere.
const tokenStackHead = `variable "server" { type = string }
variable "ca" { type = string }
variable "mint" { type = list(string) }
locals {
  kubeconfig = yamlencode({
    apiVersion = "v1", kind = "Config", current-context = "dev"
    clusters = [{ name = "dev", cluster = { server = var.server, certificate-authority-data = var.ca } }]
    users    = [{ name = "dev", user = { token = local.token } }]
    contexts = [{ name = "dev", context = { cluster = "dev", user = "dev" } }]
  })
}
`

const (
	mintedToken = `data "external" "token" { program = var.mint }
locals { token = data.external.token.result.token }
`
	toLocalFile = `resource "local_file" "kubeconfig" {
  filename = "kubeconfig.yaml"
  content  = local.kubeconfig
}
`
	toOutput = `output "kubeconfig" {
  value     = local.kubeconfig
  sensitive = true
}
`
)

// tokenStack is a small root in the project's folder, initialised and not applied, whose next token is expired.
type tokenStack struct {
	*rig.Sandbox
	t       *testing.T
	root    *rig.Root
	client  *rig.Client
	cluster *rig.Cluster
}

func newTokenStack(t *testing.T, s *rig.Sandbox, tool rig.Tool, code string) tokenStack {
	t.Helper()
	s.Write("main.tf", tokenStackHead+code)
	p := tokenStack{Sandbox: s, t: t, root: s.Init(tool, "."), client: rig.NewClient(t), cluster: rig.SharedCluster(t)}
	p.root.SetVar("server", p.cluster.Server)
	p.root.SetVar("ca", inBase64(p.cluster.CA.PEM))
	p.root.SetVar("mint", p.client.MintCommand())
	p.client.Issue(rig.Expired)
	return p
}

// export writes the kubeconfig output to a file, as people do by hand.
func (p tokenStack) export(path string) {
	p.t.Helper()
	p.Write(path, p.root.Run("output", "-raw", "kubeconfig").OK().Stdout)
}

// wantRenewal runs fix, which must change the token of user dev in a file, and nothing else in the project.
func (p tokenStack) wantRenewal(path string, flags ...string) report.Report {
	p.t.Helper()
	p.client.Issue(rig.Token{})
	before, old, content := p.Files("."), p.TokenIn(path, "dev"), p.Read(path)
	r := p.Unwilt(append([]string{"fix", "--json"}, flags...)...).OK().Report()
	token := p.TokenIn(path, "dev")
	if token == old || p.cluster.WhoIs(p.t, token) != rig.DefaultSubject {
		p.t.Fatalf("%s has no new token that the cluster accepts: %s", path, rig.JSON(r))
	}
	if p.Read(path) != strings.Replace(content, old, token, 1) {
		p.t.Errorf("more than the token changed in %s:\n%s", path, p.Read(path))
	}
	wantFilesKept(p.t, before, p.Files("."), p.Path(path))
	wantHarmlessTerraform(p.t, p.Sandbox)
	return r
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// wantFilesKept fails for each file, other than those excepted, that was changed, added or removed.
func wantFilesKept(t *testing.T, before, after map[string]string, except ...string) {
	t.Helper()
	for path, content := range before {
		if now, ok := after[path]; (!ok || now != content) && !slices.Contains(except, path) {
			t.Errorf("%s was changed or removed", path)
		}
	}
	for path := range after {
		if _, ok := before[path]; !ok && !slices.Contains(except, path) {
			t.Errorf("%s was added", path)
		}
	}
}

// wantHarmlessTerraform checks that unwilt ran only read-only commands, and left no plan behind.
func wantHarmlessTerraform(t *testing.T, s *rig.Sandbox) {
	t.Helper()
	for _, call := range s.TerraformCalls() {
		line := strings.Join(call.Args, " ") + " "
		allowed := call.Subcommand() == "plan" && slices.Contains(call.Args, "-lock=false") && !slices.Contains(call.Args, "-destroy")
		for _, start := range []string{"show ", "state pull ", "workspace list ", "version "} {
			allowed = allowed || strings.HasPrefix(line, start)
		}
		if !allowed {
			t.Errorf("unwilt ran %s %s", call.Tool, line)
		}
		for _, arg := range call.Args {
			if plan, ok := strings.CutPrefix(arg, "-out="); ok && s.Exists(filepath.Dir(plan)) {
				t.Errorf("the folder of %s is left", plan)
			}
		}
	}
	for _, dir := range []string{s.Project, s.StateHome, s.Temp} {
		for path, content := range s.Files(dir) {
			if strings.HasPrefix(content, "PK\x03\x04") {
				t.Errorf("%s is a plan file", path)
			}
		}
	}
}

// wantTrouble ends the test unless a report's errors and warnings have exactly these codes, and returns them.
func wantTrouble(t *testing.T, r report.Report, codes ...report.Code) []report.Finding {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(r.Findings), func(f report.Finding) bool { return f.Severity == report.Info })
	if !slices.EqualFunc(found, codes, func(f report.Finding, code report.Code) bool { return f.Code == code }) {
		t.Fatalf("want %v, got %s\nrepairs: %s", codes, rig.JSON(r.Findings), rig.JSON(r.Repairs))
	}
	return found
}

// wantWording fails unless a finding's place, message or fix has each of texts.
func wantWording(t *testing.T, f report.Finding, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(f.Where+": "+f.Message+" "+f.Fix, text) {
			t.Errorf("no %q in %+v", text, f)
		}
	}
}

func TestTerraformRenewsATokenAndTouchesNothingElse(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		s := rig.New(t)
		stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Tool: tool, Dir: "infra", Token: rig.Expired})
		stack.SetVar("generation", 2)
		p := tokenStack{Sandbox: s, t: t, root: stack.Root, client: stack.Client, cluster: stack.Cluster}
		expired := wantTrouble(t, s.Unwilt("status", "--json").Exits(1).Report(), report.CredentialExpired)[0]
		wantWording(t, expired, "infra/kubeconfig.yaml", "module.gke_auth.data.external.token", "Run: unwilt fix")
		if calls := s.TerraformCalls(); len(calls) > 0 {
			t.Errorf("status ran %v", calls)
		}

		// The files that must stay as they are include the state and the provisioner's log.
		wantTrouble(t, p.wantRenewal(stack.Kubeconfig))
		s.Kubectl("--kubeconfig", stack.Kubeconfig, "get", "namespaces").OK()

		// The second time, the file's token is in no state, and nothing is remembered.
		s.Edit(stack.Kubeconfig, stack.CurrentToken(), stack.Client.Mint(rig.Token{Age: 90 * time.Minute}))
		p.Sandbox = s.With("UNWILT_STATE_DIR=" + filepath.Join(s.StateHome, "empty"))
		wantTrouble(t, p.wantRenewal(stack.Kubeconfig))
		p.Unwilt("fix").OK()
		if mints := stack.Client.Counts().Mints; mints != 3 {
			t.Errorf("an apply and two renewals took %d tokens", mints)
		}
		for _, call := range s.TerraformCalls() {
			if call.Tool != tool {
				t.Errorf("%s was run in a root of %s", call.Tool, tool)
			}
		}
	})
}

func TestTerraformRenewsWhereverTheTokenComesFromAndGoes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ code, exported, source string }{
		"count, into a local_sensitive_file": {
			source: "data.external.token[1]",
			code: `data "external" "token" {
  count   = 2
  program = var.mint
}
locals { token = data.external.token[1].result.token }
` + strings.Replace(toLocalFile, "local_file", "local_sensitive_file", 1),
		},
		"for_each with an awkward key, into content_base64": {
			source: `data.external.token["eu.west \"1\" ö"]`,
			code: `data "external" "token" {
  for_each = toset(["a", "eu.west \"1\" ö"])
  program  = var.mint
}
locals { token = data.external.token["eu.west \"1\" ö"].result.token }
` + strings.Replace(toLocalFile, "content  = local.kubeconfig", "content_base64 = base64encode(local.kubeconfig)", 1),
		},
		"a module with for_each, into sensitive_content": {
			source: `module.auth["b"].data.external.token`,
			code: `module "auth" {
  source   = "./auth"
  for_each = toset(["a", "b"])
  mint     = var.mint
}
locals { token = module.auth["b"].token }
` + strings.Replace(toLocalFile, "content ", "sensitive_content", 1),
		},
		"through a carrier, exported from an output": {
			source: "data.external.token", exported: "~/.kube/config",
			code: `data "external" "token" { program = var.mint }
resource "terraform_data" "carrier" { input = data.external.token.result.token }
locals { token = terraform_data.carrier.output }
` + toOutput,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
				s := rig.New(t)
				s.Write("auth/main.tf", mintedToken+"variable \"mint\" {}\noutput \"token\" { value = local.token }\n")
				p, file := newTokenStack(t, s, tool, c.code), "kubeconfig.yaml"
				p.root.Apply()
				if c.exported != "" {
					file = c.exported
					p.export(file)
				}
				r := p.wantRenewal(file)
				wantTrouble(t, r)
				if got := r.Credentials[0]; got.Source != c.source || got.RenewsWith != report.ByTerraform {
					t.Errorf("want a renewal from %s, got %+v", c.source, got)
				}
			})
		})
	}
}

func TestTerraformIgnoresFlagsAndLoggingFromTheEnvironment(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		p := newTokenStack(t, rig.New(t), tool, mintedToken+toLocalFile)
		p.root.Apply()
		// Each would leave a file in the project, or fail the run.
		p.Sandbox = p.With("TF_CLI_ARGS=-destroy", "TF_CLI_ARGS_plan=-generate-config-out=made.tf -refresh=false",
			"TF_CLI_ARGS_show=-no-such-flag", "TF_LOG=TRACE", "TF_LOG_PROVIDER=TRACE", "TF_LOG_PATH="+p.Path("trace.log"))
		p.Write("unwilt.yaml", "terraform: [{root: ., envFile: .env}]\n")
		p.Write(".env", "TF_CLI_ARGS_plan=-destroy\nTF_LOG_CORE=TRACE\nTF_LOG_PATH=core.log\n")
		p.wantRenewal("kubeconfig.yaml")
	})
}

func TestTerraformRunsWithTheUsersVariables(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		p := newTokenStack(t, rig.New(t), tool, mintedToken+toLocalFile+"variable \"region\" {}\nvariable \"team\" {}\nvariable \"zone\" {}\n")
		p.root.Apply("-var=region=eu", "-var=team=web", "-var=zone=b")
		p.client.Issue(rig.Token{})
		p.Env["TF_VAR_zone"] = "b"
		old := p.Read("kubeconfig.yaml")
		failed := wantTrouble(t, p.Unwilt("fix", "--json").Exits(1).Report(), report.CredentialRenewalFailed)[0]
		wantWording(t, failed, "variable", "varFiles")
		if p.Read("kubeconfig.yaml") != old {
			t.Error("a failed renewal changed the file")
		}

		p.Write("vars/dev.tfvars", "region = \"eu\"\n")
		p.Write(".env", "# the team's\r\nexport TF_VAR_team=\"web\"\r\n")
		p.Write("unwilt.yaml", "terraform: [{root: ., varFiles: [vars/dev.tfvars], envFile: .env}]\n")
		p.wantRenewal("kubeconfig.yaml")
	})
}

func TestTerraformRunsWithTheWorkspaceAndVariablesOfGardensEnvironment(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		p := newTokenStack(t, rig.New(t), tool, `variable "stage" {}
data "external" "token" {
  program = var.mint
  lifecycle {
    precondition {
      condition     = var.stage == terraform.workspace
      error_message = "These are another environment's variables."
    }
  }
}
locals { token = data.external.token.result.token }
`+strings.Replace(toLocalFile, "kubeconfig.yaml", "${var.stage}.kubeconfig", 1))
		p.Write("project.garden.yml", `kind: Project
name: demo
defaultEnvironment: dev
environments:
  - {name: dev, variables: {stage: dev}}
  - {name: prod, variables: {stage: prod}}
providers:
  - name: terraform
    initRoot: .
    workspace: ${environment.name}
    variables:
      stage: ${var.stage}
  - name: kubernetes
    kubeconfig: ${environment.name}.kubeconfig
    context: dev
`)
		for _, stage := range []string{"dev", "prod"} {
			p.root.Run("workspace", "new", stage).OK()
			p.root.Apply("-var=stage=" + stage)
		}
		// Garden last ran in prod, which is also the selected workspace.
		p.Write("garden.tfvars.json", `{"stage":"prod"}`)
		wantTrouble(t, p.wantRenewal("dev.kubeconfig"))
		wantTrouble(t, p.wantRenewal("prod.kubeconfig", "--env", "prod"))
	})
}

func TestTerraformNeverCreatesAWorkspace(t *testing.T) {
	t.Parallel()
	p := newTokenStack(t, rig.New(t), rig.Terraform, mintedToken+toLocalFile)
	p.root.Apply()
	p.Write("unwilt.yaml", "kubeconfigs: [kubeconfig.yaml]\nterraform: [{root: ., workspace: tpyo}]\n")
	for _, command := range [][]string{{"fix"}, {"doctor", "--plan"}} {
		p.With("TF_WORKSPACE=other").Unwilt(command...)
	}
	if p.Exists("terraform.tfstate.d") {
		t.Errorf("a workspace was made by %v", p.TerraformCalls())
	}
	wantHarmlessTerraform(t, p.Sandbox)
}

func TestTerraformRenewalNamesAHalfTypedFileAndGoesOnOnceItIsWhole(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		p := newTokenStack(t, rig.New(t), tool, mintedToken+toLocalFile)
		p.root.Apply()
		p.client.Issue(rig.Token{})
		old := p.TokenIn("kubeconfig.yaml", "dev")
		p.Write("extra.tf", "output \"half\" {\n  value = \n")
		service := p.Watch()
		wantWording(t, service.WaitForFinding(report.CredentialRenewalFailed), "extra.tf:")
		wantWording(t, service.WaitForFinding(report.ProjectUnreadable), "extra.tf:")
		if p.TokenIn("kubeconfig.yaml", "dev") != old {
			t.Error("a failed renewal changed the token")
		}

		// While paused, the schedule can be read before it is acted on: the edit must cancel a wait of minutes.
		p.Unwilt("pause").OK()
		for range 4 {
			p.Unwilt("fix").Exits(1)
		}
		due := func() bool { return !service.Report().Credentials[0].NextRenewalAt.After(time.Now()) }
		rig.Eventually(t, "a backoff", func() bool { return !due() })
		p.Write("extra.tf", "output \"half\" {\n  value = 1\n}\n")
		service.WaitForFinding(report.CredentialExpired)
		if !due() {
			t.Errorf("the mended code is not tried at once: %+v", service.Report().Credentials)
		}
		p.Unwilt("resume").OK()
		p.WaitForEvents(report.CredentialRenewed, 1)
		if p.cluster.WhoIs(t, p.TokenIn("kubeconfig.yaml", "dev")) != rig.DefaultSubject {
			t.Error("the cluster rejects the new token")
		}
		service.Stop().OK()
		wantHarmlessTerraform(t, p.Sandbox)
	})
}

func TestTerraformRenewalComesBeforeExpiryAndYieldsToAnApply(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Token: rig.Token{Age: 45 * time.Minute}})
	stack.Cache()
	old, garden := stack.CurrentToken(), s.Garden()
	service := s.Watch()
	stack.WaitForNewToken(old)
	wantWording(t, service.WaitForFinding(report.GardenProcessPinned), "restart Garden")
	if len(garden.Reloads()) > 0 || !s.Exists(rig.TerraformCache) {
		t.Error("a renewal refreshed Garden, which cannot help and may apply")
	}

	stack.Apply()
	applied := stack.CurrentToken()
	s.WaitForEvents(report.CredentialChanged, 1)
	service.Settled()
	if stack.CurrentToken() != applied || len(s.Timeline(report.CredentialRenewed, report.CredentialCopied, report.KubeconfigRestored)) != 1 {
		t.Errorf("the apply's token was not left alone: %s", rig.JSON(s.Timeline()))
	}
}

func TestTerraformFileThatIsMissingIsRestoredAndThenRenewed(t *testing.T) {
	t.Parallel()
	p := newTokenStack(t, rig.New(t), rig.Terraform, mintedToken+toLocalFile)
	p.root.Apply()
	p.client.Issue(rig.Token{})
	p.Remove("kubeconfig.yaml")
	wantWording(t, wantTrouble(t, p.Report("status"), report.KubeconfigMissing)[0], "local_file.kubeconfig")
	p.Unwilt("fix").OK()
	p.Kubectl("--kubeconfig", "kubeconfig.yaml", "get", "namespaces").OK()
}
