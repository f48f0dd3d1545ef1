package link

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

var feedNow = time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)

// feedWorld has the environments dev, which is active, and prod. Each has a root, a hash and an output of its name.
type feedWorld struct {
	*snapshot.Snapshot
	dev, prod *snapshot.Stack
}

type feedSteps []func(feedWorld)

func feedText(text string) secret.Value { return secret.New(strconv.Quote(text)) }

func feedNewWorld(steps feedSteps) feedWorld {
	s := &snapshot.Snapshot{
		Time: feedNow, Paths: report.Paths{Project: "/p"}, Environment: "dev", Memory: memory.New(),
		CacheLifetime: time.Hour, OtherCaches: map[string]*snapshot.Cache{},
	}
	for _, env := range []string{"dev", "prod"} {
		root := &snapshot.Root{
			Root: terraform.Root{Folder: &terraform.Folder{Dir: "/p/" + env}}, Active: env == "dev",
			State: &terraform.State{Outputs: outputs.Set{"url": feedText(env)}},
		}
		s.Roots, s.Stacks = append(s.Roots, root), append(s.Stacks, &snapshot.Stack{
			Stack:       gardenbridge.Stack{Provider: true, AutoApply: true, Dir: root.Dir, ConfigHashes: []string{env}},
			Environment: env, Roots: []*snapshot.Root{root},
		})
	}
	w := feedWorld{s, s.Stacks[0], s.Stacks[1]}
	for _, step := range steps {
		step(w)
	}
	resolveFeeds(s)
	return w
}

func feedPath() string { return gardenbridge.CachePath("/p", snapshot.TerraformProvider) }

func feedFile(hash, url string) func(feedWorld) {
	return func(w feedWorld) {
		w.Caches = []*snapshot.Cache{{Cache: &gardenbridge.Cache{
			Path: feedPath(), Provider: snapshot.TerraformProvider, ConfigHash: hash, Writable: true,
			Outputs: outputs.Set{"url": feedText(url)}, ResolvedAt: feedNow, ModTime: feedNow,
		}}}
	}
}

func feedRemembers(stack *snapshot.Stack, m *memory.Memory, record memory.Feed) {
	m.Feeds[stack.Environment+" "+stack.Roots[0].Key()] = record
}

// feedSummary words each feed, as in "dev has #hash (why it may not be written)".
func feedSummary(w feedWorld) string {
	var all []string
	for _, f := range w.Feeds {
		verb := "lacks"
		if f.Cache != nil {
			verb = "has"
		}
		text := fmt.Sprintf("%s %s #%s", f.Stack.Environment, verb, f.Hash)
		if f.Unwritable != "" {
			text += " (" + f.Unwritable + ")"
		}
		all = append(all, text)
	}
	return strings.Join(all, "; ")
}

