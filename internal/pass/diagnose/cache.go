package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// A plan that failed for a reason outside the code, such as the network, is tried again after this long.
const replanAfter = 5 * time.Minute

// staleOutputs finds a cache of the terraform provider that equals none of the states it may come from, or
// whose root's code has changed since it was written.
func (x *exam) staleOutputs(c *snapshot.Cache) {
	if len(c.Stacks) == 0 || c.Rootless() {
		return
	}
	roots := c.Roots()
	owners := slices.DeleteFunc(slices.Clone(roots), func(r *snapshot.Root) bool { return !c.Equals(r) })
	f := report.Finding{Where: x.Paths.Show(c.Path)}
	if len(owners) == 0 {
		owner, sure := x.likeliestOwner(c)
		x.refreshPending = x.refreshPending || !sure
		if owner == nil || !sure {
			return
		}
		names := c.Outputs.Differences(owner.State.Outputs)
		verb := "differs"
		if len(names) > 1 {
			verb = "differ"
		}
		f.Code, f.Severity = report.GardenCacheStale, report.Error
		f.Message = fmt.Sprintf("Garden's cached %s %s from Terraform state.", list(names), verb)
		x.staleCaches[c] = true
		x.evict(c, f, owner)
		return
	}
	for _, r := range owners {
		switch {
		case !r.Known():
		case x.codeChangedSince(c, r):
			f.Code, f.Severity = report.GardenConfigChanged, report.Error
			f.Message = fmt.Sprintf("The Terraform code or variables of %s changed after Garden cached its outputs, so Garden ignores the change.", r.Title())
			x.evict(c, f, r)
			return
		case x.ask.RefreshGarden && c.ModTime.Before(x.ask.Since):
			x.evict(c, report.Finding{}, r)
			return
		}
	}
}

// likeliestOwner returns the root that a cache which equals none was most likely made from. It is not sure
// while a state that might equal the cache cannot be gone by, unless the cache is known to be another's.
func (x *exam) likeliestOwner(c *snapshot.Cache) (owner *snapshot.Root, sure bool) {
	roots := c.Roots()
	known := slices.DeleteFunc(slices.Clone(roots), func(r *snapshot.Root) bool {
		return !slices.Contains(x.Memory.Caches[c.Path].Owners, r.Key())
	})
	if len(known) > 0 {
		roots = known
	}
	for _, r := range roots {
		if r.Busy || r.Unread || r.Pulled && r.AsOf.Before(c.SeenAt) {
			return nil, false
		}
		if r.State != nil && (owner == nil || len(c.Outputs.Differences(r.State.Outputs)) < len(c.Outputs.Differences(owner.State.Outputs))) {
			owner = r
		}
	}
	return owner, true
}

// codeChangedSince goes by content where the code was seen as the cache knew it, else by file time.
func (x *exam) codeChangedSince(c *snapshot.Cache, r *snapshot.Root) bool {
	if then, known := x.Memory.Caches[c.Path].Code[r.Key()]; known {
		return then != r.Code.Digest
	}
	changedAt := x.Memory.Roots[r.Key()].CodeChangedAt
	// A file dated in the future would outrank every cache that Garden writes until then.
	return c.Predates(changedAt) && !changedAt.After(x.Time.Add(time.Minute))
}

// evict proposes deleting c, if the guard of its root allows. f is zero when the user asked for it.
func (x *exam) evict(c *snapshot.Cache, f report.Finding, r *snapshot.Root) {
	x.refreshPending = true
	a := Action{Kind: Evict, Subject: x.Paths.Show(c.Path), Cache: c, For: secret.Digest(c.ModTime.String()), Cause: "You asked for it."}
	verdict := allowed
	if r != nil {
		verdict = x.guard(c.Stacks, r)
	}
	switch {
	case verdict == allowed && f.Code == "":
		x.propose(a)
	case verdict == allowed:
		x.mend(f, a)
	case f.Code == "" || verdict == refused && f.Code == report.GardenConfigChanged: // the guard's finding says it all
	case verdict == refused:
		f.Fix = "The refresh is held; see terraform.pending-replacement."
		x.find(f)
	default:
		f.Automatic, f.Fix = true, runFix
		x.find(f)
	}
}

