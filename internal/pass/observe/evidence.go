package observe

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/tfcheck"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// CheckInput describes a root to the checks of Terraform code.
func CheckInput(p *project.Project, s *snapshot.Snapshot, r *snapshot.Root) tfcheck.Input {
	return checkInput(p, r, lastingContexts(s))
}

func checkInput(p *project.Project, r *snapshot.Root, lasting []tfcheck.Context) tfcheck.Input {
	return tfcheck.Input{
		Paths: p.Paths, Dir: r.Dir, DataDir: r.DataDir, Workspace: r.Workspace, Tofu: r.Tool == terraform.OpenTofu,
		VarFiles: slices.DeleteFunc(slices.Clone(r.Code.VarFiles), func(path string) bool { return !exists(path) }),
		State:    evidence(r), Contexts: lasting, ReadState: otherRoots(), Now: p.Now(),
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
	return new(evidenceIn(r.State, r.Dir, r.WrittenAt))
}

func evidenceIn(state *terraform.State, dir string, writtenAt time.Time) tfcheck.Evidence {
	e := tfcheck.Evidence{Tokens: state.Tokens, ClientCerts: state.ClientCerts, Logins: state.Logins,
		WrittenAt: writtenAt}
	for _, r := range state.Renderings {
		for _, name := range slices.Sorted(maps.Keys(r.Config.Contexts)) {
			user := r.Config.Users[r.Config.Contexts[name].User]
			if r.File == "" || user == nil {
				continue
			}
			c := tfcheck.Context{Root: dir, File: r.File, Name: name, Token: user.Credential.Token}
			if source := r.Sources[user.Name]; source != nil {
				c.Source = tfcode.WithoutKeys(source.Address)
			}
			e.Contexts = append(e.Contexts, c)
		}
	}
	return e
}

// lastingContexts lists the contexts that `unwilt credential` can keep serving.
func lastingContexts(s *snapshot.Snapshot) []tfcheck.Context {
	var list []tfcheck.Context
	for _, e := range s.Entries {
		if e.Token.Renewal.By == "" && e.User.Plugin == nil {
			continue
		}
		seen := map[string]bool{}
		for _, c := range e.Contexts {
			// A context that is spread over several files cannot be named by one.
			if c.Cluster != nil && c.File == e.File.Path && c.Cluster.File == c.File && !seen[c.Cluster.Server] {
				seen[c.Cluster.Server] = true
				list = append(list, tfcheck.Context{File: c.File, Name: c.Name, Server: c.Cluster.Server})
			}
		}
	}
	return list
}

// otherRoots returns a function that reads each state file once.
func otherRoots() func(string) *tfcheck.OtherRoot {
	read := map[string]*tfcheck.OtherRoot{}
	return func(path string) *tfcheck.OtherRoot {
		if _, done := read[path]; !done {
			read[path] = nil
			if state, err := terraform.ReadState(path, filepath.Dir(path)); err == nil {
				found := evidenceIn(state, filepath.Dir(path), stampOf(path).time())
				read[path] = &tfcheck.OtherRoot{Evidence: found, Outputs: state.Outputs}
			}
		}
		return read[path]
	}
}