func TestWhoseACacheFileIsAndWhetherItMayBeWritten(t *testing.T) {
	const taken = "dev lacks #dev (that file now holds another environment's outputs)"
	lastFile := func(hash, config string) func(feedWorld) {
		return func(w feedWorld) {
			feedRemembers(w.dev, w.Memory, memory.Feed{
				File: memory.FeedFile{Path: feedPath(), Hash: hash, Config: secret.Digest(config)},
			})
		}
	}
	manual := func(w feedWorld) { w.dev.AutoApply = false }
	onlyDev := func(w feedWorld) { w.Stacks = w.Stacks[:1] }
	ours := func(w feedWorld) { w.Caches[0].ResolvedAt = snapshot.OwnResolvedAt(feedNow) }
	prodsBackup := func(w feedWorld) {
		w.prod.Roots[0].ReadBackup = func() *terraform.State { return &terraform.State{Outputs: w.Caches[0].Outputs} }
	}
	for name, c := range map[string]struct {
		given feedSteps
		want  string
	}{
		"with none, the hash is computed":    {nil, "dev lacks #dev"},
		"unless one has been seen":           {feedSteps{lastFile("seen", "dev")}, "dev lacks #seen"},
		"for the config of today":            {feedSteps{lastFile("seen", "before")}, "dev lacks #dev"},
		"the hash outranks the outputs":      {feedSteps{feedFile("dev", "prod")}, "dev has #dev"},
		"prod's file is not written over":    {feedSteps{manual, feedFile("prod", "dev")}, taken + "; prod has #prod"},
		"but where Garden's own apply would": {feedSteps{feedFile("prod", "dev")}, "dev lacks #dev; prod has #prod"},
		"unless a miss is harmless there": {
			feedSteps{manual, feedFile("prod", "x"), func(w feedWorld) { w.prod.AutoApply = false }},
			"dev lacks #dev; prod has #prod",
		},
		"an unknown hash goes by outputs": {feedSteps{feedFile("odd", "dev")}, "dev has #odd"},
		"or by the backup's":              {feedSteps{manual, feedFile("odd", "x"), prodsBackup}, taken + "; prod has #odd"},
		"or by memory": {
			feedSteps{feedFile("odd", "prod"), ours, lastFile("odd", "dev")}, "dev has #odd",
		},
		"or waits for a state": {
			feedSteps{manual, feedFile("odd", "x"), func(w feedWorld) { w.prod.Roots[0].Unread = true }}, taken,
		},
		"a file of the old config is none": {
			feedSteps{feedFile("old", "dev"), lastFile("old", "before")}, "dev lacks #dev",
		},
		"a guess is never written": {
			feedSteps{feedFile("odd", "x")}, "dev has #odd (it cannot be told which environment that file belongs to)",
		},
		"nor an unknown shape": {
			feedSteps{feedFile("dev", "dev"), func(w feedWorld) { w.Caches[0].Writable = false }},
			"dev has #dev (that file has a shape which unwilt does not know)",
		},
		"nor a number that Garden refuses": {
			feedSteps{func(w feedWorld) { w.dev.Roots[0].State.Outputs["id"] = secret.New(`{"a":[9007199254740992]}`) }},
			"dev lacks #dev (the output id cannot be cached: " + gardenbridge.ErrUnsafeNumber.Error() + ")",
		},
		"though the largest that it takes, and digits in text": {
			feedSteps{func(w feedWorld) {
				w.dev.Roots[0].State.Outputs["id"] = secret.New(`[9007199254740991,"9007199254740992"]`)
			}},
			"dev lacks #dev",
		},
		"nor garbage": {
			feedSteps{func(w feedWorld) { w.OtherCaches[feedPath()] = nil }}, "dev lacks #dev (that file cannot be read)",
		},
		"nor without a hash": {
			feedSteps{func(w feedWorld) { w.dev.ConfigHashes, w.dev.HashUnknown = nil, errors.New("a secret") }},
			"dev lacks # (the provider's configHash cannot be worked out (a secret))",
		},
		"nor with two": {
			feedSteps{func(w feedWorld) { w.dev.ConfigHashes = []string{"a", "b"} }},
			"dev lacks # (the provider's configHash cannot be worked out, because not all of its settings are known)",
		},
		"nor for a second": {
			feedSteps{func(w feedWorld) { w.CacheLifetime = time.Second }},
			"dev lacks #dev (with this GARDEN_CACHE_TTL, Garden would not use it)",
		},
		"one config has one feed": {
			feedSteps{feedFile("dev", "dev"), func(w feedWorld) { w.prod.Roots, w.prod.Stack = w.dev.Roots, w.dev.Stack }},
			"dev has #dev",
		},
		"a running Garden has its own": {
			feedSteps{func(w feedWorld) { w.Gardens = []*snapshot.Garden{{Stacks: []*snapshot.Stack{w.prod}}} }},
			"dev lacks #dev; prod lacks #prod",
		},
		"an only environment has any file": {feedSteps{onlyDev, feedFile("odd", "x")}, "dev has #odd"},
		"unless --var may have chosen another state": {
			feedSteps{onlyDev, feedFile("odd", "x"), func(w feedWorld) { w.dev.StateVaries = true }},
			"dev has #odd (it cannot be told which environment that file belongs to)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := feedSummary(feedNewWorld(c.given)); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestAFileOfAGardenWithItsOwnFlagsMayBeUnderAutoApply(t *testing.T) {
	for hash, want := range map[string]bool{"dev": false, "odd": true} {
		w := feedNewWorld(feedSteps{feedFile(hash, "dev"), func(w feedWorld) {
			w.Stacks, w.dev.AutoApply, w.dev.AutoApplyVaries = w.Stacks[:1], false, true
		}})
		if got := w.Feeds[0].AutoApply; got != want {
			t.Errorf("with the hash %s, autoApply is taken to be %t", hash, got)
		}
	}
}

func TestARemoteStateThatGardenMayApplyToIsKeptCurrentWithNoFile(t *testing.T) {
	for _, autoApply := range []bool{true, false} {
		w := feedNewWorld(feedSteps{func(w feedWorld) { w.dev.Roots[0].Pulled, w.dev.AutoApply = true, autoApply }})
		choosePulls(w.Snapshot, false)
		if kept := len(w.Pulls) == 1 && w.Pulls[0].KeepCurrent; kept != autoApply {
			t.Errorf("with autoApply %t, the pulls are %+v", autoApply, w.Pulls)
		}
	}
}