type permission int

const (
	allowed permission = iota
	undecided
	refused
)

// guard decides whether Garden may be made to resolve r's provider again. Under autoApply that brings its
// next apply forward, so code that is newer than the state is planned first.
func (x *exam) guard(stacks []*snapshot.Stack, r *snapshot.Root) permission {
	applies := slices.ContainsFunc(stacks, func(s *snapshot.Stack) bool { return s.Provider && s.AutoApply && slices.Contains(s.Roots, r) })
	switch {
	case r.Busy:
		return undecided
	case !applies || x.ask.AllowApply || r.State == nil && !r.Unread:
		return allowed
	case r.Unread || r.Errored:
		return undecided
	}
	last := x.Memory.Plans[r.Key()]
	// A remote state has no time. And an apply of something else does not clear a danger once seen.
	if r.WrittenAt.After(x.Memory.Roots[r.Key()].CodeChangedAt) && (last.Danger == "" || last.Routine) {
		return allowed
	}
	inputs := secret.Digest(string(r.Code.Digest), r.State.Lineage, strconv.FormatInt(r.State.Serial, 10), r.Garden.JSON.Reveal())
	retry := last.Failed && (last.At.Before(x.ask.Since) || !r.Code.Broken && x.reached(last.At.Add(replanAfter)))
	if (last.Inputs != inputs || retry) && !x.ConfigLost {
		x.act(Action{Kind: CheckPlan, Subject: r.Name, Root: r, Inputs: inputs, Cause: "Garden applies by itself (autoApply), and the code may be newer than the state."})
	}
	if last.Inputs != inputs {
		return undecided
	}
	// For a remote state the plan is the only sign of whether the code is newer, and a routine one shows no edit.
	if last.Danger == "" || last.Routine && r.Shared() {
		return allowed
	}
	f := report.Finding{
		Code: report.TerraformPendingReplacement, Severity: report.Error, Where: x.Paths.Show(r.Dir), Subject: r.Workspace,
		Message: fmt.Sprintf("Garden is not refreshed, because with autoApply its next command would %s. It will do so anyway once its cache runs out.", last.Danger),
		Fix:     "Review the plan, and undo the change if you do not mean it. To go ahead, Run: unwilt fix --allow-apply",
	}
	if last.Routine {
		f.Fix = "Apply your edit yourself, or take the token out of that trigger (see `unwilt doctor`). To go ahead, Run: unwilt fix --allow-apply"
	}
	if last.Failed {
		f.Message = fmt.Sprintf("Garden is not refreshed, because with autoApply it would apply code whose effect is unknown: %s.", last.Danger)
		advice, _ := x.variableAdvice(r, last.Danger)
		f.Fix = cmp.Or(advice, "Mend the plan.") + " To go ahead regardless, Run: unwilt fix --allow-apply"
	}
	x.find(f)
	return refused
}

// staleCluster finds a kubernetes provider's cache from before its cluster was rebuilt, which makes Garden
// skip setting the new one up.
func (x *exam) staleCluster(c *snapshot.Cache) {
	for _, context := range c.Contexts {
		then, known := x.Memory.Caches[c.Path].Clusters[context.ID]
		if !known || context.Cluster == nil || then == context.Cluster.Identity ||
			context.Entry != nil && (context.Entry.Held() || context.Entry.Link != nil && context.Entry.Link.Relation == snapshot.Rebuilt) {
			continue
		}
		x.staleCaches[c] = true
		x.evict(c, report.Finding{
			Code: report.GardenCacheStale, Severity: report.Error, Where: x.Paths.Show(c.Path),
			Message: fmt.Sprintf("The server or CA of context %s changed after Garden cached its set-up, so Garden would not set the new cluster up.", context.Name),
		}, nil)
		return
	}
}
