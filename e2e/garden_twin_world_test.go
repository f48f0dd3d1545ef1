package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/rig"
)

// This file is one copy of the project that the twin run plays with.

var twinEnvironments = []string{"dev", "prod"}

// twinCheckout is the code of one branch.
type twinCheckout struct {
	// engine replaces a resource, nodes updates one, and allow does so from a file that the code reads.
	engine, nodes, allow string
	url                  string
	extras               []string
	comments             int
	broken               bool
}

func (c twinCheckout) code() string {
	var code strings.Builder
	code.WriteString(strings.NewReplacer(`"15"`, rig.JSON(c.engine), `"3"`, rig.JSON(c.nodes), "https://one", c.url).Replace(feedCode))
	code.WriteString(`variable "mint" { type = list(string) }
data "external" "token" { program = var.mint }
resource "terraform_data" "secret" { input = data.external.token.result.token }
resource "terraform_data" "firewall" { input = file("allow.txt") }
output "allow" { value = terraform_data.firewall.output }
output "token" { value = data.external.token.result.token }
` + strings.Repeat("# A comment.\n", c.comments))
	for _, name := range c.extras {
		fmt.Fprintf(&code, "resource \"terraform_data\" %q {}\n", name)
	}
	if c.broken {
		code.WriteString("output \"broken\" { value = var.undeclared }\n")
	}
	return code.String()
}

func (c twinCheckout) outputs() map[string]string {
	return map[string]string{"engine": c.engine, "nodes": c.nodes, "allow": c.allow, "url": c.url}
}

// twinResource is a resource in state. A replacement changes its id.
type twinResource struct{ id, input string }

// twinCopy has local state in a workspace for each environment, or shared state in a root for each.
type twinCopy struct {
	*rig.Sandbox
	t       *testing.T
	garden  *rig.GardenProject
	running *rig.RunningGarden
	client  *rig.Client
	// servers is nil for local state.
	servers map[string]*stateServer
}

func newTwinCopy(t *testing.T, shared bool, first twinCheckout) *twinCopy {
	t.Helper()
	c := &twinCopy{Sandbox: rig.New(t), t: t, client: rig.NewClient(t)}
	settings := []string{"initRoot: infra", "workspace: ${environment.name}"}
	if shared {
		settings = []string{"initRoot: ${environment.name}"}
		c.servers = map[string]*stateServer{"dev": newStateServer(t), "prod": newStateServer(t)}
	}
	writeGardenConfig(c.Sandbox, append(settings, "autoApply: true", "version: null")...)
	for _, env := range twinEnvironments {
		for _, dir := range slices.Compact([]string{c.dir(env), c.outsideDir(env)}) {
			c.write(dir, first)
			if shared {
				c.Write(dir+"/backend.tf", c.servers[env].block())
			}
			c.Init(rig.Terraform, dir).SetVar("mint", c.client.MintCommand())
		}
	}
	rig.Binary(t)
	c.garden = c.GardenProject()
	return c
}

func (c *twinCopy) dir(env string) string {
	if c.servers == nil {
		return "infra"
	}
	return env
}

// outsideDir is where an apply is made that is not Garden's: CI's checkout, or for local state the user's own.
func (c *twinCopy) outsideDir(env string) string {
	if c.servers == nil {
		return c.dir(env)
	}
	return filepath.Join(c.Root, "ci-"+env)
}

// write changes only the files that differ, each in one step, as git does.
func (c *twinCopy) write(dir string, checkout twinCheckout) {
	c.t.Helper()
	for name, text := range map[string]string{"main.tf": checkout.code(), "allow.txt": checkout.allow} {
		path := c.Path(filepath.Join(dir, name))
		if c.Exists(path) && c.Read(path) == text {
			continue
		}
		if err := os.Rename(c.Write(path+".new", text), path); err != nil {
			c.t.Fatal(err)
		}
	}
}

func (c *twinCopy) checkOut(checkout twinCheckout) {
	c.t.Helper()
	for _, env := range twinEnvironments {
		c.write(c.dir(env), checkout)
	}
}

// applyOutside applies the checkout without Garden, as CI would to a shared state.
func (c *twinCopy) applyOutside(env string, checkout twinCheckout, flags ...string) {
	c.t.Helper()
	s := c.In(c.outsideDir(env))
	if c.servers == nil {
		s = s.With("TF_WORKSPACE=" + env)
	}
	c.write(c.outsideDir(env), checkout)
	s.Tool(rig.Terraform, append([]string{"apply", "-auto-approve", "-input=false"}, flags...)...).OK()
}

// resources returns those in an environment's state, but for the one that holds the token.
func (c *twinCopy) resources(env string) map[string]twinResource {
	c.t.Helper()
	var state string
	if c.servers == nil {
		state = c.Read("infra/terraform.tfstate.d/" + env + "/terraform.tfstate")
	} else {
		state = c.servers[env].current()
	}
	all := map[string]twinResource{}
	for _, resource := range gjson.Get(state, `resources.#(type=="terraform_data")#`).Array() {
		values := resource.Get("instances.0.attributes")
		all[resource.Get("name").Str] = twinResource{values.Get("id").Str, values.Get("input.value").Str}
	}
	delete(all, "secret")
	return all
}

// twinChanges words what happened to some resources, as in "replace db".
func twinChanges(before, after map[string]twinResource) []string {
	var changes []string
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		switch was, now := before[name], after[name]; {
		case was == now:
		case was.id == "":
			changes = append(changes, "create "+name)
		case now.id == "":
			changes = append(changes, "destroy "+name)
		case was.id != now.id:
			changes = append(changes, "replace "+name+" "+now.input)
		default:
			changes = append(changes, "update "+name+" "+now.input)
		}
	}
	return changes
}

// deploy runs a one-shot Garden, or has the running one deploy, and returns what that did to the resources too.
func (c *twinCopy) deploy(env string, running bool) (rig.Deployment, []string) {
	c.t.Helper()
	before, deploy := c.resources(env), c.garden.TryDeploy
	if running {
		deploy = c.running.TryDeploy
	}
	d := deploy(env)
	return d, twinChanges(before, c.resources(env))
}

func (c *twinCopy) restartGarden() {
	c.t.Helper()
	if c.running != nil {
		c.running.Stop()
	}
	c.running = c.garden.Serve()
}
