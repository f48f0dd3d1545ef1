package snapshot

import (
	"slices"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/terraform"
)

// This file is what a snapshot adds to the review of a plan.

// TokenSources returns the sources that give a root's tokens. A value with no known end counts as one only if a
// rule says so.
func (s *Snapshot) TokenSources(r *Root) []*terraform.Source {
	if r.State == nil {
		return nil
	}
	var sources []*terraform.Source
	for _, rendering := range r.State.Renderings {
		for _, source := range rendering.Sources {
			sources = append(sources, source)
		}
	}
	for _, token := range r.State.OutputTokens {
		ruled := slices.ContainsFunc(slices.Concat(s.Outputs, s.Handed),
			func(t *OutputCopy) bool { return t.InState == token })
		if token.Source != nil && (!token.Undated || ruled) {
			sources = append(sources, token.Source)
		}
	}
	for _, h := range r.State.Holders {
		sources = append(sources, h.Source)
	}
	return sources
}

// ChangesIn returns the changes of a plan of the root. Putting back what state has forgotten counts as routine.
func (r *Root) ChangesIn(review terraform.Review) memory.Changes {
	var changes memory.Changes
	for _, c := range review.Changes {
		forgotten := slices.Contains(r.Forgotten.Outputs, c.Output) ||
			slices.ContainsFunc(r.Forgotten.Renderings, func(lost *terraform.Rendering) bool {
				return lost.Name == c.Address
			})
		c.Routine = c.Routine || forgotten && c.Action == terraform.Create
		changes = append(changes, memory.Change{Change: c, Value: review.Outputs[c.Output].Fingerprint()})
	}
	return changes
}

// Recalled returns the record of an environment's apply, if it is recent and about the root as it is now.
func (s *Snapshot) Recalled(applies map[string]memory.Apply, env string, r *Root) (memory.Apply, bool) {
	a := applies[env]
	if !a.Counts(s.Time) || a.State != r.Version().State || a.At.Before(s.Memory.Roots[r.Key()].CodeChangedAt) {
		return memory.Apply{}, false
	}
	return a, true
}
