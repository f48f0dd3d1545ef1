package action

import (
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// The kinds of action on Garden and its outputs.
const (
	KindCorrect       Kind = "correct"
	KindEvict         Kind = "evict"
	KindReload        Kind = "reload"
	KindCheckPlan     Kind = "check-plan"
	KindRefreshOutput Kind = "refresh-output"
)

// Correct writes the right outputs into Garden's cache file.
type Correct struct {
	Spec
	Feed    *snapshot.Feed
	Outputs outputs.Set
	// Hash is the configHash to write.
	Hash string
	// Redate gives the file a whole lifetime from now. Otherwise it must be there, and keeps its time.
	Redate bool
}

// NewCorrect returns the action. occasion tells it from an earlier one that wrote the same outputs.
func NewCorrect(s *snapshot.Snapshot, f *snapshot.Feed, right outputs.Set, occasion string) *Correct {
	version := f.Root.Version()
	return &Correct{Feed: f, Outputs: right, Hash: f.Hash, Spec: Spec{
		Kind: KindCorrect, Subject: s.Paths.Show(f.Path), Lock: f.Path, ForGarden: true,
		Inputs: secret.Digest(string(right.Fingerprint()), string(version.Code), string(version.State), occasion),
		Event:  report.GardenCorrected, Verb: "write the right outputs into",
	}}
}

// Evict deletes a cache file.
type Evict struct {
	Spec
	Cache *snapshot.Cache
	// Gardens are those that go on with what the file held, until they are reloaded.
	Gardens []*snapshot.Garden
}

// NewEvict returns the action.
func NewEvict(s *snapshot.Snapshot, c *snapshot.Cache, gardens []*snapshot.Garden) *Evict {
	return &Evict{Cache: c, Gardens: gardens, Spec: Spec{
		Kind: KindEvict, Subject: s.Paths.Show(c.Path), Lock: c.Path, For: secret.Digest(c.ModTime.String()),
		ForGarden: true, Event: report.GardenEvicted, Verb: "delete",
	}}
}

// Reload has a running Garden resolve its providers again.
type Reload struct {
	Spec
	Garden *snapshot.Garden
}

// NewReload returns the action. inputs stands for what the Garden is to pick up.
func NewReload(g *snapshot.Garden, inputs secret.Fingerprint) *Reload {
	return &Reload{Garden: g, Spec: Spec{
		Kind: KindReload, Subject: g.URL, Inputs: inputs, ForGarden: true,
		Event: report.GardenReloaded, Verb: "reload the Garden at", Doing: "Reloading",
		FailureEvent: report.GardenReloadFailed, Title: "Reloading the Garden at " + g.URL,
	}}
}

// CheckPlan learns what Garden's next apply would do, by the plan that Garden makes.
type CheckPlan struct {
	Spec
	Feed *snapshot.Feed
}

// NewCheckPlan returns the action.
func NewCheckPlan(f *snapshot.Feed) *CheckPlan {
	version := f.Version()
	return &CheckPlan{Feed: f, Spec: Spec{
		Kind: KindCheckPlan, Subject: f.Root.Name, ForGarden: true,
		Inputs: secret.Digest(f.Key, string(version.Code), string(version.State)),
		Cause:  "Garden applies by itself (autoApply), and the code or the state has changed.",
		Event:  report.PlanChecked, Verb: "make a read-only plan, to see what Garden's next apply would do, in",
		Doing: "Planning",
	}}
}

// RefreshOutput runs the user's command for an output, which is expected to write state.
type RefreshOutput struct {
	Spec
	Output *snapshot.OutputCopy
}

// NewRefreshOutput returns the action. It is not for one token, or a command that gives a stale one each time would
// run without a pause.
func NewRefreshOutput(t *snapshot.OutputCopy) *RefreshOutput {
	return &RefreshOutput{Output: t, Spec: Spec{
		Kind: KindRefreshOutput, Subject: t.ID, State: t.Root, WritesState: true,
		Inputs: secret.Digest(append([]string{string(t.Root.Code.Digest)}, t.Rule.Command...)...),
		Lock:   "outputs " + t.Root.Dir, // one command often refreshes several
		Event:  report.OutputRefreshed, Verb: "run the command for", Doing: "Refreshing",
	}}
}
