package repair

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// feedWorld is a project in a temporary folder with one feed and one running Garden. A function stands in for
// Terraform.
type feedWorld struct {
	*snapshot.Snapshot
	t         *testing.T
	project   *project.Project
	feed      *snapshot.Feed
	announced []action.Fact
}

func feedOutputs(url string) outputs.Set { return outputs.Set{"url": secret.New(strconv.Quote(url))} }

func feedNewWorld(t *testing.T) *feedWorld {
	t.Helper()
	p, err := project.Find(t.TempDir(), "", []string{"HOME=" + t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	dir := p.Paths.Project
	root := &snapshot.Root{Name: "infra", State: &terraform.State{Outputs: feedOutputs("one")}, Root: terraform.Root{
		Folder: terraform.Inspect(dir, p.Getenv), Workspace: terraform.DefaultWorkspace, Binary: "terraform",
	}}
	stack := &snapshot.Stack{Roots: []*snapshot.Root{root}}
	gardens := []*snapshot.Garden{{ID: "7", Stacks: []*snapshot.Stack{stack}}}
	feed := &snapshot.Feed{
		Key: "dev", Stack: stack, Root: root, AutoApply: true, Gardens: gardens, Hash: "hash",
		Path: gardenbridge.CachePath(dir, snapshot.TerraformProvider), Outputs: root.State.Outputs,
	}
	s := &snapshot.Snapshot{Paths: p.Paths, Memory: memory.New(), Feeds: []*snapshot.Feed{feed}, Gardens: gardens}
	return &feedWorld{Snapshot: s, t: t, project: p, feed: feed}
}

func (w *feedWorld) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *feedWorld) do(a action.Action) action.Outcome {
	announce := func(facts ...action.Fact) { w.announced = append(w.announced, facts...) }
	return New(w.project, announce).Do(w.t.Context(), w.Snapshot, a, "")
}

// plans has `show -json` print a plan. With none, the plan fails.
func (w *feedWorld) plans(plan string) {
	w.project.Run = func(_ context.Context, spec command.Spec) ([]byte, error) {
		switch {
		case plan == "":
			return nil, &command.Error{Cause: "it exited with 1", Output: "Error: no network"}
		case spec.Args[1] == "show":
			return []byte(plan), nil
		case slices.Contains(spec.Args, "-lock=false"):
			return nil, nil
		default:
			return nil, errors.New("it ran " + strings.Join(spec.Args, " "))
		}
	}
}

func (w *feedWorld) writeCache(url string) {
	w.t.Helper()
	w.must(os.RemoveAll(w.feed.Path))
	w.must(gardenbridge.CreateCache(w.feed.Path, gardenbridge.Status{
		Outputs: feedOutputs(url), ConfigHash: "hash", ResolvedAt: time.Now(),
	}))
}

func feedCached(w *feedWorld) {
	w.writeCache("one")
	c, err := gardenbridge.ReadCache(w.feed.Path)
	w.must(err)
	w.feed.Cache, w.feed.Replaces = &snapshot.Cache{Cache: c}, c
}

// feedSummary words an outcome: its ending, its cause and its events.
func feedSummary(o action.Outcome) string {
	parts := []string{string(o.Ending), o.Cause}
	for _, e := range o.Events {
		parts = append(parts, string(e.Type), e.Message)
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func TestWritingAndDeletingGardensCache(t *testing.T) {
	correct := func(w *feedWorld) action.Action {
		a := action.NewCorrect(w.Snapshot, w.feed, feedOutputs("two"), "")
		a.Redate = true
		return a
	}
	evict := func(w *feedWorld) action.Action { return action.NewEvict(w.Snapshot, w.feed.Cache, w.Gardens) }
	overtaken := func(w *feedWorld) { feedCached(w); w.writeCache("Garden's") }
	for name, c := range map[string]struct {
		given     func(*feedWorld)
		action    func(*feedWorld) action.Action
		want, url string
		announced bool
	}{
		"a file is corrected":      {feedCached, correct, "done garden.corrected Corrected url", `"two"`, true},
		"a missing one is written": {func(*feedWorld) {}, correct, "done garden.corrected Wrote", `"two"`, false},
		"a newer one is kept":      {overtaken, correct, "overtaken", `"Garden's"`, true},
		"a file is evicted":        {feedCached, evict, "garden.evicted Deleted", "", true},
		"a newer one is not":       {overtaken, evict, "", `"Garden's"`, true},
		"one that is gone is no apply of unwilt's": {
			func(w *feedWorld) { feedCached(w); w.must(os.Remove(w.feed.Path)) }, evict, "", "", false,
		},
		"a folder that cannot be made is named": {
			func(w *feedWorld) { w.must(os.WriteFile(filepath.Join(w.Paths.Project, ".garden"), nil, 0o600)) },
			correct, "failed cannot write it: ", "", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := feedNewWorld(t)
			c.given(w)
			got, url := feedSummary(w.do(c.action(w))), ""
			if file, err := gardenbridge.ReadCache(w.feed.Path); err == nil {
				url = file.Outputs["url"].Reveal()
				if ours := (&snapshot.Cache{Cache: file}).Ours(); ours != (url == `"two"`) || file.ConfigHash != "hash" {
					t.Errorf("the file is unwilt's: %v; its hash is %q", ours, file.ConfigHash)
				}
			}
			if !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") || url != c.url ||
				(len(w.announced) > 0) != c.announced {
				t.Errorf("got %q, the url %s, and the announcements %v", got, url, w.announced)
			}
		})
	}
}

func TestACorrectionKeepsTheFilesTimeAndMakesNoFile(t *testing.T) {
	w := feedNewWorld(t)
	feedCached(w)
	before := w.feed.Cache
	w.do(action.NewCorrect(w.Snapshot, w.feed, feedOutputs("two"), ""))
	after, err := gardenbridge.ReadCache(w.feed.Path)
	w.must(err)
	if after.Outputs["url"].Reveal() != `"two"` || !after.ResolvedAt.Equal(before.ResolvedAt) || !after.ModTime.Equal(before.ModTime) {
		t.Errorf("the file went from %+v to %+v", before.Cache, after)
	}

	w.must(os.Remove(w.feed.Path))
	o := w.do(action.NewCorrect(w.Snapshot, w.feed, feedOutputs("three"), ""))
	if _, err := os.Stat(w.feed.Path); err == nil || o.Ending != memory.Overtaken {
		t.Errorf("a file that Garden had deleted gave %q, and %v", feedSummary(o), err)
	}
}

func TestReloadingAGarden(t *testing.T) {
	for name, c := range map[string]struct {
		status  int
		want    string
		learned bool
	}{
		"that agrees":    {http.StatusOK, "garden.reloaded", true},
		"that refuses":   {http.StatusUnauthorized, "failed", false},
		"that is absent": {0, "garden.reload-failed No Garden is running", true},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(c.status)
				_, _ = w.Write([]byte("{}"))
			}))
			defer server.Close()
			if c.status == 0 {
				server.Close()
			}
			w := feedNewWorld(t)
			w.Gardens[0].Process = gardenbridge.Remote(server.URL, secret.New("key"))
			o := w.do(action.NewReload(w.Gardens[0], ""))
			if got := feedSummary(o); !strings.HasPrefix(got, c.want) || (len(o.Facts) > 0) != c.learned {
				t.Fatalf("got %q and %v", got, o.Facts)
			}
			if !slices.Contains(w.announced, action.Fact(action.Reloading{Garden: "7"})) {
				t.Error("the guard could not have known of the reload beforehand")
			}
			for _, fact := range o.Facts {
				reloaded, _ := fact.(action.Reloaded)
				if reloaded.Running != (c.status != 0) || !reloaded.NoFile || reloaded.Outputs[w.feed.Root.Key()] != w.feed.Outputs.Fingerprint() {
					t.Errorf("it learned %+v", fact)
				}
			}
		})
	}
}
