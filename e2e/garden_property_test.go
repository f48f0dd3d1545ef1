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

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// feedGame plays a team that edits, applies and deploys one stack under autoApply, with unwilt after every move.
//
// Without unwilt, Garden applies only when the file that it last wrote has run out. So an apply while that file would
// still be valid is because of unwilt, and it must neither destroy a resource nor undo an outside apply. A running
// Garden keeps its outputs for life, so there every apply is because of unwilt.
type feedGame struct {
	*feedProject
	random *rand.Rand
	deploy func(string) rig.Deployment
	look   func() report.Report
	// ci is another machine's checkout, or nil if the state is local.
	ci      *rig.Root
	running bool

	// The checkout.
	defaults map[string]string
	extras   []string
	url      string
	comments int
	broken   bool

	ownFileValid bool
	// outside has the values that an outside apply set, and that the checkout has not had since.
	outside map[string]string
	moves   []string
	// deploys counts all, and broughtForward those that applied because of unwilt.
	deploys, broughtForward int
}

func (g *feedGame) pick(values ...string) string { return values[g.random.IntN(len(values))] }

func (g *feedGame) writeCode() {
	code := strings.NewReplacer(`"15"`, strconv.Quote(g.defaults["engine"]), `"3"`, strconv.Quote(g.defaults["nodes"]),
		"https://one", g.url).Replace(feedCode) + strings.Repeat("# A comment.\n", g.comments)
	var extras strings.Builder
	for _, name := range g.extras {
		fmt.Fprintf(&extras, "resource \"terraform_data\" %q {}\n", name)
	}
	code += extras.String()
	if g.broken {
		code += "output \"broken\" { value = var.undeclared }\n"
	}
	if err := os.Rename(g.Write("infra/main.new", code), g.Path("infra/main.tf")); err != nil {
		g.t.Fatal(err)
	}
	maps.DeleteFunc(g.outside, func(name, value string) bool { return g.defaults[name] == value })
}

// inState returns each resource's id, which a replacement changes, and the outputs.
func (g *feedGame) inState() (ids, outputs map[string]string) {
	state := gjson.Parse(g.state())
	ids, outputs = map[string]string{}, map[string]string{}
	for _, resource := range state.Get("resources").Array() {
		ids[resource.Get("name").Str] = resource.Get("instances.0.attributes.id").Str
	}
	for name, output := range state.Get("outputs").Map() {
		outputs[name] = output.Get("value").Str
	}
	return ids, outputs
}

func (g *feedGame) edit(move string) string {
	defer g.writeCode()
	switch move {
	case "comment":
		g.comments++
	case "output":
		g.url = g.pick("https://one", "two", "three")
	case "add":
		g.extras = append(g.extras, fmt.Sprint("r", len(g.moves)))
	case "nodes":
		g.defaults[move] = g.pick("3", "5", "10")
	case "engine":
		g.defaults[move] = g.pick("15", "16")
	case "remove":
		g.extras = g.extras[min(1, len(g.extras)):]
	case "break":
		g.broken = true
	case "catch up":
		ids, outputs := g.inState()
		g.url, g.broken = outputs["url"], false
		g.defaults = map[string]string{"engine": outputs["engine"], "nodes": outputs["nodes"]}
		g.extras = slices.DeleteFunc(slices.Sorted(maps.Keys(ids)), func(name string) bool { return name[0] != 'r' })
	}
	return fmt.Sprintf("edit: %v %v %s, %d comments, broken: %v", g.defaults, g.extras, g.url, g.comments, g.broken)
}

func (g *feedGame) applyOutside() string {
	flag := g.pick("-var=engine=17", "-var=nodes=10", "-var=nodes=20", "-target=terraform_data.pool", "-lock=true")
	cmp.Or(g.ci, g.root).Apply(flag)
	_, outputs := g.inState()
	for name, inCode := range g.defaults {
		_, wasOutside := g.outside[name]
		delete(g.outside, name)
		if outputs[name] != inCode && (wasOutside || g.ci != nil || strings.HasPrefix(flag, "-var="+name)) {
			g.outside[name] = outputs[name]
		}
	}
	return "apply " + flag
}

// expire has the time of Garden's own file run out. One that unwilt wrote is younger, and runs out only sometimes.
func (g *feedGame) expire() string {
	g.ownFileValid = g.running
	if !g.Exists(rig.TerraformCache) {
		return "expire: there is no file"
	}
	status := g.garden.ReadCache()
	if status.ResolvedAt.Nanosecond() == int(777*time.Millisecond) && g.random.IntN(2) == 0 {
		return "expire Garden's own file"
	}
	status.ResolvedAt = status.ResolvedAt.Add(-2 * time.Hour)
	if err := status.Write(g.garden.CacheFile()); err != nil {
		g.t.Fatal(err)
	}
	backdate(g.t, g.Sandbox, 2*time.Hour, rig.TerraformCache)
	return "expire the file"
}

