package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/seed"
)

const (
	// stepsVariable sets the number of steps in all. They are shared out among walks that run side by side.
	stepsVariable = "UNWILT_TEST_STEPS"
	longestWalk   = 250
	otherContext  = "other"
)

// walk is a world in which things go wrong, with the model of what the person is using.
type walk struct {
	*verdictWorld
	random *rand.Rand
	node   *gardensClient
	// ids tells the clusters apart, by environment.
	ids map[string]string
	// selected is Terraform's workspace, asked the value of --env, and logged says that Garden has run in staging.
	selected, asked string
	logged          bool
	// versions has all that each kubeconfig has held.
	versions map[string][]string
	last     report.Report
	history  []string
}

// mishap is one step. It is given an environment, usually one in use.
type mishap struct {
	name   string
	weight int
	do     func(w *walk, env string)
}

var mishaps = []mishap{
	{"delete the kubeconfig", 6, func(w *walk, env string) { os.Remove(w.Path(w.kubeconfig(env))) }},
	{"truncate the kubeconfig", 6, func(w *walk, env string) { w.truncate(w.kubeconfig(env)) }},
	{"restore an earlier kubeconfig", 8, (*walk).restoreKubeconfig},
	{"overwrite the kubeconfig with the other environment's", 4, func(w *walk, env string) {
		w.Write(w.kubeconfig(env), w.content(w.kubeconfig(otherEnvironment(env))))
	}},
	{"delete the state", 3, func(w *walk, env string) { w.finishApply(); os.Remove(w.Path(w.state(env))) }},
	{"truncate the state", 3, func(w *walk, env string) { w.finishApply(); w.truncate(w.state(env)) }},
	{"restore the state's backup", 3, func(w *walk, env string) {
		w.finishApply()
		w.Write(w.state(env), cmp.Or(w.content(w.state(env)+".backup"), w.states[env]))
	}},
	{"switch to a context of the other cluster", 4, editing((*walk).switchContext)},
	{"point the context at the other cluster", 3, editing(func(w *walk, env string, c *api.Config) {
		c.Clusters[worldContext] = w.directly(otherEnvironment(env))
	})},
	{"delete the context", 3, editing(func(_ *walk, _ string, c *api.Config) { delete(c.Contexts, worldContext) })},
	{"unset the current context", 3, editing(func(_ *walk, _ string, c *api.Config) { c.CurrentContext = "" })},
	{"switch the workspace", 6, func(w *walk, _ string) {
		w.selected = otherEnvironment(w.selected)
		w.selectWorkspace(w.selected)
	}},
	{"switch --env", 8, func(w *walk, _ string) { w.asked = []string{"", "", "dev", "staging"}[w.random.IntN(4)] }},
	{"run Garden in staging", 4, func(w *walk, _ string) { w.logged = true; w.logGardenCommand("staging") }},
	{"expire the token", 6, editing(func(w *walk, _ string, c *api.Config) {
		c.AuthInfos[worldContext] = &api.AuthInfo{Token: w.client.Mint(rig.Expired)}
	})},
	{"expire the token in state too", 1, func(w *walk, env string) {
		w.finishApply()
		w.client.Issue(rig.Expired)
		w.apply(env)
		w.client.Issue(rig.Token{})
	}},
	{"revoke the token", 3, func(w *walk, env string) {
		if user := w.load(env).AuthInfos[worldContext]; user != nil {
			w.revoked.Store(user.Token, true)
		}
	}},
	{"apply", 1, func(w *walk, env string) { w.apply(env) }},
	{"rebuild the cluster", 3, func(w *walk, env string) { w.rebuild(env) }},
	{"start a long apply", 2, func(w *walk, env string) { w.startLongApply(env) }},
}

func otherEnvironment(env string) string {
	return worldEnvironments[1-slices.Index(worldEnvironments, env)]
}

// load returns an environment's kubeconfig as kubectl reads it, or an empty one.
func (w *walk) load(env string) *api.Config {
	config, err := clientcmd.Load([]byte(w.content(w.kubeconfig(env))))
	if err != nil {
		return api.NewConfig()
	}
	return config
}

// editing changes a kubeconfig with the library behind `kubectl config`.
func editing(change func(w *walk, env string, c *api.Config)) func(*walk, string) {
	return func(w *walk, env string) {
		config := w.load(env)
		change(w, env, config)
		text, err := clientcmd.Write(*config)
		verdictMust(w.t, err)
		w.Write(w.kubeconfig(env), string(text))
	}
}

