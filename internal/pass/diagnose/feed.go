package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/words"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// feedDecision is what is done about a feed. Its zero value is for one that cannot be judged now.
type feedDecision struct {
	decided bool
	step    feedStep
	reason  feedReason
	// right are the outputs that Garden should have, and wrong the names of those that its file gets wrong.
	right outputs.Set
	wrong []string
}

// staleOutputs gathers the facts about Garden's cache of a root's outputs, and follows the policies.
func (d *diagnosis) staleOutputs(f *snapshot.Feed) {
	if !f.Settled() || d.CacheInFlux || f.AutoApply && f.Root.Errored {
		return
	}
	record := d.Memory.Feeds[f.Key]
	decision := feedDecision{decided: true, right: f.Right(d.Memory)}
	if f.Cache != nil {
		decision.wrong = f.Cache.Outputs.Differences(decision.right)
	}
	var checkout review
	if f.AutoApply && record.Baseline.Code != "" {
		checkout = d.reviewCheckout(f, record)
	}
	facts := d.feedFacts(f, record)
	facts.differs, facts.edit = len(decision.wrong) > 0, checkout.verdict
	decision.step, decision.reason = decide(facts)

	first := !d.judgedFile(f.Cache)
	d.feeds[f] = decision
	if first {
		d.carryOut(f, decision, checkout)
		d.reportCheckout(f, checkout, decision.step)
	}
}

// judgedFile reports whether a file that may belong to several feeds has been dealt with for one of them.
func (d *diagnosis) judgedFile(c *snapshot.Cache) bool {
	for other := range d.feeds {
		if c != nil && other.Cache == c {
			return true
		}
	}
	return false
}

func (d *diagnosis) feedFacts(f *snapshot.Feed, record memory.Feed) feedFacts {
	facts := feedFacts{
		autoApply: f.AutoApply, hasFile: f.Cache != nil, writable: f.Unwritable == "", reconfigured: f.Reconfigured,
		serving: f.Overlaid || len(record.Edited) > 0, inUse: f.Wanted, allowApply: d.ask.AllowApply,
		evicted: record.Evicted == f.Root.Version(),
		gardenNeedsFile: slices.ContainsFunc(f.Gardens, func(g *snapshot.Garden) bool {
			return d.Memory.Gardens[g.ID].NeedsFile || d.holdsOldValues(g) || d.reloadAsked(g)
		}),
	}
	facts.evictedEarlier = !facts.evicted && record.Evicted != memory.Version{}
	if c := f.Cache; c != nil {
		facts.behindState = len(c.Outputs.Differences(f.Root.State.Outputs)) > 0
		facts.aging = d.reached(c.ResolvedAt.Add(d.CacheLifetime * 2 / 3))
		facts.codeChanged = d.codeChangedSince(c, f.Root)
		facts.asked = d.ask.RefreshGarden && c.ModTime.Before(d.ask.Since)
	}
	return facts
}

// codeChangedSince goes by content where the code was seen as the cache knew it, else by file time.
func (d *diagnosis) codeChangedSince(c *snapshot.Cache, r *snapshot.Root) bool {
	if then, known := d.Memory.Caches[c.Path].Code[r.Key()]; known {
		return then != r.Code.Digest
	}
	changedAt := d.Memory.Roots[r.Key()].CodeChangedAt
	// A file dated in the future would outrank every cache that Garden writes until then.
	return c.Predates(changedAt) && !changedAt.After(d.Time.Add(time.Minute))
}

// carryOut reports a decision, and proposes its action.
func (d *diagnosis) carryOut(f *snapshot.Feed, decision feedDecision, checkout review) {
	finding := d.feedFinding(f, decision, checkout)
	switch decision.step {
	case leave:
	case hold:
		d.heldFile(f, decision.reason, finding)
	case correct:
		d.correctFile(f, decision, finding)
	case evict:
		a := action.NewEvict(d.Snapshot, f.Cache, f)
		switch decision.reason {
		case refreshAsked:
			d.proposeAsked(a)
		case editIsHarmless:
			d.mendInPassing(finding, a)
		default:
			d.mend(finding, a)
		}
	}
}

