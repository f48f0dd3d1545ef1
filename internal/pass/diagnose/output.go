package diagnose

import (
	"slices"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// outputByOthers sees to a token in an output that the user's command renews, or Garden's next apply.
func (d *diagnosis) outputByOthers(t *snapshot.OutputCopy) {
	if !t.Root.Known() {
		return
	}
	switch f, due := d.staleCopy(&t.Copy); {
	case t.HasCommand() && !t.Root.Errored:
		if due {
			d.refreshOutput(t, f)
		}
	case d.applierOf(t) == nil:
		return
	case d.applierOf(t).AutoApplyUnresolved && d.Verdict(&t.Copy).Ended:
		d.notChecked(t.Root.Where, f.Message+" Garden gets a new one only if autoApply is on, which is not known.", "")
	}
	d.byOthers[&t.Copy] = true
}

// applierOf returns the stack whose next run by Garden applies, and so gets a new token; nil if there is none.
func (d *diagnosis) applierOf(t *snapshot.OutputCopy) *snapshot.Stack {
	if source := t.InState.Source; t.Handed || source == nil || source.Renewable() != nil {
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

func (d *diagnosis) refreshOutput(t *snapshot.OutputCopy, f report.Finding) {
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
