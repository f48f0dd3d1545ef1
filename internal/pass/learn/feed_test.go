package learn

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

var feedStart = time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)

// feedStory is one root under autoApply, applied and cached by Garden, to which things happen a minute apart.
type feedStory struct {
	*update
	root *snapshot.Root
	f    *snapshot.Feed
}

type feedSteps []func(*feedStory)

func feedOutputs(url string) outputs.Set { return outputs.Set{"url": secret.New(strconv.Quote(url))} }

func feedNewStory() *feedStory {
	root := &snapshot.Root{
		Root: terraform.Root{Folder: &terraform.Folder{Dir: "/p", Backend: terraform.LocalBackend}},
		Code: snapshot.Code{Digest: "first"}, State: &terraform.State{Outputs: feedOutputs("one")},
		WrittenAt: feedStart.Add(-time.Second),
	}
	stack := &snapshot.Stack{
		Stack: gardenbridge.Stack{Provider: true, AutoApply: true, Dir: "/p"}, Roots: []*snapshot.Root{root},
	}
	w := &feedStory{
		update: &update{m: memory.New(), s: &snapshot.Snapshot{Time: feedStart}}, root: root,
		f: &snapshot.Feed{Key: "dev", Stack: stack, Root: root, AutoApply: true, Path: "terraform.json"},
	}
	feedCached(w)
	return w
}

func (w *feedStory) play(steps feedSteps) {
	for _, step := range steps {
		w.s.Time = w.s.Time.Add(time.Minute)
		step(w)
	}
}

func feedSeen(w *feedStory) {
	for _, c := range w.s.Caches {
		w.cache(c)
	}
	w.feed(w.f)
}

func feedCached(w *feedStory) {
	w.f.Cache = &snapshot.Cache{Stacks: []*snapshot.Stack{w.f.Stack}, Cache: &gardenbridge.Cache{
		Path: w.f.Path, Provider: snapshot.TerraformProvider, Outputs: w.root.State.Outputs,
		ModTime: w.s.Time, ResolvedAt: w.s.Time,
	}}
	w.s.Caches = []*snapshot.Cache{w.f.Cache}
}

func feedCorrected(w *feedStory) {
	feedCached(w)
	w.f.Cache.ResolvedAt = snapshot.OwnResolvedAt(w.s.Time)
}

func feedApplied(w *feedStory) {
	w.root.State, w.root.WrittenAt = &terraform.State{Serial: 2, Outputs: feedOutputs("two")}, w.s.Time
}

func feedEdited(code secret.Fingerprint) func(*feedStory) {
	return func(w *feedStory) {
		w.root.Code.Digest = code
		w.m.Roots[w.root.Key()] = memory.Root{CodeChangedAt: w.s.Time}
	}
}

// feedPlanned has a plan of the present version hold some changes.
func feedPlanned(changes ...memory.Change) func(*feedStory) {
	return func(w *feedStory) {
		feedSeen(w)
		record := w.m.Feeds[w.f.Key]
		record.Plan = memory.Plan{Version: w.root.Version(), Changes: changes}
		w.m.Feeds[w.f.Key] = record
		feedSeen(w)
	}
}

// feedSummary words what memory has of the feed: the baseline, then what waits.
func feedSummary(w *feedStory) string {
	record := w.m.Feeds[w.f.Key]
	base, state := record.Baseline, "another"
	if base.State == w.root.Version().State {
		state = "this"
	}
	text := fmt.Sprintf("%s code, %s state", string(base.Code), state)
	parts := []string{text}
	for _, part := range []struct {
		holds bool
		words string
	}{
		{base.Standing != memory.Unexplained, string(base.Standing)},
		{len(base.Pending) > 0, "an apply " + base.Pending.Words()},
		{len(record.Edit.Changes) > 0, "edit: " + record.Edit.Changes.Words()},
		{len(record.Edited) > 0, "serving " + string(record.Edited["url"].Value)},
	} {
		if part.holds {
			parts = append(parts, part.words)
		}
	}
	return strings.Join(parts, ", ")
}

