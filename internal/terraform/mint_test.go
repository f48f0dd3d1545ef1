package terraform_test

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/terraform"
)

// reread reads the first source in state again, and returns its new token too.
func (p stack) reread() (terraform.Minted, string) {
	p.t.Helper()
	before, source := p.cli.State(), p.sources()[0]
	minted, err := p.runner().Reread(p.t.Context(), p.root(), source)
	if err != nil {
		p.t.Fatal(err)
	}
	token, expiresAt, err := minted.Token(source)
	if err != nil || token.Empty() || strings.Contains(before, token.Reveal()) || !expiresAt.After(source.ExpiresAt) {
		p.t.Fatalf("got %q until %v: %v", token.Reveal(), expiresAt, err)
	}
	if p.cli.State() != before {
		p.t.Error("the plan changed state")
	}
	return minted, token.Reveal()
}

func TestRereadGivesTheOutputsThatDependOnTheSourceAndNoOthers(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		s := rig.New(t)
		s.Write("wrap/main.tf", "variable \"in\" {}\noutput \"out\" { value = upper(var.in.token) }\n"+
			"output \"host\" { value = var.in.host }\n")
		s.Write("source_override.tf", "data \"external\" \"token\" {\n"+
			"  query = { a = data.external.upstream.result.token, b = length(var.host) > 0 }\n}\n")
		p := newStack(t, s, tool, `variable "host" { default = "default.test" }
data "external" "upstream" { program = ["sh", "-c", "echo {\\\"token\\\": \\\"run-of-process-$$\\\"}"] }
resource "terraform_data" "beside" { input = "beside" }
resource "terraform_data" "carrier" { input = local.token }
locals { pair = { token = local.token, host = var.host } }
module "wrap" {
  source = "./wrap"
  in     = local.pair
}
output "a_token" { value = local.token }
output "hash" { value = sha256(local.token) }
output "upper" { value = module.wrap.out }
output "login" { value = { host = var.host, url = "${local.token}@${var.host}", short = substr(local.token, 13, 3) } }
output "untargeted" { value = base64encode("${terraform_data.beside.output}:${local.token}") }
output "carried" { value = terraform_data.carrier.output }
output "until" { value = data.external.token.result.expires_at }
output "upstream" { value = data.external.upstream.result.token }
output "host" { value = module.wrap.host }
`, "-var=host=applied.test")
		minted, token := p.reread()
		want := map[string]any{
			"a_token": token, "carried": token, "upper": strings.ToUpper(token), "until": "2" + token[13:] + "-01-01T00:00:00Z",
			"hash":       fmt.Sprintf("%x", sha256.Sum256([]byte(token))),
			"login":      map[string]string{"host": "applied.test", "url": token + "@applied.test", "short": token[13:]},
			"untargeted": base64.StdEncoding.EncodeToString([]byte("beside:" + token)),
		}
		if names := minted.Outputs.Names(); !slices.Equal(names, slices.Sorted(maps.Keys(want))) {
			t.Errorf("got the outputs %v", names)
		}
		for name, value := range want {
			if got := minted.Outputs[name].Reveal(); got != rig.JSON(value) {
				t.Errorf("%s is %s, want %s", name, got, rig.JSON(value))
			}
		}
	})
}