// directly returns a cluster under the API server's own address, which no state has.
func (w *walk) directly(env string) *api.Cluster {
	return &api.Cluster{Server: w.clusters[env].Server, CertificateAuthorityData: []byte(w.clusters[env].CA.PEM)}
}

// switchContext does what a cloud's get-credentials does to the file in KUBECONFIG.
func (w *walk) switchContext(env string, c *api.Config) {
	c.Clusters[otherContext] = w.directly(otherEnvironment(env))
	c.AuthInfos[otherContext] = &api.AuthInfo{Token: w.client.Mint(rig.Token{Lifetime: 24 * time.Hour})}
	c.Contexts[otherContext] = &api.Context{Cluster: otherContext, AuthInfo: otherContext}
	c.CurrentContext = otherContext
}

// truncate cuts a file off, and dates that a minute back, so that unwilt does not wait for the rest.
func (w *walk) truncate(path string) {
	text, then := w.content(path), time.Now().Add(-time.Minute)
	verdictMust(w.t, os.Chtimes(w.Write(path, text[:w.random.IntN(len(text)+1)*w.random.IntN(2)]), then, then))
}

func (w *walk) restoreKubeconfig(env string) {
	if versions := w.versions[w.kubeconfig(env)]; len(versions) > 0 {
		w.Write(w.kubeconfig(env), versions[w.random.IntN(len(versions))])
	}
}

// inUse is the model's list of the environments in use.
func (w *walk) inUse() []string {
	switch {
	case w.noGarden:
		return []string{w.selected}
	case w.asked != "":
		return []string{w.asked}
	case w.logged:
		return worldEnvironments
	default:
		return []string{"dev"}
	}
}

// somethingIsWrong reports whether there is a fault that the clients need not feel: a state that is not what its last
// apply left, a rendered file with no current context, or a cluster under an address and CA that no state knows.
func (w *walk) somethingIsWrong() bool {
	stateIsOff := func(env string) bool { return w.endApply == nil && w.content(w.state(env)) != w.states[env] }
	fileIsOff := func(env string) bool {
		config := w.load(env)
		cluster := config.Clusters[worldContext]
		return !w.exported && config.Contexts[config.CurrentContext] == nil ||
			cluster != nil && cluster.Server == w.clusters[env].Server
	}
	return slices.ContainsFunc(worldEnvironments, stateIsOff) || slices.ContainsFunc(w.inUse(), fileIsOff)
}

// putRight undoes all that went wrong, as someone would who has copies of everything.
func (w *walk) putRight() {
	w.finishApply()
	w.logged = false
	os.RemoveAll(w.Path(".garden/logs"))
	for _, env := range []string{otherEnvironment(w.inUse()[0]), w.inUse()[0]} {
		w.Write(w.state(env), w.states[env])
		w.export(env)
	}
}

// step takes the next step, and names it. After trouble, that is more often than not an attempt to mend it.
func (w *walk) step() string {
	troubled := w.last.Verdict != report.VerdictOK && len(w.history) > 0
	advised := slices.IndexFunc(w.last.Findings, func(f report.Finding) bool { return f.Run != "" })
	switch draw := w.random.IntN(10); {
	case troubled && draw < 2 && advised >= 0:
		command := w.last.Findings[advised].Run
		return fmt.Sprintf("run %s (exit %d)", command, w.Sh(command).Code)
	case troubled && draw < 6:
		w.putRight()
		return "put everything right"
	}
	var urn []mishap
	for _, m := range mishaps {
		urn = append(urn, slices.Repeat([]mishap{m}, m.weight)...)
	}
	likely := slices.Concat(worldEnvironments, w.inUse(), w.inUse())
	m, env := urn[w.random.IntN(len(urn))], likely[w.random.IntN(len(likely))]
	m.do(w, env)
	return m.name + " [" + env + "]"
}

// trouble says which client does not reach the cluster of an environment in use, or returns "".
func (w *walk) trouble() string {
	for _, env := range w.inUse() {
		file, context := w.Path(w.clientsFile(env)), ""
		if got := w.node.reach(w.t, file, worldContext); got != w.ids[env] {
			return fmt.Sprintf("for %s, Garden's client gives %s", env, got)
		}
		// The current context of the person's own file is their business, and so is one that they have chosen.
		if w.exported || w.load(env).CurrentContext == otherContext {
			context = worldContext
		}
		if got := kubectlReaches(w.Sandbox, file, context); got != w.ids[env] {
			return fmt.Sprintf("for %s, kubectl gives %s", env, got)
		}
	}
	return ""
}

