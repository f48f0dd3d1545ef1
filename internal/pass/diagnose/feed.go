package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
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
	if !f.Settled() || d.CacheInFlux || d.evicting || f.AutoApply && f.Root.Errored {
		return
	}
	decision := feedDecision{decided: true, right: f.Right(d.Memory)}
	if f.Cache != nil {
		decision.wrong = f.Cache.Outputs.Differences(decision.right)
	}
	facts := d.feedFacts(f)
	facts.differs = len(decision.wrong) > 0
	decision.step, decision.reason = decide(facts)

	first := !d.judgedFile(f.Cache)
	d.feeds[f] = decision
	if first {
		d.carryOut(f, decision)
	}
	if first && f.AutoApply {
		d.nextApply(f, decision.step)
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

func (d *diagnosis) feedFacts(f *snapshot.Feed) feedFacts {
	facts := feedFacts{
		autoApply: f.AutoApply, hasFile: f.Cache != nil, writable: f.Unwritable == "", serving: f.Overlaid, inUse: f.Wanted,
		skipApply: d.ask.Apply == SkipApply && f.Stack == d.ProviderOf(d.Environment),
		deadToken: slices.ContainsFunc(d.Outputs, func(t *snapshot.OutputCopy) bool {
			return t.Root == f.Root && d.Verdict(&t.Copy).Ended
		}),
	}
	if c := f.Cache; c != nil {
		facts.behindState = len(c.Outputs.Differences(f.Root.State.Outputs)) > 0
		facts.aging = d.reached(c.ResolvedAt.Add(d.CacheLifetime * 2 / 3))
		facts.codeChanged = d.codeChangedSince(c, f.Root)
		facts.asked = d.ask.RefreshGarden && c.ModTime.Before(d.ask.At)
		skipped := c.Ours() && !c.ResolvedAt.Before(snapshot.OwnResolvedAt(d.ask.At)) &&
			c.ConfigHash == d.hashToSkipWith(f)
		facts.skipApply = facts.skipApply && !skipped
	}
	return facts
}

// hashToSkipWith prefers the hash of a Garden that the guard has stopped, which knew that Garden's flags and shell.
func (d *diagnosis) hashToSkipWith(f *snapshot.Feed) string {
	stopped, _ := d.Recalled(d.Memory.Stopped, d.Environment, f.Root)
	return cmp.Or(stopped.ConfigHash, f.Hash)
}

// codeChangedSince goes by content where the code was seen as the cache knew it, else by file time.
func (d *diagnosis) codeChangedSince(c *snapshot.Cache, r *snapshot.Root) bool {
	if then, known := d.Memory.Caches[c.Path].Code[r.Key()]; known {
		return then != r.Code.Digest
	}
	changedAt := d.Memory.Roots[r.Key()].CodeChangedAt
	// A file dated in the future would outrank every cache that Garden writes until then.
	return c.MayLack(changedAt) && !changedAt.After(d.Time.Add(time.Minute))
}

// carryOut reports a decision, and proposes its action.
func (d *diagnosis) carryOut(f *snapshot.Feed, decision feedDecision) {
	switch step := decision.step; {
	case step == leave:
	case step == hold:
		d.heldFile(f, decision.reason, d.feedFinding(f, decision))
	case step != evict:
		d.writeFile(f, decision)
	case decision.reason == refreshAsked:
		d.proposeAsked(action.NewEvict(d.Snapshot, f.Cache, d.Gardens))
	default:
		d.mend(d.feedFinding(f, decision), action.NewEvict(d.Snapshot, f.Cache, d.Gardens))
	}
}

func (d *diagnosis) writeFile(f *snapshot.Feed, decision feedDecision) {
	occasion, finding := string(decision.reason), d.feedFinding(f, decision)
	if decision.reason == fileAging {
		occasion = f.Cache.ModTime.String()
	}
	a := action.NewCorrect(d.Snapshot, f, decision.right, occasion)
	a.Redate = decision.step == redate
	fromState := slices.ContainsFunc(decision.wrong, func(name string) bool {
		return decision.right[name].Equal(f.Root.State.Outputs[name])
	})
	switch {
	case decision.reason == applySkipped:
		a.Hash = d.hashToSkipWith(f)
		d.keepUp(finding, a)
	case fromState:
		d.mend(finding, a)
	case decision.reason == fileAging:
		d.keepUp(finding, a)
	default:
		d.mendInPassing(finding, a)
	}
}

// feedFinding words the reason for a decision.
func (d *diagnosis) feedFinding(f *snapshot.Feed, decision feedDecision) report.Finding {
	finding := report.GardenCacheStale.Finding(d.Paths.Show(f.Path), "", d.environmentLabel(f))
	switch decision.reason {
	case wrongOutputs:
		finding.Message += wrongOutputsMessage(f, decision)
	case applySkipped:
		finding.Message += "You asked for a cache file in place of Garden's next apply."
	case fileNeeded:
		finding.Message += "Garden has no valid cache, so it would take outputs from state that are out of date there."
	case fileAging:
		finding.Severity = report.Warning
		finding.Message += "Garden's cache is about to run out, and Garden relies on it."
	default:
		return d.codeChanged(f)
	}
	return finding
}

// environmentLabel starts a message with the environment that it is about, if that could be another.
func (d *diagnosis) environmentLabel(f *snapshot.Feed) string {
	if len(d.Environments()) < 2 || f.Guessed {
		return ""
	}
	return f.Stack.Environment + ": "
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
	return report.GardenConfigChanged.Finding(d.Paths.Show(f.Path), "", d.environmentLabel(f)+fmt.Sprintf(
		"The Terraform code or variables of %s changed after Garden cached its outputs, so Garden ignores the change.",
		f.Root.Title()))
}

// heldFile reports a file that is wrong, and that unwilt may not write.
func (d *diagnosis) heldFile(f *snapshot.Feed, reason feedReason, finding report.Finding) {
	if reason == fileAging {
		return // nothing is stale yet
	}
	finding.Message += " unwilt does not write this file, because " + f.Unwritable + "."
	if !f.AutoApply {
		d.find(finding.Advise("Apply the stack yourself. Read its plan before you confirm.", d.inRoot(f.Root, "apply")))
		return
	}
	if reason == wrongOutputs {
		finding.Message += " Nor does it delete it, because Garden would then apply the checkout (autoApply)."
	}
	d.find(finding.Advise("You can see the plan, and have Garden apply it.",
		d.inEnvironment(report.AllowApplyCommand, f.Stack.Environment)))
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
		d.mend(f, action.NewEvict(d.Snapshot, c, d.Gardens))
		return
	}
}

func aboutToChange(e *snapshot.Entry) bool {
	return e != nil && (e.InFlux() || e.Link != nil && e.Link.Relation == snapshot.Rebuilt)
}
