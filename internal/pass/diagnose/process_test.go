package diagnose

import (
	"slices"
	"testing"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// feedRunning has a Garden run that holds the outputs of the moment.
func feedRunning(then ...func(*feedWorld)) feedSteps {
	return slices.Concat(feedSteps{func(w *feedWorld) {
		g := &snapshot.Garden{
			Process: gardenbridge.Process{PID: 7, URL: "http://localhost:9777", Environment: "dev"},
			ID:      "7", Stacks: []*snapshot.Stack{w.feed.Stack}, FindsUnwilt: true,
		}
		w.Gardens, w.feed.Gardens = []*snapshot.Garden{g}, []*snapshot.Garden{g}
		w.Memory.Gardens[g.ID] = memory.Garden{
			Outputs: map[string]secret.Fingerprint{w.root.Key(): w.feed.Outputs.Fingerprint()},
		}
	}}, then)
}

func TestWhenARunningGardenIsReloaded(t *testing.T) {
	const stale, file = "garden.process-stale/error ", "garden.cache-stale/error "
	remembers := func(change func(*memory.Garden)) func(*feedWorld) {
		return func(w *feedWorld) {
			record := w.Memory.Gardens["7"]
			change(&record)
			w.Memory.Gardens["7"] = record
		}
	}
	told := remembers(func(g *memory.Garden) { g.CacheChangedAt = feedNow })
	awaitsFile := remembers(func(g *memory.Garden) { g.AwaitsFile = true })
	applied := func(ago time.Duration) func(*feedWorld) {
		return func(w *feedWorld) {
			feedApplied(w)
			feedPlanned()(w)
			w.Memory.Roots[w.root.Key()] = memory.Root{
				Since: feedNow.Add(-ago), Outputs: map[string]memory.Output{"url": {ChangedAt: feedNow.Add(-ago)}},
			}
		}
	}
	guarded := func(steps ...func(*feedWorld)) feedSteps { return feedRunning(append(steps, feedGuarded)...) }
	unguardedProd := func(w *feedWorld) {
		w.Stacks = append(w.Stacks, &snapshot.Stack{
			Stack: gardenbridge.Stack{Provider: true, AutoApply: true, Dir: "/p/prod"}, Environment: "prod",
		})
	}
	feedRun(t, map[string]feedCase{
		"not while it is right":        {guarded(), "->", ""},
		"unless someone asks":          {guarded(feedAsked), "-> reload", ""},
		"not before the file is right": {guarded(applied(0)), file + "-> correct", ""},
		"but after":                    {guarded(applied(0), feedCorrected), stale + "-> reload", "(pid 7), in dev, still holds the old url"},
		"with no file, none is made":   {guarded(applied(0), feedNoFile), stale + "-> reload", ""},
		"the second half of a refresh": {guarded(told, feedInService), "garden.process-stale/info -> reload", ""},
		"not during an apply":          {guarded(told, func(w *feedWorld) { w.root.Busy = true }), "->", ""},
		"not with an unread state":     {guarded(told, func(w *feedWorld) { w.root.Unread = true }), "->", ""},

		"a token that only its apply renews": {
			slices.Concat(guarded(feedNoFile), feedToken(41)), "garden.process-stale/warning -> reload", "from output token",
		},
		"once":                     {slices.Concat(guarded(feedNoFile, awaitsFile), feedToken(41)), "->", ""},
		"and not before it is due": {slices.Concat(guarded(feedNoFile), feedToken(39)), "->", ""},

		"never without the guard": {feedRunning(applied(0), feedCorrected), stale + "->", "unwilt init --write"},
		"also for one who asks":   {feedRunning(feedAsked), "->", ""},
		"nor for a dead token":    {slices.Concat(feedRunning(feedNoFile), feedToken(61)), stale + "->", "Restart it"},
		"nor with the guard off": {
			guarded(told, func(w *feedWorld) { w.Config.Guard = config.GuardOff }), stale + "->", "guard is off",
		},
		"nor where it may not find unwilt": {
			guarded(told, func(w *feedWorld) { w.Gardens[0].FindsUnwilt = false }), stale + "->", "on its PATH",
		},
		"nor while another environment has none": {guarded(told, unguardedProd), stale + "->", "does not run"},
		"nor where its own flags may turn autoApply on": {
			feedRunning(feedManual, told, func(w *feedWorld) { w.feed.Stack.AutoApplyVaries = true }), stale + "->", "not reloaded",
		},
		"its own apply is no change that it missed": {
			feedRunning(applied(time.Second), feedNoFile, awaitsFile), "unchecked ->", "own apply",
		},
		"unless no file follows": {feedRunning(applied(time.Minute), feedNoFile, awaitsFile), stale + "->", "old url"},

		"an allowed apply deletes the file first": {feedRunning(feedAllowed), "-> evict", ""},
		"and then reloads, with no guard too":     {feedRunning(feedNoFile, feedAllowed), "-> reload", ""},
		"without autoApply it needs no guard":     {feedRunning(feedManual, feedApplied, feedNoFile), stale + "-> reload", ""},
		"one known by its address": {
			feedRunning(feedManual, told, func(w *feedWorld) { w.Gardens[0].PID = 0 }), stale + "-> reload", "The Garden at http",
		},
	})
}

func TestWhatARunningGardenHasPinned(t *testing.T) {
	const warning, dead = "garden.process-pinned/warning ->", "garden.process-pinned/error ->"
	file, err := kube.Parse("/p/kc", []byte(`{apiVersion: v1, users: [{name: u, user: {token: the-new-token}}],
  clusters: [{name: c, cluster: {server: "https://c.example.test"}}],
  contexts: [{name: dev, context: {cluster: c, user: u}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	target, _ := kube.Set{file}.Resolve("dev")
	holding := func(held memory.Pinned, offersLive bool) feedSteps {
		return feedRunning(func(w *feedWorld) {
			c := &snapshot.Context{
				Target: target, ID: "kc#dev", Entry: &snapshot.Entry{File: &snapshot.File{}, User: target.User},
				Providers: map[string]gardenbridge.Cluster{"dev": {Provider: "kubernetes", OffersLive: offersLive}},
			}
			w.Gardens[0].Pinned = []*snapshot.Context{c}
			w.Memory.Gardens["7"] = memory.Garden{Pinned: map[string]memory.Pinned{c.ID: held}}
		})
	}
	same, current := target.Cluster.Identity, target.User.Credential.Fingerprint()
	feedRun(t, map[string]feedCase{
		"what the file has": {holding(memory.Pinned{Cluster: same, Fingerprint: current}, false), "->", ""},
		"an older token":    {holding(memory.Pinned{Cluster: same}, false), warning, "Give the provider this config"},
		"a dead one": {
			holding(memory.Pinned{Cluster: same, ExpiresAt: feedNow.Add(-time.Minute)}, true), dead, "must be started with",
		},
		"another cluster": {holding(memory.Pinned{Fingerprint: current}, false), dead, "old server or CA"},
	})
}