func TestRereadFollowsAnUnappliedMove(t *testing.T) {
	t.Parallel()
	const inModule = "module \"auth\" { source = \"./auth\" }\noutput \"t\" { value = module.auth.t }\n"
	moved := func(from, to string) string { return "moved {\n  from = " + from + "\n  to = " + to + "\n}" }
	for name, c := range map[string]struct {
		code string
		edit func(stack)
	}{
		"another resource is renamed": {database + tokenOutput, func(p stack) {
			p.Edit("main.tf", `"db"`, `"store"`)
			p.appendCode(moved("terraform_data.db", "terraform_data.store"))
		}},
		"another resource gets a count": {database + tokenOutput, func(p stack) {
			p.Edit("main.tf", `input = "v1"`, "count = 2")
		}},
		"another resource gets a for_each": {database + tokenOutput, func(p stack) {
			p.Edit("main.tf", `input = "v1"`, `for_each = toset(["a b"])`)
			p.appendCode(moved("terraform_data.db", `terraform_data.db["a b"]`))
		}},
		"the source gets a count": {tokenOutput, func(p stack) {
			p.Edit("main.tf", "  program", "  count = 1\n  program")
			p.Edit("main.tf", "token.result", "token[0].result")
		}},
		"the source's module is renamed": {inModule, func(p stack) {
			p.Write("main.tf", strings.ReplaceAll(strings.ReplaceAll(inModule, `"auth"`, `"login"`), ".auth", ".login"))
			p.appendCode(moved("module.auth", "module.login"))
			p.cli.Run("get").OK()
		}},
		"the source's module gets a count": {inModule, func(p stack) {
			p.Write("main.tf", "module \"auth\" {\n  source = \"./auth\"\n  count = 1\n}\n"+
				"output \"t\" { value = module.auth[0].t }\n")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
				s := rig.New(t)
				s.Write("auth/main.tf", tokenSource+database+tokenOutput)
				p := newStack(t, s, tool, c.code)
				c.edit(p)
				if minted, token := p.reread(); minted.Outputs["t"].Reveal() != strconv.Quote(token) {
					t.Errorf("the output is %s, and the token %s", minted.Outputs["t"].Reveal(), token)
				}
			})
		})
	}
}

func TestATokenRequestSaysWhatWouldReissueIt(t *testing.T) {
	t.Parallel()
	p := newStack(t, rig.New(t), rig.Terraform, kubernetesProvider(t)+`resource "kubernetes_service_account_v1" "ci" {
  metadata { generate_name = "ci-" }
}
resource "kubernetes_token_request_v1" "ci" {
  metadata { name = kubernetes_service_account_v1.ci.metadata[0].name }
}
output "t" { value = nonsensitive(kubernetes_token_request_v1.ci.token) }
`)
	run := p.runner()
	run.Run = func(context.Context, command.Spec) ([]byte, error) { return nil, errors.New("a program was run") }
	_, err := run.Reread(t.Context(), p.root(), p.sources()[0])
	for _, want := range []string{"kubernetes_token_request_v1.ci", "apply that replaces it", "kubectl create token"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in %v", want, err)
		}
	}
}

func TestOpenTofuGetsItsPassphraseFromAVariableFile(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	rig.Need(t, rig.Tofu)
	s.Write("secret.tfvars", "passphrase = \"correct-horse-battery-staple\"\n")
	s.Write("mint.sh", mintScript)
	s.Write("main.tf", tokenSource+tokenOutput+`variable "passphrase" { sensitive = true }
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase    = var.passphrase
      iterations    = 200000
      hash_function = "sha256"
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
    plan { method = method.aes_gcm.method }
  }
}
`)
	p := stack{Sandbox: s, t: t, tool: rig.Tofu, cli: s.Init(rig.Tofu, ".", "-var-file=secret.tfvars")}
	p.cli.Apply("-var-file=secret.tfvars")
	root := p.root()
	if _, err := p.runner().Pull(t.Context(), root); err == nil {
		t.Fatal("state was read without the passphrase")
	}
	root.VarFiles = []string{s.Path("secret.tfvars")}
	state, err := p.runner().Pull(t.Context(), root)
	if err != nil {
		t.Fatal(err)
	}
	old := state.OutputTokens[0]
	minted, err := p.runner().Reread(t.Context(), root, old.Source)
	if err != nil {
		t.Fatal(err)
	}
	if token, _, err := minted.Token(old.Source); err != nil || token.Equal(old.Token) {
		t.Errorf("no new token: %v", err)
	}
}

func TestATokenIsRefusedIfItsSourcesOwnConditionFails(t *testing.T) {
	t.Parallel()
	rig.EachTool(t, func(t *testing.T, tool rig.Tool) {
		p := newStack(t, rig.New(t), tool, tokenOutput+"variable \"stage\" { default = \"prod\" }\n")
		p.Edit("main.tf", "  program", `  lifecycle {
    precondition {
      condition     = var.stage == "dev"
      error_message = "These are another environment's variables."
    }
  }
  program`)
		_, err := p.runner().Reread(t.Context(), p.root(), p.sources()[0])
		if err == nil || !strings.Contains(err.Error(), "condition of data.external.token") {
			t.Errorf("got %v", err)
		}
	})
}
