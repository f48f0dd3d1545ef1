package memory

import (
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/words"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Feed is what is known of Garden's terraform provider in one environment. All but File is kept only under autoApply.
type Feed struct {
	// Since is the time of the snapshot that last changed the baseline or the file.
	Since time.Time `json:"since"`
	File  FeedFile  `json:"file,omitzero"`
	// ResolvedAt is the time of the last cache file that Garden itself wrote.
	ResolvedAt time.Time `json:"resolvedAt,omitzero"`
	Baseline   Baseline  `json:"baseline,omitzero"`
	// Plan is the last plan as Garden makes it, and Refreshed the last that also refreshed.
	Plan      Plan `json:"plan,omitzero"`
	Refreshed Plan `json:"refreshed,omitzero"`
	// Edit is what an edit was seen to change while the state was still the baseline's.
	Edit Edit `json:"edit,omitzero"`
	// Edited are the outputs that Garden gets from a plan of the edit, and not from state.
	Edited map[string]EditedOutput `json:"edited,omitempty"`
	// Evicted is the version for which the file was deleted, until there is a file again.
	Evicted Version `json:"evicted,omitzero"`
}

// FeedFile is the cache file as it was last seen to be this feed's.
type FeedFile struct {
	Path string `json:"path"`
	// Hash is its configHash, and Config stands for the provider's config at the time.
	Hash   string             `json:"hash"`
	Config secret.Fingerprint `json:"config"`
}

// Version is a root's code and state at one moment. In a baseline, either may be Earlier, or empty for unknown.
type Version struct {
	Code  secret.Fingerprint `json:"code"`
	State secret.Fingerprint `json:"state"`
}

// Earlier stands for code or a state that was never seen, and is known not to be the present one.
const Earlier secret.Fingerprint = "earlier"

// Baseline is the last version that had no edit waiting for Garden.
type Baseline struct {
	Version
	// Level says that a plan of it held nothing beyond the routine. Otherwise Pending is what it held, if known.
	Level   bool    `json:"level,omitempty"`
	Pending Changes `json:"pending,omitempty"`
	// Outputs are those of its state.
	Outputs map[string]secret.Fingerprint `json:"outputs,omitempty"`
}

// Plan is what a read-only plan of one version showed.
type Plan struct {
	Version
	// StartedAt is when it began, and At when it ended.
	StartedAt time.Time `json:"startedAt,omitzero"`
	At        time.Time `json:"at"`
	Changes   Changes   `json:"changes,omitempty"`
	// Failure says why there was no plan.
	Failure string `json:"failure,omitempty"`
	// LoginFiles stands for the files of the login for want of which it failed.
	LoginFiles secret.Fingerprint `json:"loginFiles,omitempty"`
}

// Edit is the changes that one version of the code makes beyond the baseline's.
type Edit struct {
	Code    secret.Fingerprint `json:"code"`
	Changes Changes            `json:"changes,omitempty"`
}

// EditedOutput is a planned value that stands in for state's. Either is empty where there is no such output.
type EditedOutput struct {
	Value secret.Fingerprint `json:"value"`
	Over  secret.Fingerprint `json:"over"`
}

// Change is one thing that a plan would do.
type Change struct {
	terraform.Change
	// Value is an output's planned value.
	Value secret.Fingerprint `json:"value,omitempty"`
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

// Words says what the changes do: "replace a.b (forced by size) and create c.d".
func (cs Changes) Words() string {
	if len(cs) == 0 {
		return "change nothing beyond the routine"
	}
	deeds := make([]string, len(cs))
	for i, c := range cs {
		deeds[i] = strings.ToLower(string(c.Action)) + " " + c.Address
		switch {
		case c.Action != terraform.Replace:
		case c.Routine:
			deeds[i] += " (forced by a new token, as on every apply)"
		case len(c.Forcing) > 0:
			deeds[i] += " (forced by " + strings.Join(c.Forcing, ", ") + ")"
		}
	}
	return words.List(deeds)
}

// Destructive returns the changes that delete anything, or replace more than a rendered file.
func (cs Changes) Destructive() Changes {
	return cs.Where(func(c Change) bool {
		return c.Output == "" && (c.Action == terraform.Delete || c.Action == terraform.Replace && !c.RendersFile)
	})
}

// NeedApply reports whether any of the changes is more than an output with a known value.
func (cs Changes) NeedApply() bool {
	return slices.ContainsFunc(cs, func(c Change) bool { return c.Output == "" || c.Unknown })
}
