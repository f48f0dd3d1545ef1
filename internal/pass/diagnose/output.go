package diagnose

import (
	"fmt"
	"slices"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
)

// dueOutputToken finds a token in an output that Garden uses, once it is due for renewal.
func (d *diagnosis) dueOutputToken(t *snapshot.OutputToken) {
	if !t.Root.Known() {
		return
	}
	verdict := t.Judge(d.Time)
	d.again(verdict.Next)
	if verdict.Condition != credential.Due && !verdict.Ended {
		return
	}
	f := report.GardenOutputExpired.Finding(t.Root.Where, t.Names[0],
		fmt.Sprintf("Output %s, which Garden uses, holds a token that %s.", t.Names[0], d.ending(t.Info, verdict)))
	f.Severity = errorIf(verdict.Ended)
	switch why := d.whyNotRenewed(t); {
	case t.HasCommand() && !t.Root.Errored:
		d.refreshOutput(t, f)
	case d.applierOf(t) != nil:
		if stack := d.applierOf(t); stack.AutoApplyUnresolved && verdict.Ended {
			d.notChecked(t.Root.Where, f.Message+" Garden gets a new one only if autoApply is on, which is not known.", "")
		}
	case why == "":
		d.renewOutput(t, f)
	case verdict.Ended || t.Rule != nil:
		f.Message += " unwilt cannot renew it: " + why + "."
		d.find(f.Advise("Apply the stack. Read its plan before you confirm.", d.inRoot(t.Root, "apply")))
	}
}

// applierOf returns the stack whose next run by Garden applies, and so gets a new token; nil if there is none.
func (d *diagnosis) applierOf(t *snapshot.OutputToken) *snapshot.Stack {
	if source := t.InState.Source; source == nil || source.Renewable() != nil {
		return nil
	}
	if t.Feed != nil && t.Feed.AppliesNext() {
		return t.Feed.Stack
	}
	for _, stack := range d.Stacks { // Garden caches nothing of an action
		if t.Feed == nil && !stack.Provider && stack.AutoApply && d.Uses(stack.Environment) &&
			slices.Contains(stack.Roots, t.Root) {
			return stack
		}
	}
	return nil
}

// whyNotRenewed says what keeps a plan from renewing a token, or returns "".
func (d *diagnosis) whyNotRenewed(t *snapshot.OutputToken) string {
	source := t.InState.Source
	switch {
	case source == nil:
		return "state does not show a source that a plan could read again"
	case source.Renewable() != nil:
		return source.Renewable().Error()
	case t.Feed == nil:
		return "Garden takes this output from state, and not from a cache that unwilt could correct"
	case t.Root.Errored:
		return "the last apply could not save its state"
	case d.ConfigLost:
		return "no plan is made while " + config.FileName + " cannot be read"
	case t.Feed.Unwritable != "":
		return "it does not write Garden's cache, because " + t.Feed.Unwritable
	default:
		return ""
	}
}

func (d *diagnosis) renewOutput(t *snapshot.OutputToken, f report.Finding) {
	a := action.NewRenewOutput(t)
	because(a, f)
	last := d.lastTry(a)
	if last.Ending == memory.Deferred && f.Severity == report.Error {
		d.act(a) // the wait for the same token's end is over
	} else {
		d.propose(a)
	}
	if last.Failure() {
		d.find(d.failedRenewal(f, last, report.ByTerraform, t.Root))
		return
	}
	f = automatic(f).Advise("It comes from "+t.InState.Source.Address+".", report.FixCommand)
	if f.Severity != report.Error && (d.repairing() || last.Next.After(d.Time)) {
		f.Severity = report.Info
	}
	d.find(f)
}

func (d *diagnosis) refreshOutput(t *snapshot.OutputToken, f report.Finding) {
	a := action.NewRefreshOutput(t)
	switch last := d.lastTry(a); {
	case last.Ending == memory.Unconfirmed:
		f.Message += " Its command ran, but state has no fresh token. " + d.nextTry(last)
		d.mend(f, a)
	case f.Severity == report.Error:
		d.mend(f, a)
	default:
		d.mendInPassing(f, a)
	}
}
