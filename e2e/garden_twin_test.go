package e2e

import (
	"cmp"
	"encoding/base64"
	"fmt"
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

const twinSteps = 25

// twinGame plays one random history of a project under autoApply, with unwilt after every step.
//
// With no guard, a twin without unwilt takes the same steps, and both must apply at the same ones, with the same
// effect. With the guard there is no twin, since a stop parts them: no harm may be done unless it was allowed, and
// nothing harmless may be stopped. In both, a deploy that unwilt called green must carry the checkout's values and a
// token that works.
type twinGame struct {
	t      *testing.T
	random *rand.Rand
	// own is the copy with unwilt, and copies are it and its twin, if any.
	own             *twinCopy
	copies          []*twinCopy
	guarded, shared bool
	look            func() report.Report

	checkout twinCheckout
	branches []twinCheckout
	history  []string
	// counts are of what the game is there to try.
	counts map[string]int
}

// newTwinGame takes turns, by the seed, at the guard, at shared state, and on local state at `fix` and the service.
func newTwinGame(t *testing.T, seed uint64) *twinGame {
	t.Helper()
	g := &twinGame{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), guarded: seed&1 != 0, shared: seed&2 != 0, counts: map[string]int{},
		checkout: twinCheckout{engine: "15", nodes: "3", allow: "office", url: "https://one"},
	}
	g.branches = []twinCheckout{g.checkout}
	g.own = newTwinCopy(t, g.shared, g.checkout)
	if g.copies = []*twinCopy{g.own}; g.guarded {
		g.own.Unwilt("init", "--write", "--yes").OK()
	} else {
		g.copies = append(g.copies, newTwinCopy(t, g.shared, g.checkout))
	}
	for _, c := range g.copies {
		c.garden.Deploy("prod")
		c.restartGarden()
		c.running.Deploy("dev")
	}
	g.look = func() report.Report { return g.own.Report("fix") }
	if !g.shared && seed&4 != 0 {
		service := g.own.Watch()
		g.look = func() report.Report { return feedSettled(t, service) }
	}
	return g
}

func (g *twinGame) pick(values ...string) string { return values[g.random.IntN(len(values))] }

func (g *twinGame) note(format string, args ...any) {
	g.history = append(g.history, fmt.Sprintf(format, args...))
}

func (g *twinGame) edited() twinCheckout {
	c := g.checkout
	c.broken = false
	switch g.pick("comment", "url", "url", "add", "remove", "nodes", "engine", "allow", "break") {
	case "comment":
		c.comments++
	case "url":
		c.url = g.pick("https://one", "two", "three")
	case "add":
		c.extras = slices.Concat(c.extras, []string{fmt.Sprint("r", len(g.history))})
	case "remove":
		c.extras = c.extras[min(1, len(c.extras)):]
	case "nodes":
		c.nodes = g.pick("3", "5", "10")
	case "engine":
		c.engine = g.pick("15", "16")
	case "allow":
		c.allow = g.pick("office", "office and home")
	case "break":
		c.broken = true
	}
	return c
}

func (g *twinGame) checkOut(c twinCheckout) {
	g.note("check out %+v", c)
	g.checkout, g.branches = c, append(g.branches, c)
	for _, twin := range g.copies {
		twin.checkOut(c)
	}
}

// mintingOld has the applies of a step get a token that has ended, a third of the time, as if an hour then passed.
func (g *twinGame) mintingOld(step func(*twinCopy)) (old bool) {
	old = g.random.IntN(3) == 0
	for _, c := range g.copies {
		if old {
			c.client.Issue(rig.Expired)
		}
		step(c)
		c.client.Issue(rig.Token{})
	}
	return old
}

// applyOutside is CI's apply of another branch, or one with -var.
func (g *twinGame) applyOutside(env string) {
	checkout, flag := g.checkout, g.pick("-var=engine=17", "-var=nodes=20", "-lock=true")
	if other := g.edited(); g.shared && !other.broken {
		checkout, g.branches = other, append(g.branches, other)
	}
	old := g.mintingOld(func(c *twinCopy) { c.applyOutside(env, checkout, flag) })
	g.note("apply %+v to %s with %s; an old token: %t", checkout, env, flag, old)
}

// level is the team's merging the checkout, so that it is applied everywhere.
func (g *twinGame) level() {
	g.note("apply the checkout everywhere")
	for _, c := range g.copies {
		for _, env := range twinEnvironments {
			c.applyOutside(env, g.checkout)
		}
	}
}

// harmDue reports whether an apply of the checkout would do what the guard is to stop.
func (g *twinGame) harmDue(env string) bool {
	now := g.own.resources(env)
	for name := range now {
		if name[0] == 'r' && !slices.Contains(g.checkout.extras, name) {
			return true
		}
	}
	updates := now["pool"].input != g.checkout.nodes || now["firewall"].input != g.checkout.allow
	return now["db"].input != g.checkout.engine || g.shared && updates
}