func TestHowACheckoutIsSeenToStandToItsState(t *testing.T) {
	const level = "first code, this state, level"
	pool := memory.Change{Change: terraform.Change{Address: "a.pool", Action: terraform.Update, Digest: "pool"}}
	url := func(value secret.Fingerprint) memory.Change {
		return memory.Change{
			Change: terraform.Change{Address: "url", Output: "url", Action: terraform.Update, Digest: value}, Value: value,
		}
	}
	edited, again := feedEdited("second"), feedEdited("third")
	remote := func(w *feedStory) { w.root.Backend, w.root.WrittenAt = "s3", time.Time{} }
	ranOut := func(w *feedStory) { w.f.Expired, w.f.Cache, w.s.Caches = w.f.Cache, nil, nil }
	noFile := func(w *feedStory) { w.f.Cache, w.s.Caches = nil, nil }
	editedWithTheFile := func(w *feedStory) { feedCached(w); edited(w) }
	editedDuringTheApply := func(w *feedStory) {
		feedCached(w)
		w.f.Cache.CommandStartedAt = w.s.Time.Add(-90 * time.Second)
	}
	keptItsTime := func(w *feedStory) { w.f.Cache.Outputs = feedOutputs("served") }
	for name, c := range map[string]struct {
		story feedSteps
		want  string
	}{
		"Garden's own file shows that it is level": {nil, level},
		"but not for a remote state":               {feedSteps{remote}, "first code, another state, level"},
		"until a plan agrees":                      {feedSteps{remote, feedPlanned()}, level},
		"nor for a later state":                    {feedSteps{feedApplied}, "first code, another state, level"},
		"nor for later code":                       {feedSteps{edited}, "earlier code, this state, level"},
		"unwilt's own file shows nothing":          {feedSteps{feedCorrected}, "first code, another state"},
		"least of all of code newer than state":    {feedSteps{edited, feedCorrected}, "earlier code, another state"},
		"without autoApply nothing is kept": {
			feedSteps{func(w *feedStory) { w.f.AutoApply = false }}, " code, another state",
		},
		"a comment moves the baseline on": {
			feedSteps{feedSeen, edited, feedPlanned()}, "second code, this state, level",
		},
		"an outside apply leaves it behind": {
			feedSteps{feedSeen, feedApplied, feedPlanned(pool)}, "first code, this state, behind, an apply updates a.pool",
		},
		"and a comment does not hide that": {
			feedSteps{feedSeen, feedApplied, feedPlanned(pool), edited, feedPlanned(pool)},
			"second code, this state, behind, an apply updates a.pool",
		},
		"Garden's next apply ends it": {feedSteps{feedSeen, feedApplied, feedPlanned(pool), feedCached}, level},
		"an edit of a resource waits": {
			feedSteps{feedSeen, edited, feedPlanned(pool)}, level + ", edit: updates a.pool",
		},
		"an edited output is served": {
			feedSteps{feedSeen, edited, feedPlanned(url("new"))}, level + ", edit: updates url, serving new",
		},
		"until the edit is undone": {feedSteps{feedSeen, edited, feedPlanned(url("new")), feedEdited("first")}, level},
		"also beside a later edit that waits": {
			feedSteps{feedSeen, edited, feedPlanned(url("new")), again, feedPlanned(url("new"), pool)},
			level + ", edit: updates a.pool and updates url, serving new",
		},
		"but not as a part of one": {
			feedSteps{feedSeen, edited, feedPlanned(url("new"), pool)}, level + ", edit: updates a.pool and updates url",
		},
		"nor over a value from an outside apply": {
			feedSteps{feedSeen, feedApplied, feedPlanned(url("old")), edited, feedPlanned(url("old, edited"))},
			"second code, this state, behind, an apply updates url",
		},
		"a file that has run out shows as much":     {feedSteps{ranOut}, level},
		"also of an apply since":                    {feedSteps{ranOut, feedApplied, feedPlanned(pool)}, "first code, this state, behind, an apply updates a.pool"},
		"with no file, a difference is unexplained": {feedSteps{remote, noFile, feedPlanned(pool)}, "first code, this state, an apply updates a.pool"},
		"so is one that state was not seen to make": {feedSteps{remote, feedPlanned(pool)}, "first code, this state, an apply updates a.pool"},
		"code of the file's own time may be newer":  {feedSteps{editedWithTheFile}, "earlier code, this state, level"},
		"so may code from during the apply":         {feedSteps{edited, editedDuringTheApply}, "earlier code, this state, level"},
		"a correction starts nothing anew":          {feedSteps{feedSeen, keptItsTime}, level},
	} {
		t.Run(name, func(t *testing.T) {
			w := feedNewStory()
			w.play(append(c.story, feedSeen))
			if got := feedSummary(w); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
