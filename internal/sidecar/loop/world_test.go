package loop_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/fakegarden"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/system/command"
)

// layout is the kind of project that a world has.
type layout struct{ remote, autoApply, gateway bool }

// world is all that surrounds unwilt in a simulation, and knows the truth about it: a Garden project with one root,
// whose output n counts its applies, and a kubeconfig whose token a command renews. Terraform, Garden, the issuer and
// the cluster are stand-ins.
type world struct {
	*scene.Scene
	layout
	born time.Time
	// code are the resources in the checkout, and states those after each apply, by n.
	code   []string
	states [][]string
	plans  map[string]string

	issuerDown bool
	// needsShell makes the issuer refuse the service's own shell.
	needsShell bool
	tokens     map[string]*token
	mints      int

	gateway *scene.Gateway
	// cachedAt is the time in the file that Garden last wrote.
	cachedAt time.Time
}

type token struct {
	expiresAt time.Time
	revoked   bool
	// renewal says that unwilt got it, and that nothing has since taken it out of the file.
	renewal bool
}

func newWorld(t *testing.T, l layout) *world {
	s := scene.New(t)
	// Ahead of the real clock, a file that unwilt has just written can be told by its time.
	s.Wait(time.Hour)
	s.Tick = time.Microsecond
	w := &world{
		Scene: s, layout: l, born: s.Now(), code: []string{"db"}, plans: map[string]string{}, tokens: map[string]*token{},
		gateway: &scene.Gateway{Now: s.Now, Taken: map[int]bool{}},
	}
	s.Programs["terraform"], s.Programs["mint"] = w.playTerraform, w.mint
	s.Write("~/.garden/tools/terraform/1/terraform", "") // for a machine with none on PATH
	s.Write("project.garden.yml", fmt.Sprintf(`apiVersion: garden.io/v2
kind: Project
name: demo
environments: [{name: dev}]
providers:
  - {name: terraform, initRoot: infra, autoApply: %t}
  - {name: kubernetes, kubeconfig: kc.yaml, context: dev}
`, l.autoApply))
	s.Write("unwilt.yaml", fmt.Sprintf("gateway: %t\nrenew: [{user: dev, command: [mint]}]\n", l.gateway))
	if l.remote {
		s.Write("infra/backend.tf", "terraform {\n  backend \"s3\" {}\n}\n")
		s.Write("infra/.terraform/"+scene.State, `{"version": 3, "backend": {"type": "s3", "config": {"bucket": "b"}}}`)
	}
	w.edit(w.code)
	w.putToken(scene.Fresh)
	w.apply(w.code)
	w.runGarden()
	return w
}

func (w *world) n() int { return len(w.states) - 1 }

func (w *world) edit(resources []string) {
	w.code = resources
	blocks := []string{`output "n" { value = 0 }`}
	for _, name := range resources {
		blocks = append(blocks, fmt.Sprintf(`resource "terraform_data" %q {}`, name))
	}
	w.Write("infra/main.tf", strings.Join(blocks, "\n"))
}

func (w *world) state() string {
	return fmt.Sprintf(`{"version": 4, "serial": %d, "lineage": "l", "outputs": {"n": {"value": %[1]d, "type": "number"}},
		"resources": []}`, w.n())
}

// apply is anyone's apply of some resources.
func (w *world) apply(resources []string) {
	w.states = append(w.states, resources)
	if !w.remote {
		w.Write("infra/"+scene.State, w.state())
	}
}

// changes returns what an apply of the code would do to a state, as "create terraform_data.a".
func changes(code, state []string) (all []string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(code, state)))) {
		if !slices.Contains(state, name) {
			all = append(all, "create terraform_data."+name)
		} else if !slices.Contains(code, name) {
			all = append(all, "delete terraform_data."+name)
		}
	}
	return all
}