// deploy returns what the copy with unwilt did.
func (g *twinGame) deploy(env string, running, green, allowed bool) rig.Deployment {
	harmDue := g.harmDue(env)
	var deployments []rig.Deployment
	var changes [][]string
	old := g.mintingOld(func(c *twinCopy) {
		d, changed := c.deploy(env, running)
		deployments, changes = append(deployments, d), append(changes, changed)
	})
	d := deployments[0]
	g.note("deploy to %s, running: %t, green: %t, an old token: %t; %d applies %v, failed: %t",
		env, running, green, old, d.Applies, changes[0], d.Failed)
	g.counts["deploys"]++
	g.counts["applies"] += d.Applies
	if g.guarded {
		g.checkGuard(d, changes[0], harmDue, allowed)
	} else if twin := deployments[1]; d.Applies != twin.Applies || d.Failed != twin.Failed || !slices.Equal(changes[0], changes[1]) {
		g.t.Fatalf("without unwilt there are %d applies %v, failed: %t\n%s", twin.Applies, changes[1], twin.Failed, d.Log)
	}
	if green {
		g.counts["green deploys"]++
		g.checkFresh(d, old && d.Applies > 0)
	}
	return d
}

func wasStopped(d rig.Deployment) bool { return d.Failed && strings.Contains(d.Log, "unwilt stopped") }

func (g *twinGame) checkGuard(d rig.Deployment, changes []string, harmDue, allowed bool) {
	harm := slices.ContainsFunc(changes, func(change string) bool {
		return !strings.HasPrefix(change, "create") && (g.shared || !strings.HasPrefix(change, "update"))
	})
	switch {
	case harm && !allowed:
		g.t.Fatalf("the guard let this through: %v\n%s", changes, d.Log)
	case d.Failed && !g.checkout.broken && (allowed || !harmDue || !wasStopped(d)):
		g.t.Fatalf("the deploy failed:\n%s", d.Log)
	case wasStopped(d) && d.Applies > 0:
		g.t.Fatalf("Garden applied after a stop:\n%s", d.Log)
	}
}

func (g *twinGame) checkFresh(d rig.Deployment, mintedOld bool) {
	if d.Failed {
		g.t.Fatalf("a green deploy failed:\n%s", d.Log)
	}
	for name, want := range g.checkout.outputs() {
		if d.Outputs[name] != want {
			g.t.Fatalf("a green deploy got %s = %v, and the checkout has %s", name, d.Outputs[name], want)
		}
	}
	claims, _ := base64.RawURLEncoding.DecodeString(strings.Split(fmt.Sprint(d.Outputs["token"], ".."), ".")[1])
	if !mintedOld && gjson.GetBytes(claims, "exp").Int() < time.Now().Unix() {
		g.t.Fatalf("a green deploy got a token that has ended: %s", claims)
	}
}

// deployAndGoOn follows one of a stop's two commands, or neither.
func (g *twinGame) deployAndGoOn(env string, running, green bool) {
	if !wasStopped(g.deploy(env, running, green, false)) {
		return
	}
	g.counts["stops"]++
	flag := g.pick("--allow-apply", "--skip-apply", "")
	if flag == "" {
		return
	}
	g.note("fix %s", flag)
	g.counts[flag]++
	if result := g.own.Unwilt("fix", flag, "--env", env); result.Code > 1 {
		g.t.Fatal(result)
	}
	d := g.deploy(env, running, false, flag == "--allow-apply")
	if wasStopped(d) || (d.Applies > 0) != (flag == "--allow-apply") {
		g.t.Fatalf("the advice did not work:\n%s", d.Log)
	}
}

// step now and then levels a project that is not green, or few deploys would be.
func (g *twinGame) step(r report.Report) {
	green, env := r.Verdict == report.VerdictOK, g.pick("dev", "dev", "prod")
	move := g.pick("deploy", "deploy", "deploy", "deploy", "edit", "edit", "switch", "apply", "wait", "wait")
	switch {
	case g.checkout.broken && g.random.IntN(2) == 0:
		g.checkOut(g.edited())
	case len(rig.Findings(r, report.GardenProcessStale)) > 0 && g.random.IntN(2) == 0:
		g.note("restart Garden")
		for _, c := range g.copies {
			c.restartGarden()
		}
	case !green && !g.checkout.broken && g.random.IntN(4) == 0:
		g.level()
	case move == "deploy":
		g.deployAndGoOn(env, env == "dev" && g.random.IntN(2) == 0, green)
	case move == "edit" || move == "apply" && g.checkout.broken:
		g.checkOut(g.edited())
	case move == "switch":
		g.checkOut(g.branches[g.random.IntN(len(g.branches))])
	case move == "apply":
		g.applyOutside(env)
	default:
		g.note("35 minutes pass for Garden's file")
		for _, c := range g.copies {
			c.garden.AgeCache(35 * time.Minute)
		}
	}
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
func TestGardenAppliesAsItsTwinWithoutUnwiltDoes(t *testing.T) {
	t.Parallel()
	first := feedNumber(t, "UNWILT_TEST_SEED", 3)
	for seed := first; seed < first+feedNumber(t, "UNWILT_TEST_GAMES", 2); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			g := newTwinGame(t, seed)
			defer func() {
				if t.Failed() {
					t.Logf("the steps:\n%s\n%s", strings.Join(g.history, "\n"), g.own.Unwilt("timeline").Stdout)
				}
			}()
			for range twinSteps {
				g.step(g.look())
			}
			for _, env := range twinEnvironments {
				for _, twin := range g.copies[1:] {
					if own, other := twinInputs(g.own, env), twinInputs(twin, env); own != other {
						t.Errorf("%s ends with %s, and without unwilt with %s", env, own, other)
					}
				}
			}
			t.Logf("guard: %t, shared: %t, %v", g.guarded, g.shared, g.counts)
		})
	}
}

func twinInputs(c *twinCopy, env string) string {
	inputs := map[string]string{}
	for name, resource := range c.resources(env) {
		inputs[name] = resource.input
	}
	return fmt.Sprint(inputs)
}
