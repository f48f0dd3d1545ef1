package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// hostedService stands in for HCP Terraform: one workspace with remote execution, whose state can be read. It
// refuses whatever would change something, and remembers it.
type hostedService struct {
	state string

	mu     sync.Mutex
	writes []string
}

func (h *hostedService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.writes = append(h.writes, r.Method+" "+r.URL.Path)
		http.Error(w, "read only", http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", "application/vnd.api+json")
	w.Header().Set("TFP-API-Version", "2.6")
	const workspace = `{"type": "workspaces", "id": "ws-1", "attributes": {"name": "dev", "execution-mode": "remote",
		"operations": true, "terraform-version": "latest",
		"permissions": {"can-queue-run": true, "can-queue-apply": true, "can-update": true}}}`
	switch strings.TrimPrefix(r.URL.Path, "/api/v2/") {
	case "ping":
		w.WriteHeader(http.StatusNoContent)
	case "organizations/demo/entitlement-set":
		fmt.Fprint(w, `{"data": {"type": "entitlement-sets", "id": "org-1", "attributes": {"operations": true}}}`)
	case "organizations/demo/workspaces":
		fmt.Fprintf(w, `{"data": [%s], "meta": {"pagination": {"current-page": 1, "total-pages": 1}}}`, workspace)
	case "organizations/demo/workspaces/dev", "workspaces/ws-1":
		fmt.Fprintf(w, `{"data": %s}`, workspace)
	case "workspaces/ws-1/vars", "workspaces/ws-1/all-vars":
		fmt.Fprint(w, `{"data": []}`)
	case "workspaces/ws-1/current-state-version":
		fmt.Fprintf(w, `{"data": {"type": "state-versions", "id": "sv-1",
			"attributes": {"hosted-state-download-url": "http://%s/api/v2/download"}}}`, r.Host)
	case "download":
		fmt.Fprint(w, h.state)
	default:
		http.NotFound(w, r)
	}
}

func (h *hostedService) written() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.writes)
}

func TestAHostedBackendPlansOnThisMachineAndIsSentNothing(t *testing.T) {
	t.Parallel()
	for name, block := range map[string]string{"a cloud block": "cloud", "the remote backend": `backend "remote"`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
				p := newTokenStack(t, rig.New(t), tool, mintedToken+toLocalFile)
				p.root.Apply()
				service := &hostedService{state: p.root.State()}
				server := httptest.NewServer(service)
				t.Cleanup(server.Close)
				p.Remove("terraform.tfstate")
				p.Write("~/.terraformrc", p.Read("~/.terraformrc")+fmt.Sprintf(
					"host \"localhost\" {\n  services = { \"tfe.v2\" = %[1]q, \"tfe.v2.1\" = %[1]q, \"state.v2\" = %[1]q }\n}\n"+
						"credentials \"localhost\" { token = \"stand-in\" }\n", server.URL+"/api/v2/"))
				p.Write("backend.tf", "terraform {\n  "+block+" {\n    hostname = \"localhost\"\n"+
					"    organization = \"demo\"\n    workspaces { name = \"dev\" }\n  }\n}\n")
				p.Write("unwilt.yaml", "kubeconfigs: [kubeconfig.yaml]\nterraform: [{root: .}]\n")
				p.Init(tool, ".")

				p.wantRenewal("kubeconfig.yaml")
				if writes := service.written(); len(writes) > 0 {
					t.Errorf("the service was sent %v", writes)
				}
			})
		})
	}
}

// terragruntModule mints only for dev, and its default is prod.
const terragruntModule = tokenStackHead + `variable "stage" { default = "prod" }
variable "kubeconfig" { type = string }
data "external" "token" { program = var.stage == "dev" ? var.mint : ["false"] }
locals { token = data.external.token.result.token }
resource "local_file" "kubeconfig" {
  filename = var.kubeconfig
  content  = local.kubeconfig
}
`

const stageDependency = "dependency \"base\" {\n  config_path = \"../base\"\n}\n"