// fixAndJudge runs fix, and returns how its report is false, or "".
func (w *walk) fixAndJudge() string {
	args := []string{"fix", "--json"}
	if w.asked != "" && !w.noGarden {
		args = append(args, "--env", w.asked)
	}
	result := w.Unwilt(args...)
	w.last = result.Report()
	for _, env := range worldEnvironments {
		file := w.kubeconfig(env)
		if text := w.content(file); w.load(env).Contexts[worldContext] != nil && !slices.Contains(w.versions[file], text) {
			w.versions[file] = append(w.versions[file], text)
		}
	}
	failing := w.last.Verdict == report.VerdictError
	switch {
	case w.last.Healthy == failing || (result.Code == 1) != failing:
		return fmt.Sprintf("healthy is %t and the exit code %d", w.last.Healthy, result.Code)
	case w.last.Verdict == report.VerdictOK:
		return w.trouble()
	case failing && !w.somethingIsWrong() && w.trouble() == "":
		return "nothing is wrong, and both clients reach their clusters"
	default:
		return ""
	}
}

func (w *walk) run(steps int) {
	began, verdicts := time.Now(), map[report.Verdict]int{}
	if w.fixAndJudge() != "" || w.last.Verdict != report.VerdictOK {
		w.t.Fatalf("the healthy project is not ok: %+v", w.last)
	}
	for n := 1; n <= steps; n++ {
		step := w.step()
		falsehood := w.fixAndJudge()
		verdicts[w.last.Verdict]++
		w.history = append(w.history, fmt.Sprintf("%d. %s; in use %v: %s %v",
			n, step, w.inUse(), w.last.Verdict, codesAndPlaces(w.last.Findings)))
		if falsehood != "" {
			w.t.Errorf("the verdict is %s, but %s (the clusters are %v). The last steps:\n%s\n%+v", w.last.Verdict,
				falsehood, w.ids, strings.Join(w.history[max(0, n-8):], "\n"), w.last.Findings)
			w.putRight()
		}
		if n%25 == 0 || n == steps {
			w.t.Logf("%d steps in %s: %v", n, time.Since(began).Round(time.Second), verdicts)
		}
	}
	// An unwilt that never says ok would pass all of the above.
	w.putRight()
	if w.fixAndJudge() != "" || w.last.Verdict != report.VerdictOK {
		w.t.Errorf("the project is not ok once everything has been put right: %+v", w.last)
	}
}

// Terraform, the API servers, kubectl and Garden's client are real. The issuer is a stand-in, a rebuild is a new
// clusterDoor, and Garden itself is not run.
func TestVerdictHoldsThroughRandomMishaps(t *testing.T) {
	t.Parallel()
	steps, err := strconv.Atoi(cmp.Or(os.Getenv(stepsVariable), strconv.Itoa(rig.Rounds(20, 40))))
	verdictMust(t, err)
	node, clusters := startGardensClient(t), twoClusters{"dev": rig.SharedCluster(t), "staging": rig.SecondCluster(t)}
	ids := map[string]string{}
	for env, cluster := range clusters {
		rig.Eventually(t, "the namespace kube-system", func() bool {
			ids[env] = node.reach(t, cluster.AdminKubeconfig, "admin")
			return !strings.HasPrefix(ids[env], "failed")
		})
	}
	if len(slices.Compact(slices.Collect(maps.Values(ids)))) != 2 {
		t.Fatalf("the clusters cannot be told apart: %v", ids)
	}
	layouts := []worldLayout{sharedFileLayout, ownFileLayout, exportedLayout, noGardenLayout, liveLayout}
	walks := max(len(layouts), steps/longestWalk)
	for i := range walks {
		layout := layouts[i%len(layouts)]
		t.Run(fmt.Sprintf("%d %s", i, layout.name), func(t *testing.T) {
			t.Parallel()
			w := walk{
				verdictWorld: newVerdictWorld(t, layout, clusters), random: rand.New(rand.NewPCG(seed.Value(t), uint64(i))),
				node: node, ids: ids, selected: "dev", versions: map[string][]string{},
			}
			w.run((steps + i) / walks)
		})
	}
}
