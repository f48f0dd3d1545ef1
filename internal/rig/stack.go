package rig

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/unwilt/unwilt/internal/rig/fakegarden"
)

//go:embed testdata/gke-auth
var stacks embed.FS

// Root is a Terraform root in a sandbox.
type Root struct {
	// Dir is relative to the project.
	Dir string

	s    *Sandbox
	tool Tool
}

// Init runs `init` in a folder of Terraform code that the test has written.
func (s *Sandbox) Init(tool Tool, dir string, flags ...string) *Root {
	s.t.Helper()
	Providers(s.t)
	root := &Root{Dir: dir, s: s, tool: tool}
	root.Run(append([]string{"init", "-input=false", "-no-color"}, flags...)...).OK()
	// With checksums in the lock file, every command reads each provider in full.
	if lock := root.Path(".terraform.lock.hcl"); s.savesTime() && s.Exists(lock) {
		s.Write(lock, checksums.ReplaceAllString(s.Read(lock), ""))
	}
	return root
}

var checksums = regexp.MustCompile(`(?s)  hashes = \[.*?\]\n`)

// Run runs the root's tool in its folder.
func (r *Root) Run(args ...string) Result {
	r.s.t.Helper()
	return r.s.In(r.Dir).With(r.s.thrift()...).Tool(r.tool, args...)
}

// Apply applies the root, which must succeed.
func (r *Root) Apply(flags ...string) {
	r.s.t.Helper()
	r.Run(append([]string{"apply", "-auto-approve", "-input=false", "-no-color"}, flags...)...).OK()
}

// Path returns the path, relative to the project, of a file in the root.
func (r *Root) Path(name string) string { return filepath.Join(r.Dir, name) }

// State returns the local state of the default workspace.
func (r *Root) State() string {
	r.s.t.Helper()
	return r.s.Read(r.Path("terraform.tfstate"))
}

// Outputs returns the outputs in State.
func (r *Root) Outputs() Outputs {
	r.s.t.Helper()
	outputs, err := fakegarden.StateOutputs([]byte(r.State()))
	check(r.s.t, err)
	return outputs
}

// Cache writes the file that Garden would write now for this root, and returns its absolute path.
func (r *Root) Cache() string {
	r.s.t.Helper()
	return r.s.WriteCache("terraform", r.Outputs(), time.Now())
}

// SetVar sets a variable in terraform.tfvars.json, without applying it.
func (r *Root) SetVar(name string, value any) {
	r.s.t.Helper()
	path, variables := r.Path("terraform.tfvars.json"), object{}
	if r.s.Exists(path) {
		check(r.s.t, json.Unmarshal([]byte(r.s.Read(path)), &variables))
	}
	variables[name] = value
	r.s.Write(path, JSON(variables)+"\n")
}

// JSON returns value on one line, which is also valid in YAML and HCL.
func JSON(value any) string { return string(must(json.Marshal(value))) }

// Stack says how to lay out the gke-auth stack. The zero value is Terraform, in the project's own folder.
type Stack struct {
	Tool Tool
	// Dir is the root's folder in the project.
	Dir string
	// Token is what the first apply gets. Later ones, and renewals, get the default until Client.Issue.
	Token Token
	// NoGarden leaves project.garden.yml out.
	NoGarden bool
	// NoAutoApply is for tests that count or hold plans, since under autoApply there is one of Garden's next apply too.
	NoAutoApply bool
	// Unapplied stops after `init`.
	Unapplied bool
}

// GKEAuth is testdata/gke-auth in a sandbox: a stand-in for a GKE stack, whose kubeconfig.yaml (context and
// user "dev") holds a token from the mint command. Raising the variable "generation" replaces the cluster, and
// each apply adds a line to provisioner.log. Its Garden project has autoApply.
type GKEAuth struct {
	*Root
	Client  *Client
	Cluster *Cluster
	// Kubeconfig is the rendered file, relative to the project.
	Kubeconfig string
}

// GKEAuth lays the stack out, wired to a new client and the shared cluster, and applies it.
func (s *Sandbox) GKEAuth(stack Stack) *GKEAuth {
	s.t.Helper()
	tool, dir := cmp.Or(stack.Tool, Terraform), cmp.Or(stack.Dir, ".")
	Need(s.t, tool)
	read := func(name string) string { return string(must(fs.ReadFile(stacks, "testdata/gke-auth/"+name))) }
	for _, name := range []string{"main.tf", "auth/main.tf"} {
		s.Write(filepath.Join(dir, name), read(name))
	}
	if !stack.NoGarden {
		s.Write("project.garden.yml", read("project.garden.yml"))
		s.Edit("project.garden.yml", "terraformRoot: .", "terraformRoot: "+dir)
		s.Edit("project.garden.yml", "autoApply: true", fmt.Sprint("autoApply: ", !stack.NoAutoApply))
	}
	g := &GKEAuth{Root: s.Init(tool, dir), Client: NewClient(s.t), Cluster: SharedCluster(s.t)}
	g.Kubeconfig = g.Path("kubeconfig.yaml")
	g.SetVar("server", g.Cluster.Server)
	g.SetVar("ca_file", g.Cluster.CAFile)
	g.SetVar("mint", g.Client.MintCommand())
	if !stack.Unapplied {
		g.Client.Issue(stack.Token)
		g.Apply()
		g.Client.Issue(Token{})
	}
	return g
}

// CurrentToken returns the token in the rendered kubeconfig.
func (g *GKEAuth) CurrentToken() string {
	g.s.t.Helper()
	return g.s.TokenIn(g.Kubeconfig, "dev")
}

// WaitForNewToken waits until the rendered kubeconfig has a token other than old, and returns it.
func (g *GKEAuth) WaitForNewToken(old string) (token string) {
	g.s.t.Helper()
	Eventually(g.s.t, "a new token in "+g.Kubeconfig, func() bool {
		if !g.s.Exists(g.Kubeconfig) {
			return false
		}
		token = g.CurrentToken()
		return token != old && token != ""
	})
	return token
}

// TokenIn returns a user's token, or else OIDC ID token, in a UTF-8 kubeconfig; "" if there is none.
func (s *Sandbox) TokenIn(path, user string) string {
	s.t.Helper()
	var file struct {
		Users []struct {
			Name string
			User struct {
				Token    string
				Provider struct{ Config map[string]string } `yaml:"auth-provider"`
			}
		}
	}
	check(s.t, yaml.Unmarshal([]byte(s.Read(path)), &file))
	for _, entry := range file.Users {
		if entry.Name == user {
			return cmp.Or(entry.User.Token, entry.User.Provider.Config["id-token"])
		}
	}
	return ""
}
