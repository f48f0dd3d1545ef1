package diagnose

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

var feedNow = time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)

// feedWorld is a snapshot of one root under autoApply, which Garden applied and cached a minute ago.
type feedWorld struct {
	*snapshot.Snapshot
	feed *snapshot.Feed
	root *snapshot.Root
	// record is memory's of the feed.
	record memory.Feed
	ask    Ask
}

func feedOutputs(url string) outputs.Set { return outputs.Set{"url": secret.New(strconv.Quote(url))} }

func feedNewWorld() *feedWorld {
	then := feedNow.Add(-time.Minute)
	root := &snapshot.Root{
		Root: terraform.Root{Folder: &terraform.Folder{Dir: "/p/infra", Backend: terraform.LocalBackend}},
		Name: "infra", Where: "infra/terraform.tfstate", Active: true, Code: snapshot.Code{Digest: "applied"},
		State: &terraform.State{Outputs: feedOutputs("one")},
	}
	stack := &snapshot.Stack{
		Stack: gardenbridge.Stack{Provider: true, AutoApply: true, Dir: root.Dir}, Roots: []*snapshot.Root{root},
		Environment: "dev",
	}
	cache := &snapshot.Cache{
		Cache:  &gardenbridge.Cache{Path: "/p/terraform.json", ResolvedAt: then, ModTime: then, Outputs: feedOutputs("one")},
		Stacks: []*snapshot.Stack{stack},
	}
	feed := &snapshot.Feed{
		Key: "dev", Stack: stack, Root: root, Wanted: true, AutoApply: true, Cache: cache, Path: cache.Path,
		Outputs: root.State.Outputs,
	}
	return &feedWorld{
		Snapshot: &snapshot.Snapshot{
			Time: feedNow, Paths: report.Paths{Project: "/p"}, Memory: memory.New(), CacheLifetime: time.Hour,
			Roots: []*snapshot.Root{root}, Feeds: []*snapshot.Feed{feed}, Caches: []*snapshot.Cache{cache},
			Environment: "dev", Stacks: []*snapshot.Stack{stack}, Project: &gardenbridge.Project{DefaultEnvironment: "dev"},
		},
		feed: feed, root: root,
		record: memory.Feed{Baseline: memory.Baseline{Version: root.Version(), Standing: memory.Level}},
	}
}

// feedSteps are the things that happen to a world, in order.
type feedSteps []func(*feedWorld)

// feedCase wants the findings and the actions, as in "garden.cache-stale/error -> correct", and some of the words.
type feedCase struct {
	given      feedSteps
	want, says string
}

// check runs the checks of Garden alone.
func (w *feedWorld) check() *diagnosis {
	w.Memory.Feeds[w.feed.Key] = w.record
	d := &diagnosis{
		Snapshot: w.Snapshot, ask: w.ask, proposed: map[string]bool{}, feeds: map[*snapshot.Feed]feedDecision{},
		nextRenewal: map[*snapshot.Copy]time.Time{}, byOthers: map[*snapshot.Copy]bool{}, renewing: map[string]bool{},
	}
	each(w.Caches, d.allowedApply)
	each(w.Feeds, d.staleOutputs)
	each(w.Caches, d.staleCluster)
	each(w.Outputs, d.outputByOthers)
	each(w.Copies, d.renewCopy)
	each(w.Gardens, d.staleProcess, d.pinnedProcess)
	return d
}

func feedRun(t *testing.T, cases map[string]feedCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := feedNewWorld()
			for _, step := range c.given {
				step(w)
			}
			d := w.check()
			var parts, text []string
			for _, f := range d.findings {
				parts, text = append(parts, string(f.Code)+"/"+string(f.Severity)), append(text, f.Message, f.Fix)
			}
			for _, unchecked := range d.unchecked {
				parts, text = append(parts, "unchecked"), append(text, unchecked.Reason, unchecked.Command)
			}
			parts = append(parts, "->")
			for _, a := range d.actions {
				parts = append(parts, string(a.About().Kind))
				if write, ok := a.(*action.Correct); ok && write.Redate {
					parts = append(parts, "(redating)")
				}
			}
			text = append(text, d.unheeded())
			got, said := strings.Join(parts, " "), strings.Join(text, " ")
			if got != c.want || !strings.Contains(said, c.says) {
				t.Errorf("got %q, saying %q; want %q, saying %q", got, said, c.want, c.says)
			}
		})
	}
}