func (g *feedGame) deployAndCheck() string {
	idsBefore, _ := g.inState()
	d := g.deploy("dev")
	ids, outputs := g.inState()
	g.deploys++
	if d.Applies > 0 && g.ownFileValid {
		g.broughtForward++
		for name, id := range idsBefore {
			if ids[name] != id {
				g.t.Fatalf("because of unwilt, Garden destroyed %s", name)
			}
		}
		for name, value := range g.outside {
			if outputs[name] != value {
				g.t.Fatalf("because of unwilt, Garden put %s back from %s to %s", name, value, outputs[name])
			}
		}
	}
	if d.Failed && g.ownFileValid {
		g.t.Fatalf("because of unwilt, the deploy failed:\n%s", d.Log)
	}
	if !d.Failed {
		g.checkOutputs(d, outputs)
	}
	if d.Plans > 0 && !d.Failed {
		g.ownFileValid = true
		clear(g.outside)
	}
	return fmt.Sprintf("deploy: %d plans, %d applies", d.Plans, d.Applies)
}

func (g *feedGame) checkOutputs(d rig.Deployment, inState map[string]string) {
	for name := range g.defaults {
		if d.Outputs[name] != inState[name] {
			g.t.Fatalf("the deploy got %s = %v, and state has %s", name, d.Outputs[name], inState[name])
		}
	}
}

// move heeds a warning half of the time, or most games would stay held from their first moves on.
func (g *feedGame) move(r report.Report) string {
	warned := len(rig.Findings(r, report.TerraformPendingReplacement, report.TerraformCheckoutBehind)) > 0
	move := g.pick("comment", "output", "add", "add", "nodes", "nodes", "engine", "remove", "break",
		"deploy", "deploy", "deploy", "deploy", "deploy", "deploy", "apply", "apply", "apply", "expire")
	switch {
	case move == "deploy":
		return g.deployAndCheck()
	case move == "expire":
		return g.expire()
	case g.broken || warned && g.random.IntN(2) == 0:
		return g.edit("catch up")
	case move == "apply":
		return g.applyOutside()
	default:
		return g.edit(move)
	}
}

// finish shows that the game was not won by never evicting.
func (g *feedGame) finish() {
	g.look()
	g.moves = append(g.moves, g.edit("catch up"))
	g.look()
	g.moves = append(g.moves, g.deployAndCheck())
	g.look()
	if g.running && (!g.Exists(rig.TerraformCache) || time.Since(g.garden.ReadCache().ResolvedAt) > time.Hour) {
		return // an edit does not reach a running Garden that has no valid file, with unwilt or without
	}
	g.moves = append(g.moves, g.edit("add"))
	g.look()
	g.deployAndCheck()
	if ids, _ := g.inState(); ids[g.extras[len(g.extras)-1]] == "" {
		g.t.Fatal("a new resource in a level checkout did not reach Garden's apply")
	}
}

// newFeedGame takes turns, by the seed, at fix, the service, fix on a shared state, and fix beside a running Garden.
func newFeedGame(t *testing.T, seed uint64) *feedGame {
	t.Helper()
	g := &feedGame{
		feedProject: newFeedProject(t, feedCode, []string{"autoApply: true"}), random: rand.New(rand.NewPCG(seed, 0)),
		defaults: map[string]string{"engine": "15", "nodes": "3"}, url: "https://one", outside: map[string]string{},
		ownFileValid: true,
	}
	g.deploy = g.garden.TryDeploy
	way := feedByFix
	switch seed % 4 {
	case 1:
		way = feedByService
	case 2:
		backend := newStateServer(t).block()
		g.Write("infra/backend.tf", backend)
		g.Write(g.Root+"/ci/backend.tf", backend)
		g.Init(rig.Terraform, "infra")
		g.ci = g.colleague()
	case 3:
		g.deploy, g.running = g.garden.Serve().TryDeploy, true
	}
	g.deploy("dev")
	g.look = way(g.feedProject)
	return g
}

func feedNumber(t testing.TB, variable string, otherwise uint64) uint64 {
	t.Helper()
	number, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), strconv.FormatUint(otherwise, 10)), 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	return number
}

// UNWILT_TEST_SEED is the first game's seed, and UNWILT_TEST_GAMES the number of games.
func TestGardenNeverDestroysOrRevertsBecauseOfUnwilt(t *testing.T) {
	t.Parallel()
	const moves = 20
	first := feedNumber(t, "UNWILT_TEST_SEED", 104)
	for seed := first; seed < first+feedNumber(t, "UNWILT_TEST_GAMES", 2); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			g := newFeedGame(t, seed)
			defer func() {
				if t.Failed() {
					t.Logf("the moves:\n%s\n%s", strings.Join(g.moves, "\n"), g.Unwilt("timeline").Stdout)
				}
			}()
			for range moves {
				g.moves = append(g.moves, g.move(g.look()))
			}
			g.finish()
			t.Logf("%d deploys, of which %d applied because of unwilt", g.deploys, g.broughtForward)
		})
	}
}