func (d *diagnosis) correctFile(f *snapshot.Feed, decision feedDecision, finding report.Finding) {
	occasion := string(decision.reason)
	if decision.reason == fileAging {
		occasion = f.Cache.ModTime.String()
	}
	a := action.NewCorrect(d.Snapshot, f, decision.right, occasion)
	fromState := slices.ContainsFunc(decision.wrong, func(name string) bool {
		return decision.right[name].Equal(f.Root.State.Outputs[name])
	})
	if decision.reason == changedSince && !d.lastTry(a).Failure() {
		d.act(a) // it was unwilt that deleted the last one, and Garden may apply during a wait
	}
	switch {
	case fromState:
		d.mend(finding, a)
	case decision.reason == fileAging || decision.reason == fileNeeded && f.AutoApply:
		d.keepUp(finding, a)
	default:
		d.mendInPassing(finding, a)
	}
}

// feedFinding words the reason for a decision.
func (d *diagnosis) feedFinding(f *snapshot.Feed, decision feedDecision, checkout review) report.Finding {
	finding := report.GardenCacheStale.Finding(d.Paths.Show(f.Path), "", "")
	switch reason := decision.reason; {
	case reason == wrongOutputs || reason == applyAllowed && !checkout.verdict.needsApply():
		finding.Message = wrongOutputsMessage(f, decision)
	case reason == fileNeeded && f.AutoApply:
		finding.Message = "Garden has no valid cache, so it would apply " + f.Root.Title() + " to get its outputs."
	case reason == fileNeeded:
		finding.Message = "Garden has no valid cache, so it would take outputs from state that are out of date there."
	case reason == fileAging:
		finding.Severity, finding.Message = report.Warning, "Garden's cache is about to run out, and Garden relies on it."
	case reason == changedSince:
		finding.Code = report.GardenConfigChanged
		finding.Message = "The code or the state of " + f.Root.Title() +
			" changed after unwilt deleted Garden's cache, so Garden would apply what no plan has checked."
	default:
		return d.codeChanged(f)
	}
	return finding
}

func wrongOutputsMessage(f *snapshot.Feed, decision feedDecision) string {
	names, source := decision.wrong, "Terraform state"
	if decision.step == evict {
		names = f.Cache.Outputs.Differences(f.Root.State.Outputs)
	} else if len(decision.right.Differences(f.Root.State.Outputs)) > 0 {
		source = "what Terraform now gives"
	}
	verb := "differs"
	if len(names) > 1 {
		verb = "differ"
	}
	return fmt.Sprintf("Garden's cached %s %s from %s.", words.List(names), verb, source)
}

func (d *diagnosis) codeChanged(f *snapshot.Feed) report.Finding {
	return report.GardenConfigChanged.Finding(d.Paths.Show(f.Path), "", fmt.Sprintf(
		"The Terraform code or variables of %s changed after Garden cached its outputs, so Garden ignores the change.",
		f.Root.Title()))
}

// heldFile reports a file that is wrong, and that unwilt may not write.
func (d *diagnosis) heldFile(f *snapshot.Feed, reason feedReason, finding report.Finding) {
	if reason == fileAging || reason == fileNeeded && f.AutoApply {
		return // nothing is stale yet, and a running Garden that is has a finding of its own
	}
	finding.Message += " unwilt does not write this file, because " + f.Unwritable + "."
	if !f.AutoApply || f.Cache == nil {
		d.find(finding.Advise("Apply the stack yourself. Read its plan before you confirm.", d.inRoot(f.Root, "apply")))
		return
	}
	finding.Message += " Nor does it delete it, because Garden would then apply the checkout (autoApply)."
	d.find(finding.Advise("See what that would do with `"+d.inRoot(f.Root, "plan")+"`. To go ahead,", allowApplyCommand))
}

// staleCluster finds a kubernetes provider's cache from before its cluster was rebuilt, which makes Garden
// skip setting the new one up.
func (d *diagnosis) staleCluster(c *snapshot.Cache) {
	for _, context := range c.Contexts {
		then, known := d.Memory.Caches[c.Path].Clusters[context.ID]
		if !known || context.Cluster == nil || then == context.Cluster.Identity || aboutToChange(context.Entry) {
			continue
		}
		d.evicting = true
		f := report.GardenCacheStale.Finding(d.Paths.Show(c.Path), "", fmt.Sprintf("The server or CA of context %s "+
			"changed after Garden cached its set-up, so Garden would not set the new cluster up.", context.Name))
		d.mend(f, action.NewEvict(d.Snapshot, c, nil))
		return
	}
}

func aboutToChange(e *snapshot.Entry) bool {
	return e != nil && (e.InFlux() || e.Link != nil && e.Link.Relation == snapshot.Rebuilt)
}
