package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/rig"
)

// worldLayout is one way to keep the kubeconfigs of the environments dev and staging.
type worldLayout struct {
	name string
	// file is an environment's kubeconfig, with ENV for its name.
	file string
	// exported says that the person copies it from an output, and Terraform does not write it.
	exported bool
	// noGarden says that the selected workspace is the only environment in use.
	noGarden bool
	// live says that Garden and the clients read the live kubeconfig of each environment.
	live bool
}

var (
	sharedFileLayout = worldLayout{name: "one file for both", file: "infra/kubeconfig.yaml"}
	ownFileLayout    = worldLayout{name: "a file for each", file: "infra/ENV.yaml"}
	exportedLayout   = worldLayout{name: "exported files", file: "~/kube configs/ENV.yaml", exported: true}
	noGardenLayout   = worldLayout{name: "no Garden", file: "infra/kubeconfig.yaml", noGarden: true}
	liveLayout       = worldLayout{name: "live files", file: "infra/kubeconfig.yaml", live: true}

	worldEnvironments = []string{"dev", "staging"}
)

const worldContext = "main"

// twoClusters are real API servers, by environment. Both accept the same tokens, so nothing but unwilt keeps a
// deploy from going to the wrong one.
type twoClusters map[string]*rig.Cluster

// verdictWorld is a project with testdata/verdict/main.tf in infra, applied by real Terraform for both environments.
type verdictWorld struct {
	*rig.Sandbox
	worldLayout
	t        *testing.T
	root     *rig.Root
	client   *rig.Client
	clusters twoClusters
	doors    map[string]clusterDoor
	revoked  *sync.Map
	// states has what the last apply of each environment left, as version control would.
	states map[string]string
	// endApply lets the long apply finish; it is nil while there is none.
	endApply func()
}

func newVerdictWorld(t *testing.T, layout worldLayout, clusters twoClusters) *verdictWorld {
	t.Helper()
	w := &verdictWorld{
		Sandbox: rig.New(t), worldLayout: layout, t: t, client: rig.NewClient(t), clusters: clusters,
		doors: map[string]clusterDoor{}, revoked: &sync.Map{}, states: map[string]string{},
	}
	w.Write("infra/main.tf", w.Read(filepath.Join(rig.Checkout(), "e2e/testdata/verdict/main.tf")))
	w.root = w.Init(rig.Terraform, "infra")
	w.root.SetVar("mint", w.client.MintCommand())
	w.root.SetVar("file", filepath.Base(layout.file))
	if layout.exported {
		w.root.SetVar("file", "")
	}
	if !layout.noGarden {
		path := strings.NewReplacer("ENV", "${environment.name}", "~", "${local.env.HOME}").Replace(w.clientsFile("ENV"))
		w.Write("project.garden.yml", `apiVersion: garden.io/v2
kind: Project
name: demo
environments: [{name: dev}, {name: staging}]
providers:
  - {name: terraform, initRoot: infra, version: null, workspace: "${environment.name}"}
  - {name: kubernetes, context: main, kubeconfig: "`+path+`"}
`)
	}
	for _, env := range []string{"staging", "dev"} {
		w.rebuild(env)
		w.export(env)
	}
	w.selectWorkspace("dev")
	t.Cleanup(w.finishApply)
	return w
}

func (w *verdictWorld) kubeconfig(env string) string { return strings.ReplaceAll(w.file, "ENV", env) }

// clientsFile returns the kubeconfig that an environment's clients are given.
func (w *verdictWorld) clientsFile(env string) string {
	if w.live {
		return ".unwilt/" + env + ".kubeconfig"
	}
	return w.kubeconfig(env)
}

func (w *verdictWorld) state(env string) string {
	return "infra/terraform.tfstate.d/" + env + "/terraform.tfstate"
}

// content returns what a file has, or "" if there is none.
func (w *verdictWorld) content(path string) string {
	data, _ := os.ReadFile(w.Path(path))
	return string(data)
}

// selectWorkspace writes what `terraform workspace select` does.
func (w *verdictWorld) selectWorkspace(env string) { w.Write("infra/.terraform/environment", env) }

func (w *verdictWorld) startApply(env string, flags ...string) *rig.Process {
	w.finishApply()
	if state := w.content(w.state(env)); state != "" && !json.Valid([]byte(state)) {
		w.Write(w.state(env), w.states[env]) // Terraform would refuse it
	}
	args := append([]string{"apply", "-auto-approve", "-input=false", "-no-color"}, flags...)
	return w.In("infra").With("TF_WORKSPACE="+env).Start(rig.Need(w.t, rig.Terraform), args...)
}

func (w *verdictWorld) apply(env string) {
	w.startApply(env).Wait().OK()
	w.states[env] = w.Read(w.state(env))
}

// startLongApply returns once an apply holds the lock and has deleted the file that it renders.
func (w *verdictWorld) startLongApply(env string) {
	gate := filepath.Join(w.Root, "gate-"+rand.Text())
	verdictMust(w.t, syscall.Mkfifo(gate, 0o600))
	apply := w.startApply(env, "-var", "work=cat "+gate)
	var writer *os.File
	rig.Eventually(w.t, "the apply's long step", func() bool {
		writer, _ = os.OpenFile(gate, os.O_WRONLY|syscall.O_NONBLOCK, 0) // this fails until there is a reader
		return writer != nil
	})
	w.endApply = func() {
		writer.Close()
		if apply.Wait().Code == 0 {
			w.states[env] = w.Read(w.state(env))
		}
	}
}

func (w *verdictWorld) finishApply() {
	if end := w.endApply; end != nil {
		w.endApply = nil
		end()
	}
}

// rebuild gives an environment's cluster a new address and CA, and applies that.
func (w *verdictWorld) rebuild(env string) {
	w.finishApply()
	if old, open := w.doors[env]; open {
		old.shut()
	}
	w.doors[env] = openClusterDoor(w.t, w.clusters[env], w.revoked)
	clusters := map[string]map[string]string{}
	for name, door := range w.doors {
		clusters[name] = map[string]string{"server": door.URL, "ca": door.ca}
	}
	w.root.SetVar("clusters", clusters)
	w.apply(env)
}

// export writes an environment's kubeconfig as its last apply had it.
func (w *verdictWorld) export(env string) {
	var state struct {
		Outputs struct{ Kubeconfig struct{ Value string } }
	}
	verdictMust(w.t, json.Unmarshal([]byte(w.states[env]), &state))
	w.Write(w.kubeconfig(env), state.Outputs.Kubeconfig.Value)
}

// logGardenCommand writes the line that Garden logs for a command. TestGardenEnvironmentThatWasJustUsedIsRenewed has
// Garden write it.
func (w *verdictWorld) logGardenCommand(env string) {
	w.Write(".garden/logs/deploy.debug."+env+".log", fmt.Sprintf("[%s] Starting command run in environment %s.default\n",
		time.Now().UTC().Format(time.RFC3339), env))
}
