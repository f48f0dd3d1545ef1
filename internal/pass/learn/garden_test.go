package learn

import (
	"testing"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

func feedGarden(w *feedStory) *snapshot.Garden {
	return &snapshot.Garden{
		Process: gardenbridge.Process{PID: 7, StartedAt: feedStart}, ID: "7", Stacks: []*snapshot.Stack{w.f.Stack},
	}
}

func feedContext(server, token string, issuedAt time.Time) *snapshot.Context {
	user := &kube.User{Credential: credential.Credential{Token: secret.New(token)}}
	c := &snapshot.Context{ID: "kc#dev", Entry: &snapshot.Entry{User: user, Copy: snapshot.Copy{Info: credential.Info{IssuedAt: issuedAt}}}}
	c.Cluster = &kube.Cluster{Identity: kube.Identity{Server: server}}
	return c
}

func TestWhichOutputsARunningGardenIsTakenToHold(t *testing.T) {
	seen := func(w *feedStory) { w.garden(feedGarden(w)) }
	for name, c := range map[string]struct {
		story feedSteps
		want  string
	}{
		"those at its first sight":                     {feedSteps{seen, feedApplied}, "one"},
		"the backup's, if state changed before that":   {feedSteps{feedApplied}, "backup"},
		"state's, if it has written its cache since":   {feedSteps{feedApplied, feedCached}, "two"},
		"the backup's, if it was unwilt that wrote it": {feedSteps{feedApplied, feedCorrected}, "backup"},
	} {
		t.Run(name, func(t *testing.T) {
			w := feedNewStory()
			w.root.ReadBackup = func() *terraform.State { return &terraform.State{Outputs: feedOutputs("backup")} }
			w.play(append(c.story, seen))
			if w.m.Gardens["7"].Outputs[w.root.Key()] != feedOutputs(c.want).Fingerprint() {
				t.Errorf("want the outputs with %q", c.want)
			}
		})
	}
}

func TestAGardensOwnApplyIsNoChangeThatItMissed(t *testing.T) {
	noFile := func(w *feedStory) { w.f.Cache, w.f.Replaces, w.s.Caches = nil, nil, nil }
	cached := func(w *feedStory) { feedCached(w); w.f.Replaces, w.f.Expired = w.f.Cache.Cache, nil }
	ranOut := func(w *feedStory) { w.f.Expired, w.f.Replaces, w.f.Cache = w.f.Cache, w.f.Cache.Cache, nil }
	foreign := func(w *feedStory) { cached(w); w.f.Cache = nil }
	anothers := func(w *feedStory) {
		foreign(w)
		w.f.Replaces.ConfigHash = "prod"
		w.s.Stacks = []*snapshot.Stack{{Stack: gardenbridge.Stack{ConfigHashes: []string{"prod"}}}}
	}
	aged := func(w *feedStory) { w.s.Time = w.s.Time.Add(2 * time.Hour) }
	started := func(w *feedStory) {
		g := feedGarden(w)
		g.StartedAt = w.s.Time
		w.f.Gardens, w.s.Feeds, w.s.CacheLifetime = []*snapshot.Garden{g}, []*snapshot.Feed{w.f}, time.Hour
	}
	seen := func(w *feedStory) { w.f.Outputs = w.root.State.Outputs; w.garden(w.f.Gardens[0]) }
	for name, c := range map[string]struct {
		story feedSteps
		want  string
	}{
		"it starts with no file":             {feedSteps{noFile, started, seen}, "two"},
		"or with one that has run out":       {feedSteps{aged, ranOut, started, seen}, "two"},
		"or with another environment's":      {feedSteps{anothers, started, seen}, "two"},
		"but not with a valid one":           {feedSteps{cached, started, seen}, "one"},
		"nor one that its flags may fit":     {feedSteps{foreign, started, seen}, "one"},
		"nor one that was valid back then":   {feedSteps{started, aged, ranOut, seen}, "one"},
		"nor if another has come since":      {feedSteps{noFile, started, anothers, seen}, "one"},
		"also after its first sight":         {feedSteps{noFile, started, seen, anothers, seen}, "one"},
		"nor if its file may have been lost": {feedSteps{noFile, started, aged, seen}, "one"},
	} {
		t.Run(name, func(t *testing.T) {
			w := feedNewStory()
			w.play(append(c.story, feedApplied, cached, seen))
			if w.m.Gardens["7"].Outputs[w.root.Key()] != feedOutputs(c.want).Fingerprint() {
				t.Errorf("want the outputs with %q", c.want)
			}
		})
	}
}

func TestWhichTokenARunningGardenIsTakenToHold(t *testing.T) {
	sees := func(token string, issuedAt time.Time) func(*feedStory) {
		return func(w *feedStory) {
			g := feedGarden(w)
			g.Pinned = []*snapshot.Context{feedContext("a", token, issuedAt)}
			w.garden(g)
		}
	}
	first, second := sees("first", feedStart), sees("second", feedStart.Add(time.Minute))
	unresolved := func(w *feedStory) { w.s.Caches = nil }
	of := func(token string) secret.Fingerprint {
		return credential.Credential{Token: secret.New(token)}.Fingerprint()
	}
	for name, c := range map[string]struct {
		story feedSteps
		want  secret.Fingerprint
	}{
		"the one at its first sight":       {feedSteps{first, second}, of("first")},
		"not one from after its start":     {feedSteps{second}, secret.Digest("an earlier token")},
		"the one that its own apply wrote": {feedSteps{unresolved, first, second}, of("second")},
	} {
		t.Run(name, func(t *testing.T) {
			w := feedNewStory()
			w.play(c.story)
			if got := w.m.Gardens["7"].Pinned["kc#dev"].Fingerprint; got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestACacheKeepsTheClusterThatItWasWrittenFor(t *testing.T) {
	w := feedNewStory()
	seenWith := func(server string) string {
		w.f.Cache.Contexts = []*snapshot.Context{feedContext(server, "token", feedStart)}
		w.cache(w.f.Cache)
		return w.m.Caches[w.f.Path].Clusters["kc#dev"].Server
	}
	if first, later := seenWith("old"), seenWith("new"); first != "old" || later != "old" {
		t.Errorf("got %s, then %s", first, later)
	}
	w.play(feedSteps{feedCached})
	if got := seenWith("new"); got != "new" {
		t.Errorf("a new file is for cluster %s", got)
	}
}
