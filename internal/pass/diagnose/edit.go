package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
)

// planLife is how long a refreshing plan can vouch for an apply, and how soon a plan is tried again that failed
// for a reason outside the code, such as the network.
const planLife = 5 * time.Minute

const allowApplyCommand = report.FixCommand + " --allow-apply"

// editVerdict is what the user's edit of a root comes to, under autoApply.
type editVerdict int

const (
	editNone         editVerdict = iota // there is none, or Garden gets its outputs from a plan
	editUnplanned                       // a plan must show what it does
	editNeedsRefresh                    // it only creates or updates, if a refreshing plan agrees
	editHarmless
	editHeld
)

// needsApply reports whether only an apply can bring the edit to Garden.
func (v editVerdict) needsApply() bool { return v >= editNeedsRefresh }

// review is how a checkout stands to its state.
type review struct {
	verdict editVerdict
	// danger ends the sentence "Garden's next command would ...", for a held edit.
	danger string
	// failure is why the plan that decides it failed, and routine says that what is held is no part of the edit.
	failure string
	routine bool
	// changes are the edit's, and behind what an apply would undo.
	changes, behind memory.Changes
	// plan and refresh ask for a plan of that kind.
	plan, refresh bool
	// newState says that state is known to have changed since it was last compared with the checkout.
	newState bool
}

// reviewCheckout goes by the plans that memory has of a feed's present version.
func (d *diagnosis) reviewCheckout(f *snapshot.Feed, record memory.Feed) review {
	now := f.Root.Version()
	edited := record.Baseline.Code != now.Code
	pending, planned := f.Pending(record)
	switch {
	case planned:
		r := judgeEdit(pending, record.Plan)
		if r.verdict == editNeedsRefresh {
			d.judgeRefreshed(&r, f.Root, record)
		}
		return r
	case record.Baseline.Version == now:
		return review{behind: record.Baseline.Pending}
	case d.ConfigLost && edited:
		return failedReview("no plan is made while " + config.FileName + " cannot be read")
	case record.Plan.Version == now && edited:
		r := failedReview(record.Plan.Failure)
		r.plan = d.planAgain(f.Root, record.Plan)
		return r
	case record.Plan.Version == now:
		return review{failure: record.Plan.Failure, plan: d.ask.disregards(record.Plan.StartedAt, record.Plan.At)}
	case edited:
		return review{verdict: editUnplanned, plan: true}
	default:
		return review{plan: true, newState: record.Baseline.State != ""}
	}
}

func failedReview(failure string) review {
	return review{verdict: editHeld, failure: failure, danger: "apply code whose effect is unknown: " + failure}
}

// planAgain reports whether a plan that failed is due another try.
func (d *diagnosis) planAgain(r *snapshot.Root, failed memory.Plan) bool {
	return d.ask.disregards(failed.StartedAt, failed.At) || !r.Code.Broken && d.reached(failed.At.Add(planLife))
}

// judgeEdit goes by the plan that Garden itself would make.
func judgeEdit(pending snapshot.Pending, plan memory.Plan) review {
	r := review{verdict: editHeld, changes: pending.Edit, behind: pending.Behind}
	destructive := plan.Changes.Destructive()
	switch {
	case !pending.Edit.NeedApply():
		r.verdict = editNone
	case len(destructive) > 0:
		r.danger, r.routine = destructive.Words(), len(destructive.BeyondRoutine()) == 0
	case len(pending.Behind) > 0:
		r.danger = "apply your edit, and also " + pending.Behind.Words() + ", which undoes an earlier apply"
	case !pending.WasLevel:
		r.danger = pending.Edit.Words() + ", and it cannot be told whether that is your edit or undoes an earlier apply"
	default:
		r.verdict = editNeedsRefresh
	}
	return r
}

// judgeRefreshed goes by a plan that also refreshes, as the apply will.
func (d *diagnosis) judgeRefreshed(r *review, root *snapshot.Root, record memory.Feed) {
	plan := record.Refreshed
	if plan.Version != root.Version() || plan.At.Before(d.ask.Since) {
		r.refresh = true
		return
	}
	if plan.Failure != "" {
		*r = failedReview(plan.Failure)
		r.refresh = d.planAgain(root, plan)
		return
	}
	drift := plan.Changes.BeyondRoutine().Where(func(c memory.Change) bool {
		inEdit := slices.ContainsFunc(r.changes, func(edit memory.Change) bool { return edit.Address == c.Address })
		return c.Output == "" && !inEdit
	})
	switch destructive := plan.Changes.Destructive(); {
	case len(destructive) > 0:
		r.verdict, r.danger = editHeld, destructive.Words()
	case len(drift) > 0:
		r.verdict, r.danger = editHeld, "apply your edit, and also "+drift.Words()+", which changed outside Terraform"
	case d.Time.Sub(plan.At).Abs() > planLife:
		r.refresh = true
	default:
		r.verdict = editHarmless
	}
}

// reportCheckout says what Garden's next apply would do, and asks for the plan that is missing.
func (d *diagnosis) reportCheckout(f *snapshot.Feed, r review, step feedStep) {
	d.checkoutBehind(f.Root, r.behind)
	if f.Cache == nil || step == evict {
		return // Garden decides by itself now
	}
	plan := action.NewCheckPlan(d.Snapshot, f, r.refresh)
	wanted := (r.plan || r.refresh) && !d.ConfigLost && step != correct
	switch {
	case r.verdict == editHeld:
		d.heldEdit(f.Root, r)
	case r.verdict == editUnplanned || r.verdict == editNeedsRefresh:
		finding := automatic(d.codeChanged(f))
		if d.repairing() {
			finding.Severity = report.Info
		}
		d.find(finding)
	case r.failure != "":
		d.notChecked(f.Root.Where, "It is not known whether Garden's next apply would undo the last change of "+
			"this state, because the plan failed: "+r.failure+".", report.FixCommand)
	case r.newState && wanted:
		d.notChecked(f.Root.Where, "It is not known whether Garden's next apply would undo the last change of "+
			"this state, because no plan has been made yet.", report.FixCommand)
	}
	if wanted {
		d.propose(plan)
	}
}

// checkoutBehind finds changes in state that the checkout lacks.
func (d *diagnosis) checkoutBehind(root *snapshot.Root, behind memory.Changes) {
	if len(behind) == 0 {
		return
	}
	f := report.TerraformCheckoutBehind.Finding(d.Paths.Show(root.Dir), root.Workspace, fmt.Sprintf(
		"State has changes that this checkout lacks. Once it has no valid cache, Garden will undo them (autoApply): "+
			"it would %s.", behind.Words()))
	d.find(f.Advise("Pull the change, or put it into the code or a variable file. To see it,", d.inRoot(root, "plan")))
}

func (d *diagnosis) heldEdit(root *snapshot.Root, r review) {
	f := report.TerraformPendingReplacement.Finding(d.Paths.Show(root.Dir), root.Workspace, fmt.Sprintf(
		"Your edit is held back from Garden, because with autoApply its next command would %s. "+
			"It will do so anyway once it has no valid cache.", r.danger))
	advice := "Review the plan, and undo the change if you do not mean it. To go ahead,"
	switch {
	case r.failure != "":
		advice, f.Snippet = d.variableAdvice(root, r.failure)
		advice = cmp.Or(advice, "Mend the plan.") + " To go ahead regardless,"
	case r.routine:
		advice = "Apply your edit yourself, or take the token out of that trigger (see `unwilt doctor`). To go ahead,"
	}
	d.find(f.Advise(advice, allowApplyCommand))
}