func feedManual(w *feedWorld)     { w.feed.AutoApply, w.feed.Stack.AutoApply = false, false }
func feedNoFile(w *feedWorld)     { w.feed.Cache, w.Caches = nil, nil }
func feedUnwritable(w *feedWorld) { w.feed.Unwritable = "its shape is unknown" }
func feedAging(w *feedWorld)      { w.feed.Cache.ResolvedAt = feedNow.Add(-41 * time.Minute) }
func feedAllowed(w *feedWorld)    { w.ask.Apply, w.ask.At = AllowApply, feedNow }
func feedSkipped(w *feedWorld)    { w.ask.Apply, w.ask.At = SkipApply, feedNow }
func feedGuarded(w *feedWorld)    { w.feed.Stack.Guard = gardenbridge.GuardByName }
func feedShared(w *feedWorld)     { w.root.Backend = "s3" }
func feedInService(w *feedWorld)  { w.ask.Background = true }
func feedAsked(w *feedWorld)      { w.ask.RefreshGarden, w.ask.At = true, feedNow }
func feedRenewed(w *feedWorld)    { w.feed.Outputs, w.feed.Overlaid = feedOutputs("renewed"), true }
func feedCorrected(w *feedWorld)  { w.feed.Cache.Outputs = w.feed.Outputs }

func feedApplied(w *feedWorld) {
	w.root.State = &terraform.State{Serial: 2, Outputs: feedOutputs("two")}
	w.feed.Outputs = w.root.State.Outputs
}

func feedEdited(w *feedWorld) {
	w.root.Code.Digest += " and edited"
	w.Memory.Roots[w.root.Key()] = memory.Root{CodeChangedAt: feedNow}
}

// feedTried has the actions that are due come to an ending, with the next try in a minute.
func feedTried(ending memory.Ending) func(*feedWorld) {
	return func(w *feedWorld) {
		for _, a := range w.check().actions {
			spec := a.About()
			w.Memory.Attempts[spec.Key()] = memory.Attempt{
				Ending: ending, At: feedNow, Next: feedNow.Add(time.Minute), For: spec.For, Inputs: spec.Inputs,
				Cause: "it broke",
			}
		}
	}
}

func TestWhatIsDoneAboutGardensCacheWithoutAutoApply(t *testing.T) {
	const stale = "garden.cache-stale/error "
	sameCode := func(w *feedWorld) {
		w.Memory.Caches[w.feed.Path] = memory.Cache{Code: map[string]secret.Fingerprint{w.root.Key(): w.root.Code.Digest}}
	}
	feedRun(t, map[string]feedCase{
		"a right file is left":   {feedSteps{feedManual}, "->", ""},
		"a missing file is left": {feedSteps{feedManual, feedNoFile, feedApplied}, "->", ""},
		"a new state evicts":     {feedSteps{feedManual, feedApplied}, stale + "-> evict", "url differs"},
		"an edit evicts": {
			feedSteps{feedManual, feedEdited}, "garden.config-changed/error -> evict", "",
		},
		"a file that was only touched": {feedSteps{feedManual, feedEdited, sameCode}, "->", ""},
		"the button evicts":            {feedSteps{feedManual, feedAsked}, "-> evict", ""},
		"a renewed token is written": {
			feedSteps{feedManual, feedRenewed}, stale + "-> correct (redating)", "Terraform now gives",
		},
		"also where there is no file": {
			feedSteps{feedManual, feedRenewed, feedNoFile}, stale + "-> correct (redating)", "out of date",
		},
		"and its file is kept valid": {
			feedSteps{feedManual, feedRenewed, feedCorrected, feedAging}, "-> correct (redating)", "",
		},
		"but not with a dead token in it": {
			feedToken(61, feedManual, feedRenewed, feedCorrected, feedAging), "garden.output-expired/error -> renew", "",
		},
		"nor is one made for a dead token": {
			feedToken(61, feedManual, feedRenewed, feedNoFile), "garden.output-expired/error -> renew", "",
		},
		"nor does a correction then prolong it": {
			feedToken(61, feedManual, feedRenewed), stale + "garden.output-expired/error -> correct renew", "",
		},
		"and outlives an edit":        {feedSteps{feedManual, feedRenewed, feedCorrected, feedEdited}, "->", ""},
		"an unknown shape is evicted": {feedSteps{feedManual, feedApplied, feedUnwritable}, stale + "-> evict", ""},
		"and is never given the token": {
			feedSteps{feedManual, feedRenewed, feedUnwritable}, stale + "->", "shape is unknown",
		},
		"nothing moves during an apply": {
			feedSteps{feedManual, feedApplied, func(w *feedWorld) { w.root.Busy = true }}, "->", "",
		},
	})
}

