package terraform_test

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/terraform"
)

func TestMain(m *testing.M) { rig.Main(m) }

// tokenSource stands in for a cloud's token source: a program that gives a new opaque token on each read, with an
// expiry that is new too.
const tokenSource = `data "external" "token" {
  program = ["sh", "${path.root}/mint.sh"]
}
locals { token = data.external.token.result.token }
`

const mintScript = `n=101
until mkdir "$HOME/minted-$n" 2>/dev/null; do n=$((n + 1)); done
echo "{\"token\": \"opaque-token-$n\", \"expires_at\": \"2$n-01-01T00:00:00Z\"}"
`

// stack is a root that the real Terraform or OpenTofu has applied.
type stack struct {
	*rig.Sandbox
	t    *testing.T
	tool rig.Tool
	cli  *rig.Root
}

// newStack applies main.tf, which has tokenSource and then code.
func newStack(t *testing.T, s *rig.Sandbox, tool rig.Tool, code string, flags ...string) stack {
	t.Helper()
	rig.Need(t, tool)
	s.Write("mint.sh", mintScript)
	s.Write("main.tf", tokenSource+code)
	p := stack{Sandbox: s, t: t, tool: tool, cli: s.Init(tool, ".")}
	p.cli.Apply(flags...)
	return p
}

func (p stack) root() terraform.Root {
	folder := terraform.Inspect(p.Path(p.cli.Dir), func(name string) string { return p.Env[name] })
	return terraform.Root{Folder: folder, Workspace: terraform.DefaultWorkspace, Binary: filepath.Join(p.Bin, string(p.tool))}
}

func (p stack) runner() terraform.Runner {
	run := terraform.Runner{Home: p.Home, Timeout: rig.Patience, Plans: filepath.Join(p.StateHome, "plans")}
	for name, value := range p.Env {
		run.Environ = append(run.Environ, name+"="+value)
	}
	return run
}

func (p stack) state() *terraform.State {
	p.t.Helper()
	state, err := terraform.ReadState(p.Path(p.cli.Path("terraform.tfstate")), p.Path(p.cli.Dir))
	if err != nil {
		p.t.Fatal(err)
	}
	return state
}

// sources returns the sources of the tokens in state's outputs and kubeconfigs.
func (p stack) sources() []*terraform.Source {
	p.t.Helper()
	var sources []*terraform.Source
	state := p.state()
	for _, token := range state.OutputTokens {
		sources = append(sources, token.Source)
	}
	for _, rendering := range state.Renderings {
		sources = slices.AppendSeq(sources, maps.Values(rendering.Sources))
	}
	return sources
}

func (p stack) appendCode(code string) { p.Write("main.tf", p.Read("main.tf")+code+"\n") }