func (w *world) playTerraform(spec command.Spec) (string, error) {
	switch spec.Args[1] {
	case "state":
		return w.state(), nil
	case "show":
		return w.plans[spec.Args[len(spec.Args)-1]], nil
	case "plan":
		var listed []string
		for _, change := range changes(w.code, w.states[w.n()]) {
			verb, address, _ := strings.Cut(change, " ")
			listed = append(listed, fmt.Sprintf(
				`{"address": %q, "mode": "managed", "type": "terraform_data", "change": {"actions": [%q]}}`, address, verb))
		}
		for _, arg := range spec.Args {
			if file, isPlan := strings.CutPrefix(arg, "-out="); isPlan && slices.Contains(spec.Args, "-lock=false") {
				w.plans[file] = `{"format_version": "1.2", "resource_changes": [` + strings.Join(listed, ",") + `]}`
				return "", nil
			}
		}
	}
	w.T.Errorf("unwilt ran %q", spec.Args)
	return "", nil
}

func (w *world) newToken(age time.Duration) string {
	text := w.Token(age)
	w.tokens[text] = &token{expiresAt: w.Now().Add(time.Hour - age)}
	return text
}

// putToken is another program's write of the kubeconfig.
func (w *world) putToken(age time.Duration) {
	for _, t := range w.tokens {
		t.renewal = false
	}
	w.WriteToken(w.newToken(age))
}

func (w *world) revoke() {
	w.tokens[w.InFile()].revoked = true
	w.Cluster.Reject(w.InFile())
}

func (w *world) works(text string) bool {
	t := w.tokens[text]
	return t != nil && !t.revoked && t.expiresAt.After(w.Now())
}

// personsShell is a variable that the person's shell has, and the service's does not.
const personsShell = "AWS_PROFILE=mine"

func (w *world) mint(spec command.Spec) (string, error) {
	w.mints++
	if t := w.tokens[w.InFile()]; t.renewal && !t.revoked && t.expiresAt.Sub(w.Now()) > 30*time.Minute {
		w.T.Errorf("a token that unwilt had just got was renewed again")
	}
	if w.issuerDown || w.needsShell && !slices.Contains(spec.Env, personsShell) {
		return scene.Fails("the issuer is down")(spec)
	}
	text := w.newToken(0)
	w.tokens[text].renewal = true
	return text, nil
}

func (w *world) cacheFile() string { return fakegarden.CacheFile(w.Project.Paths.Project, "terraform") }

// cached returns Garden's file, and whether Garden would use it.
func (w *world) cached() (status fakegarden.Status, valid bool) {
	status, err := fakegarden.ReadStatus(w.cacheFile())
	return status, err == nil && w.Now().Sub(status.ResolvedAt) < time.Hour
}

// runGarden is a command of Garden's. With no valid file it resolves its provider, and under autoApply applies.
func (w *world) runGarden() {
	if _, valid := w.cached(); valid {
		return
	}
	if w.autoApply && len(changes(w.code, w.states[w.n()])) > 0 {
		w.apply(w.code)
	}
	w.Wait(time.Second)
	dir := w.Project.Paths.Project
	config := gardenbridge.Load(gardenbridge.Options{
		Paths: report.Paths{Project: dir}, ConfigFiles: []string{w.Path("project.garden.yml")}, Getenv: w.Project.Getenv,
	})
	w.cachedAt = w.Now().Truncate(time.Millisecond)
	status := fakegarden.Status{
		Outputs: fakegarden.Outputs{"n": float64(w.n())}, ResolvedAt: w.cachedAt,
		ConfigHash: config.Stacks("dev")[0].ConfigHashes[0],
	}
	w.Must(status.Write(w.cacheFile()))
	w.dateFiles()
}

// dateFiles gives what has just been written the time of the simulation.
func (w *world) dateFiles() {
	for _, path := range []string{w.cacheFile(), w.Path(scene.File)} {
		if info, err := os.Stat(path); err == nil && info.ModTime().Before(w.born) {
			now := w.Now()
			w.Must(os.Chtimes(path, now, now))
		}
	}
}
