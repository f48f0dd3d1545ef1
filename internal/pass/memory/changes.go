package memory

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/words"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Change is one thing that a plan would do.
type Change struct {
	terraform.Change
	// Value is an output's planned value.
	Value secret.Fingerprint `json:"value,omitempty"`
}

// worstFirst orders the actions by the harm that they can do.
var worstFirst = []terraform.Action{
	terraform.Delete, terraform.Replace, terraform.Invoke, terraform.Update, terraform.Create,
}

// Words says what the change does: "replaces a.b (forced by size)".
func (c Change) Words() string {
	deed := string(c.Action) + "s " + c.Address
	switch {
	case c.Action == terraform.Delete && c.Output == "":
		return "destroys " + c.Address
	case c.Action == terraform.Replace && c.Routine:
		return deed + " (forced by a new token, as on every apply)"
	case c.Action == terraform.Replace && len(c.Forcing) > 0:
		return deed + " (forced by " + strings.Join(c.Forcing, ", ") + ")"
	case c.ByDefault != "":
		return deed + " (with the default of var." + c.ByDefault + ", unless its shell sets that)"
	default:
		return deed
	}
}

// Changes are those of one plan.
type Changes []Change

// Where returns the changes that are wanted.
func (cs Changes) Where(wanted func(Change) bool) Changes {
	return slices.DeleteFunc(slices.Clone(cs), func(c Change) bool { return !wanted(c) })
}

// BeyondRoutine returns the changes that not every plan of the unedited stack holds.
func (cs Changes) BeyondRoutine() Changes { return cs.Where(func(c Change) bool { return !c.Routine }) }

// Split returns the changes that others has just so too, and the rest.
func (cs Changes) Split(others Changes) (shared, rest Changes) {
	known := map[secret.Fingerprint]bool{}
	for _, c := range others {
		known[c.Digest] = true
	}
	for _, c := range cs {
		if known[c.Digest] {
			shared = append(shared, c)
		} else {
			rest = append(rest, c)
		}
	}
	return shared, rest
}

// Deeds words each change, the resources before the outputs, and the worst first.
func (cs Changes) Deeds() []string {
	rank := func(c Change) int {
		if c.Output != "" {
			return len(worstFirst)
		}
		return slices.Index(worstFirst, c.Action)
	}
	var deeds []string
	for _, c := range slices.SortedStableFunc(slices.Values(cs), func(a, b Change) int {
		return cmp.Compare(rank(a), rank(b))
	}) {
		deeds = append(deeds, c.Words())
	}
	return deeds
}

// Words says what the changes do: "replaces a.b (forced by size) and creates c.d".
func (cs Changes) Words() string {
	if len(cs) == 0 {
		return "changes nothing but tokens"
	}
	return words.List(cs.Deeds())
}

// NeedApply reports whether any of the changes is more than an output whose value is sure.
func (cs Changes) NeedApply() bool {
	return slices.ContainsFunc(cs, func(c Change) bool { return c.Output == "" || c.Unknown || c.ByDefault != "" })
}

// ApplyLife is how long a stop or a permission counts.
const ApplyLife = time.Hour

// Apply is what Garden's next apply in one environment would do, as the guard plans it.
type Apply struct {
	At time.Time `json:"at"`
	// State stands for the state that was planned. An apply changes it, so a permission serves only once.
	State   secret.Fingerprint `json:"state,omitempty"`
	Changes Changes            `json:"changes,omitempty"`
	// Failure says why there was no plan.
	Failure string `json:"failure,omitempty"`
	// ConfigHash is the one that the stopped Garden expects in its cache file, if that is known.
	ConfigHash string `json:"configHash,omitempty"`
}

// Counts reports whether the record is recent enough to go by.
func (a Apply) Counts(now time.Time) bool { return now.Sub(a.At).Abs() < ApplyLife }
