package observe

import (
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/tfcheck"
)

// CheckInput describes a root to the checks of Terraform code.
func CheckInput(p *project.Project, r *snapshot.Root) tfcheck.Input {
	return tfcheck.Input{
		Paths: p.Paths, Dir: r.Dir, DataDir: r.DataDir, Workspace: r.Workspace, Tofu: r.Tool == terraform.OpenTofu,
		VarFiles: slices.DeleteFunc(slices.Clone(r.Code.VarFiles), func(path string) bool { return !exists(path) }),
		State:    evidence(r),
		Getenv: func(name string) string {
			for _, pair := range r.Env {
				if value, ok := strings.CutPrefix(pair.Reveal(), name+"="); ok {
					return value
				}
			}
			return p.Getenv(name)
		},
	}
}

func evidence(r *snapshot.Root) *tfcheck.Evidence {
	if r.State == nil {
		return nil
	}
	return &tfcheck.Evidence{Tokens: r.State.Tokens, ClientCerts: r.State.ClientCerts}
}
