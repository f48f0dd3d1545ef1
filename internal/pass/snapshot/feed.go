package snapshot

import (
	"maps"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// Feed is the way by which one root's outputs reach Garden in one environment: the terraform provider and its
// cache file.
type Feed struct {
	// Key identifies the feed from pass to pass. Environments with the same config share one.
	Key   string
	Stack *Stack
	Root  *Root
	// Wanted says that it is the active environment's, or a running Garden's.
	Wanted bool
	// AutoApply says that Garden may apply when the file is gone.
	AutoApply bool
	// Cache is nil if Garden has no valid file for this environment.
	Cache *Cache
	// Expired is this environment's last file, if that has run out and is still there.
	Expired *Cache
	// Path is where the file belongs, and Hash the configHash that Garden expects in it.
	Path, Hash string
	// Replaces is the file at Path that a write would replace, whoever's it is; nil if there is none.
	Replaces *gardenbridge.Cache
	// Guessed says that the file may be another environment's.
	Guessed bool
	// Unwritable says why unwilt may not write the file; it is empty if it may.
	Unwritable string
	// Outputs are state's, with renewed tokens in place. Right adds edited ones.
	Outputs outputs.Set
	// Overlaid says that they are not what Garden would find in state.
	Overlaid bool
	// Gardens are those that run in this environment.
	Gardens []*Garden
}

// Settled reports whether the root's state is known, and not older than the cache file.
func (f *Feed) Settled() bool { return f.Root.Known() && (f.Cache == nil || !f.Cache.Outruns(f.Root)) }

// Config stands for the provider's config.
func (f *Feed) Config() secret.Fingerprint { return secret.Digest(f.Stack.ConfigHashes...) }

// Version is the root's, with the variables that Garden's config gives it as a part of the code.
func (f *Feed) Version() memory.Version {
	v := f.Root.Version()
	if variables := f.Stack.Variables; !variables.Empty() {
		v.Code = secret.Digest(string(v.Code), variables.Reveal())
	}
	return v
}

// AppliesNext reports whether Garden's next command is one that may apply.
func (f *Feed) AppliesNext() bool { return f.AutoApply && f.Cache == nil }

// HasForeignFile reports whether its file lacks the config's hash. That is so for another version of Garden, for one
// with flags or a shell of its own, and for a config that has been edited since.
func (f *Feed) HasForeignFile() bool {
	return f.Cache != nil && !slices.Contains(f.Stack.ConfigHashes, f.Cache.ConfigHash)
}

// AsLastApplied returns the root with this environment's variables. Those that Garden last wrote count for most.
func (f *Feed) AsLastApplied() terraform.Root {
	root := f.Root.Root
	root.Garden = f.Stack.GardenVariables
	return root
}

// AsNextApplied returns the root with the variables that Garden's next apply gets. They are the config's, unless the
// file shows that Garden is run with flags or a shell of its own.
func (f *Feed) AsNextApplied() terraform.Root {
	if f.HasForeignFile() {
		return f.AsLastApplied()
	}
	return f.Stack.AsConfigured(f.Root)
}

// Right returns the outputs that Garden should have. An edited value holds until state has a newer one.
func (f *Feed) Right(m *memory.Memory) outputs.Set {
	edited := m.Feeds[f.Key].Edited
	if len(edited) == 0 || f.Root.State == nil {
		return f.Outputs
	}
	planned := map[secret.Fingerprint]secret.Value{}
	for _, value := range f.Root.Overlay.Planned {
		planned[value.Fingerprint()] = value.Value
	}
	right := maps.Clone(f.Outputs)
	for name, output := range edited {
		inState := f.Root.State.Outputs[name]
		switch value, saved := planned[output.Value]; {
		case inState.Fingerprint() != output.Over:
		case !f.Outputs[name].Equal(inState): // a renewal has planned it since, with a newer token
		case output.Value == "":
			delete(right, name)
		case saved:
			right[name] = value
		}
	}
	return right
}

// Pending is what a plan holds beyond the routine, by where it comes from.
type Pending struct {
	// Edit is what the user has changed in the code since the baseline.
	Edit memory.Changes
	// Others is the rest, and Standing what is known of it. Under memory.Behind, an apply would undo another.
	Others   memory.Changes
	Standing memory.Standing
}

// Pending explains the last plan. It reports false unless that succeeded, for the present code and state.
func (f *Feed) Pending(record memory.Feed) (Pending, bool) {
	now, base := f.Version(), record.Baseline
	if record.Plan.Version != now || record.Plan.Failure != "" {
		return Pending{}, false
	}
	changes := record.Plan.Changes.BeyondRoutine()
	var p Pending
	switch {
	case base.Code == now.Code:
		p.Others = changes
	case record.Edit.Code == now.Code:
		p.Edit, p.Others = changes.Split(record.Edit.Changes)
	default:
		p.Others, changes = changes.Split(base.Pending)
		for _, c := range changes {
			if f.newerInState(c.Output, base) {
				p.Others = append(p.Others, c)
			} else {
				p.Edit = append(p.Edit, c)
			}
		}
	}
	stateChanged := base.State != "" && base.State != now.State ||
		!maps.EqualFunc(base.Outputs, f.Root.State.Outputs, func(was secret.Fingerprint, is secret.Value) bool {
			return was == is.Fingerprint()
		})
	switch {
	case len(p.Others) == 0:
		p.Standing = memory.Level
	case base.Standing == memory.Behind || base.Standing == memory.Level && stateChanged:
		p.Standing = memory.Behind
	}
	return p, true
}

// newerInState reports whether an output has a value that the baseline's code did not give it. A plan of an edit
// would take that value back, so it is state's that counts.
func (f *Feed) newerInState(output string, base memory.Baseline) bool {
	return output != "" && (f.Root.State.Outputs[output].Fingerprint() != base.Outputs[output] ||
		slices.ContainsFunc(base.Pending, func(c memory.Change) bool { return c.Output == output }))
}

// FeedOf returns the feed of a root for a running Garden, or nil.
func (s *Snapshot) FeedOf(g *Garden, r *Root) *Feed {
	for _, f := range s.Feeds {
		if f.Root == r && slices.Contains(f.Gardens, g) {
			return f
		}
	}
	return nil
}

// OutputsFor returns the outputs that a running Garden should have of a root whose state is known.
func (s *Snapshot) OutputsFor(m *memory.Memory, g *Garden, r *Root) outputs.Set {
	if f := s.FeedOf(g, r); f != nil {
		return f.Right(m)
	}
	return r.State.Outputs
}
