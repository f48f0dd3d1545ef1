package diagnose

import (
	"slices"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

func feedChange(a terraform.Action, address string) memory.Change {
	return memory.Change{Change: terraform.Change{Address: address, Action: a, Digest: secret.Fingerprint(address)}}
}

func feedPlanned(changes ...memory.Change) func(*feedWorld) {
	return func(w *feedWorld) {
		w.record.Plan = memory.Plan{Version: w.root.Version(), At: feedNow, Changes: changes}
	}
}

func feedRefreshed(age time.Duration, changes ...memory.Change) func(*feedWorld) {
	return func(w *feedWorld) {
		w.record.Refreshed = memory.Plan{Version: w.root.Version(), At: feedNow.Add(-age), Changes: changes}
	}
}

func feedPlanFailed(age time.Duration, failure string) func(*feedWorld) {
	return func(w *feedWorld) {
		ended := feedNow.Add(-age)
		w.record.Plan = memory.Plan{
			Version: w.root.Version(), StartedAt: ended.Add(-time.Minute), At: ended, Failure: failure,
		}
	}
}

func TestWhatAnEditComesToUnderAutoApply(t *testing.T) {
	const changed, held = "garden.config-changed/error ", "terraform.pending-replacement/error "
	const behind, refresh = "terraform.checkout-behind/warning ", "-> check-plan (refreshing)"
	add, pool, db := feedChange(terraform.Create, "a.new"), feedChange(terraform.Update, "a.pool"),
		feedChange(terraform.Replace, "a.db")
	file, install := feedChange(terraform.Replace, "local_file.kc"), feedChange(terraform.Replace, "a.install")
	file.Routine, file.RendersFile, install.Routine = true, true, true
	edit := func(steps ...func(*feedWorld)) feedSteps { return slices.Concat(feedSteps{feedEdited}, steps) }
	wasBehind := func(w *feedWorld) { w.record.Baseline.Level, w.record.Baseline.Pending = false, memory.Changes{pool} }
	fixAsked := func(ago time.Duration) func(*feedWorld) {
		return func(w *feedWorld) { w.ask.ByPerson, w.ask.Since = true, feedNow.Add(-ago) }
	}
	refreshFailed := func(w *feedWorld) { w.record.Refreshed.Failure = "no network" }
	harmless := func(steps ...func(*feedWorld)) feedSteps {
		return slices.Concat(edit(feedPlanned(add, file), feedRefreshed(0, add, file)), steps)
	}
	feedRun(t, map[string]feedCase{
		"it is planned first":            {edit(), changed + "-> check-plan", ""},
		"which the service does quietly": {edit(feedInService), "garden.config-changed/info -> check-plan", ""},
		"a comment comes to nothing":     {edit(feedPlanned(file, install)), "->", ""},
		"an addition needs a refresh":    {edit(feedPlanned(add)), changed + refresh, ""},
		"and is evicted if that agrees":  {harmless(), changed + "-> evict", ""},
		"but not on an old one's word":   {harmless(feedRefreshed(6*time.Minute, add)), changed + refresh, ""},
		"nor with no way back":           {harmless(feedUnwritable), changed + "->", "shape is unknown"},
		"a refresh that replaces holds":  {harmless(feedRefreshed(0, add, db)), held + "->", "replace a.db"},
		"so does one that finds drift":   {harmless(feedRefreshed(0, add, pool)), held + "->", "outside Terraform"},
		"so does one that fails":         {harmless(refreshFailed), held + "->", "no network"},
		"a replacement holds":            {edit(feedPlanned(db)), held + "->", "replace a.db"},
		"unless it is allowed":           {edit(feedPlanned(db), feedAllowed), changed + "-> evict", ""},
		"a token's trigger holds":        {edit(feedPlanned(add, install)), held + "->", "out of that trigger"},
		"a checkout behind holds":        {edit(wasBehind, feedPlanned(add, pool)), behind + held + "->", "undoes"},
		"so does one that may be": {
			edit(feedApplied, feedCorrected, feedPlanned(add)), held + "->", "cannot be told",
		},
		"a failed plan holds": {edit(feedPlanFailed(0, "no network")), held + "->", "Mend the plan"},
		"and is tried again later": {
			edit(feedPlanFailed(6*time.Minute, "no network")), held + "-> check-plan", "",
		},
		"or for a fix that came while it ran": {
			edit(feedPlanFailed(0, "no network"), fixAsked(time.Second)), held + "-> check-plan", "",
		},
		"but not for the fix that made it": {
			edit(feedPlanFailed(0, "no network"), fixAsked(time.Hour)), held + "->", "Mend the plan",
		},
		"a missing variable is advised": {
			edit(feedPlanFailed(0, "No value for required variable")), held + "->", "varFiles",
		},
		"no plan without unwilt.yaml": {edit(func(w *feedWorld) { w.ConfigLost = true }), held + "->", "unwilt.yaml"},
		"an outside apply is named": {
			feedSteps{feedApplied, feedCorrected, feedPlanned(db, file)}, behind + "->", "it would replace a.db.",
		},
		"and remembered": {feedSteps{wasBehind}, behind + "->", "update a.pool"},
		"or else not checked": {
			feedSteps{feedApplied, feedCorrected, feedPlanFailed(0, "no network")}, "unchecked ->", "no network",
		},
	})
}