func TestWhatIsDoneAboutGardensCacheUnderAutoApply(t *testing.T) {
	const stale = "garden.cache-stale/error "
	twice := func(w *feedWorld) { other := *w.feed; w.Feeds = append(w.Feeds, &other) }
	busy := func(w *feedWorld) { w.root.Busy = true }
	inProd := func(w *feedWorld) { w.feed.Stack.Environment = "prod" }
	redated := func(w *feedWorld) {
		w.feed.Cache.ResolvedAt, w.feed.Cache.ModTime = snapshot.OwnResolvedAt(feedNow), feedNow
	}
	feedRun(t, map[string]feedCase{
		"a right file is left":       {nil, "->", ""},
		"the button evicts nothing":  {feedSteps{feedAsked}, "->", ""},
		"a new state is written":     {feedSteps{feedApplied}, stale + "unchecked -> correct", "from Terraform state"},
		"once, for two environments": {feedSteps{feedApplied, twice}, stale + "unchecked -> correct", ""},
		"and then planned": {
			feedSteps{feedApplied, feedCorrected}, "unchecked -> check-plan", "no plan has been made",
		},
		"a failed write is told": {feedSteps{feedApplied, feedTried(memory.Failed)}, stale + "unchecked ->", "it broke"},
		"an unknown shape is held": {
			feedSteps{feedApplied, feedUnwritable}, stale + "unchecked -> check-plan", "--allow-apply",
		},
		"a renewed token is written": {feedSteps{feedRenewed}, stale + "-> correct", ""},
		"but makes no file":          {feedSteps{feedRenewed, feedNoFile}, "->", ""},
		"and keeps none alive":       {feedSteps{feedRenewed, feedCorrected, feedAging}, "->", ""},
		"a state that errored is not gone by": {
			feedSteps{feedApplied, func(w *feedWorld) { w.root.Errored = true }}, "->", "",
		},

		"--allow-apply deletes the file":  {feedSteps{feedAllowed}, "-> evict", "could not be deleted"},
		"also one of an unknown shape":    {feedSteps{feedApplied, feedUnwritable, feedAllowed}, "-> evict", ""},
		"also while Terraform is at work": {feedSteps{busy, feedAllowed}, "-> evict", ""},
		"but not another environment's":   {feedSteps{inProd, feedAllowed}, "->", ""},
		"nor the one that the apply wrote": {
			feedSteps{feedAllowed, func(w *feedWorld) { w.ask.At = feedNow.Add(-time.Hour) }}, "->", "",
		},
		"and none without autoApply": {feedSteps{feedManual, feedAllowed}, "->", ""},

		"--skip-apply makes a file":     {feedSteps{feedNoFile, feedSkipped}, "-> correct (redating)", ""},
		"or prolongs one":               {feedSteps{feedAging, feedSkipped}, "-> correct (redating)", ""},
		"once":                          {feedSteps{feedSkipped, redated}, "->", ""},
		"for its environment alone":     {feedSteps{feedNoFile, inProd, feedSkipped}, "->", ""},
		"or says why it cannot":         {feedSteps{feedNoFile, feedUnwritable, feedSkipped}, stale + "->", "shape is unknown"},
		"as with no state to take from": {feedSteps{feedNoFile, busy, feedSkipped}, "->", "no state that can be read"},
	})
}

func TestASkippedApplyGetsTheHashOfTheGardenThatWasStopped(t *testing.T) {
	for want, age := range map[string]time.Duration{"its own": time.Minute, "computed": 2 * time.Hour} {
		w := feedNewWorld()
		feedNoFile(w)
		feedSkipped(w)
		w.feed.Hash = "computed"
		w.Memory.Stopped["dev"] = memory.Apply{At: feedNow.Add(-age), State: w.root.Version().State, ConfigHash: "its own"}
		if got := w.check().actions[0].(*action.Correct).Hash; got != want {
			t.Errorf("%s after a stop, the hash is %q", age, got)
		}
	}
}

func TestAKubernetesCacheIsEvictedForAnotherCluster(t *testing.T) {
	cachedFor := func(server string, entry *snapshot.Entry) feedSteps {
		return feedSteps{func(w *feedWorld) {
			context := &snapshot.Context{ID: "kc#dev", Entry: entry}
			context.Name, context.Cluster = "dev", &kube.Cluster{Identity: kube.Identity{Server: "now"}}
			cache := &snapshot.Cache{Cache: &gardenbridge.Cache{Path: "/p/k.json"}, Contexts: []*snapshot.Context{context}}
			w.Caches = append(w.Caches, cache)
			w.Memory.Caches[cache.Path] = memory.Cache{Clusters: map[string]kube.Identity{context.ID: {Server: server}}}
		}}
	}
	rebuilt := &snapshot.Entry{File: &snapshot.File{InFlux: true}}
	feedRun(t, map[string]feedCase{
		"the same cluster": {cachedFor("now", nil), "->", ""},
		"another": {
			cachedFor("before", nil), "garden.cache-stale/error -> evict", "context dev",
		},
		"a kubeconfig that is on the move": {cachedFor("before", rebuilt), "->", ""},
	})
}