// newTerragruntUnit has the real Terragrunt apply live/app, whose input "stage" is an expression, and live/base,
// whose output "stage" is dev.
func newTerragruntUnit(t *testing.T, blocks, stage string) tokenStack {
	t.Helper()
	terragrunt := rig.Need(t, "terragrunt")
	rig.Need(t, rig.Tofu)
	s := rig.New(t)
	// What Terragrunt itself runs stays out of the log of unwilt's calls.
	s.Env["TG_TF_PATH"] = rig.Need(t, rig.Terraform)
	s.Remove(filepath.Join(s.Bin, string(rig.Tofu)))
	p := tokenStack{Sandbox: s, t: t, client: rig.NewClient(t), cluster: rig.SharedCluster(t)}
	s.Write("modules/app/main.tf", terragruntModule)
	s.Write("live/base/main.tf", "output \"stage\" { value = \"dev\" }\n")
	s.Write("live/base/terragrunt.hcl", "")
	s.Write("live/app/dev.tfvars", "stage = \"dev\"\n")
	s.Write("live/app/terragrunt.hcl", fmt.Sprintf("%s\ninputs = {\n  stage = %s\n  server = %q\n  ca = %q\n"+
		"  mint = %s\n  kubeconfig = %q\n}\n",
		blocks, stage, p.cluster.Server, inBase64(p.cluster.CA.PEM), rig.JSON(p.client.MintCommand()),
		s.Path("kubeconfig.yaml")))
	s.Write("unwilt.yaml", "kubeconfigs: [kubeconfig.yaml]\n")
	p.client.Issue(rig.Expired)
	for _, unit := range []string{"live/base", "live/app"} {
		s.In(unit).Tool("terragrunt", "apply", "-auto-approve").OK()
	}
	p.client.Issue(rig.Token{})
	s.Script(filepath.Join(s.Bin, "terragrunt"), fmt.Sprintf("echo \"$*\" >>~/terragrunt.log\nexec %s \"$@\"", terragrunt))
	return p
}

func terragruntSource(more string) string {
	return "terraform {\n  source = \"../../modules/app\"\n" + more + "}\n"
}

func TestTerragruntsInputsReachThePlan(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ blocks, stage string }{
		"an input that overrides a default":  {terragruntSource(""), `"dev"`},
		"an input that is meant to be empty": {terragruntSource(""), "\"dev\"\n  prefix = \"\""},
		"a dependency's real output":         {terragruntSource("") + stageDependency, "dependency.base.outputs.stage"},
		"a variable file in extra_arguments": {terragruntSource(`extra_arguments "stage" {
  commands           = get_terraform_commands_that_need_vars()
  required_var_files = ["${get_terragrunt_dir()}/dev.tfvars"]
}
`), `"overridden"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newTerragruntUnit(t, c.blocks, c.stage)
			p.wantRenewal("kubeconfig.yaml")
			if calls := p.Read("~/terragrunt.log"); strings.ReplaceAll(calls, "render --json\n", "") != "" {
				t.Errorf("Terragrunt was run as %q", calls)
			}
		})
	}
}

func TestNothingIsMintedWithGuessedTerragruntInputs(t *testing.T) {
	t.Parallel()
	const unit = "live/app/terragrunt.hcl"
	for name, c := range map[string]struct {
		change func(tokenStack)
		cause  string
	}{
		"terragrunt is not installed": {
			func(p tokenStack) { p.Remove(filepath.Join(p.Bin, "terragrunt")) }, "not installed",
		},
		"a dependency has mock outputs": {
			func(p tokenStack) {
				p.Edit(unit, "  config_path", "  mock_outputs = { stage = \"dev\" }\n  config_path")
			},
			"mock_outputs",
		},
		"a dependency's outputs cannot be read": {
			func(p tokenStack) { p.Remove("live/base/.terragrunt-cache") }, `input "stage" is empty`,
		},
		"an input does not evaluate": {
			func(p tokenStack) {
				p.Edit(unit, stageDependency, "")
				p.Edit(unit, "dependency.base.outputs.stage", "local.missing")
			}, "reports an error",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newTerragruntUnit(t, terragruntSource("")+stageDependency, "dependency.base.outputs.stage")
			c.change(p)
			r := p.Unwilt("fix", "--json").Exits(1).Report()
			failed := rig.Findings(r, report.CredentialRenewalFailed)
			if len(failed) != 1 {
				t.Fatalf("got %s", rig.JSON(r.Findings))
			}
			wantWording(t, failed[0], "nothing was planned", c.cause)
			if calls := p.TerraformCalls(); len(calls) > 0 || p.client.Counts().Mints != 1 {
				t.Errorf("%d tokens were minted, by %v", p.client.Counts().Mints, calls)
			}
		})
	}
}

func TestAKubeconfigIsRenewedWhileAMoveWaitsForAnApply(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		p := newTokenStack(t, rig.New(t), tool, mintedToken+toLocalFile+"resource \"terraform_data\" \"node\" {}\n")
		p.root.Apply()
		p.Edit("main.tf", `"node" {}`, `"node" { count = 2 }`)
		p.Edit("main.tf", `"local_file" "kubeconfig"`, `"local_file" "config"`)
		p.Write("moved.tf", "moved {\n  from = local_file.kubeconfig\n  to   = local_file.config\n}\n")
		p.wantRenewal("kubeconfig.yaml")
	})
}
