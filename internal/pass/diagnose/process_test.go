package diagnose

import (
	"slices"
	"testing"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// feedRunning has a Garden run that holds the outputs of the moment.
func feedRunning(then ...func(*feedWorld)) feedSteps {
	return slices.Concat(feedSteps{func(w *feedWorld) {
		g := &snapshot.Garden{
			Process: gardenbridge.Process{PID: 7, URL: "http://localhost:9777", Environment: "dev"},
			ID:      "7", Stacks: []*snapshot.Stack{w.feed.Stack},
		}
		w.Gardens, w.feed.Gardens = []*snapshot.Garden{g}, []*snapshot.Garden{g}
		w.Memory.Gardens[g.ID] = memory.Garden{
			Outputs: map[string]secret.Fingerprint{w.root.Key(): w.feed.Outputs.Fingerprint()},
		}
	}}, then)
}

func TestWhenARunningGardenIsReloaded(t *testing.T) {
	const stale, file = "garden.process-stale/error ", "garden.cache-stale/error "
	remembers := func(g memory.Garden) func(*feedWorld) { return func(w *feedWorld) { w.Memory.Gardens["7"] = g } }
	told := remembers(memory.Garden{CacheChangedAt: feedNow})
	feedRun(t, map[string]feedCase{
		"not while it is right":        {feedRunning(), "->", ""},
		"unless someone asks":          {feedRunning(feedAsked), "-> reload", ""},
		"not before the file is right": {feedRunning(feedApplied), file + "-> correct", ""},
		"but after": {
			feedRunning(feedApplied, feedCorrected), stale + "unchecked -> check-plan reload", "pid 7",
		},
		"with no file, one is written": {feedRunning(feedApplied, feedNoFile), "-> correct", ""},
		"also before a reload by hand": {feedRunning(feedAsked, feedNoFile), "-> correct", ""},
		"and kept for a reloaded Garden": {
			feedRunning(remembers(memory.Garden{NeedsFile: true}), feedAging), "-> correct", "",
		},
		"if none can be, it is held": {
			feedRunning(feedApplied, feedNoFile, feedUnwritable), stale + "->", "not reloaded",
		},
		"also for one who asks": {feedRunning(feedAsked, feedNoFile, feedUnwritable), "->", ""},
		"unless an apply is allowed": {
			feedRunning(feedApplied, feedNoFile, feedUnwritable, feedAllowed), stale + "-> reload", "",
		},
		"without autoApply it needs none": {feedRunning(feedManual, feedApplied, feedNoFile), stale + "-> reload", ""},
		"after an approved eviction": {
			feedRunning(feedEdited, feedEvicted, told, feedInService), "garden.process-stale/info -> reload", "",
		},
		"not during an apply":      {feedRunning(told, func(w *feedWorld) { w.root.Busy = true }), "->", ""},
		"not with an unread state": {feedRunning(told, func(w *feedWorld) { w.root.Unread = true }), "->", ""},
		"not for an unknown stack": {
			feedRunning(told, func(w *feedWorld) { w.Feeds = nil }), stale + "->", "cannot be told",
		},
		"one known by its address": {
			feedRunning(told, func(w *feedWorld) { w.Gardens[0].PID = 0 }), stale + "-> reload", "The Garden at http",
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
