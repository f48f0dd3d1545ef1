package repair

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/overlay"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

func (w *feedWorld) overlay() overlay.Overlay {
	return overlay.Read(overlay.Path(w.project.State, w.feed.Root.Key()))
}

func TestWhatIsKeptOfAPlan(t *testing.T) {
	plan := func(parts string) string { return `{"format_version": "1.2", ` + parts + `}` }
	url := func(value string) string {
		return plan(`"output_changes": {"url": {"actions": ["update"], "before": "one", "after": "` + value + `"}}`)
	}
	file := plan(`"resource_changes": [{"address": "local_file.kc", "mode": "managed", "type": "local_file",
		"change": {"actions": ["create"], "after": {"filename": "kc"}}}]`)
	earlier := func(w *feedWorld) {
		w.plans(url("earlier"))
		w.do(action.NewCheckPlan(w.feed))
		w.feed.Root.Overlay = w.overlay()
	}
	served := func(w *feedWorld) {
		earlier(w)
		edited := map[string]memory.EditedOutput{"url": {Value: secret.New(`"earlier"`).Fingerprint()}}
		w.Memory.Feeds["dev"] = memory.Feed{Edited: edited}
	}
	forgot := func(w *feedWorld) { w.feed.Root.Forgotten.Renderings = []*terraform.Rendering{{Name: "local_file.kc"}} }
	for name, c := range map[string]struct {
		given func(*feedWorld)
		plan  string
		says  string
		kept  []string
	}{
		"an output's value":                {feedHoldsToken, url("two"), "updates output.url", []string{`"two"`}},
		"not an earlier plan's":            {earlier, url("two"), "", []string{`"two"`}},
		"unless Garden is still given it":  {served, url("two"), "", []string{`"earlier"`, `"two"`}},
		"a new file is a change":           {nil, file, "creates local_file.kc", nil},
		"one that state forgot is routine": {forgot, file, "nothing but tokens", nil},
		"a failure is a result too":        {nil, "", "failed: it exited with 1: no network", nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := feedNewWorld(t)
			if c.given != nil {
				c.given(w)
			}
			w.plans(c.plan)
			o := w.do(action.NewCheckPlan(w.feed))
			var kept []string
			for _, value := range w.overlay().Planned {
				kept = append(kept, value.Reveal())
			}
			if got := feedSummary(o); !strings.Contains(got, c.says) || !slices.Equal(kept, c.kept) || len(o.Facts) != 1 {
				t.Fatalf("got %q, and kept %v", got, kept)
			}
			planned, _ := o.Facts[0].(action.Planned)
			if planned.Plan.Version != w.feed.Root.Version() ||
				(planned.Plan.Failure != "") != (c.plan == "") {
				t.Errorf("it learned %+v", planned)
			}
			if (o.TrueOf == w.feed.Root) != (c.plan != "") {
				t.Errorf("a plan's changes, and only they, depend on the state; got %v", o.TrueOf)
			}
		})
	}
}

func TestAPlanOfCodeThatWasEditedMeanwhileIsDropped(t *testing.T) {
	w := feedNewWorld(t)
	w.plans(`{"format_version": "1.2"}`)
	w.must(os.WriteFile(filepath.Join(w.feed.Root.Dir, "main.tf"), nil, 0o600))
	if o := w.do(action.NewCheckPlan(w.feed)); o.Ending != memory.Overtaken || len(o.Facts) > 0 {
		t.Errorf("got %q and %v", feedSummary(o), o.Facts)
	}
}
