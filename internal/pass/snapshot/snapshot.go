// Package snapshot is the picture of a project at one moment: every copy of every value, and how they are
// linked. observe makes one, and nothing changes it afterwards.
package snapshot

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Snapshot is all that diagnose knows.
type Snapshot struct {
	Time        time.Time
	Paths       report.Paths
	Environment string
	Config      config.Config
	// ConfigLost says that unwilt.yaml is broken and no good version has been seen, so a plan would run
	// without the user's variables.
	ConfigLost bool
	// Findings are those that reading alone gave.
	Findings []report.Finding

	Roots    []*Root
	Stacks   []*Stack
	Caches   []*Cache
	Gardens  []*Garden
	Outputs  []*Output
	Files    []*File
	Contexts []*Context
	Entries  []*Entry
	// Providers are the kubernetes providers of the active environment.
	Providers []gardenbridge.Cluster
	// Absent are contexts that are named as in use and that no file defines.
	Absent []Absent
	// Live is nil if the project does not use the live kubeconfig.
	Live *Live
	// UnauthorizedAt is when Garden last logged a 401.
	UnauthorizedAt time.Time

	Memory *memory.Memory
	// Pending says that a state which may explain things is being read for the first time.
	Pending bool
	// Undecided says that a state file is half written and has no earlier version to go by.
	Undecided bool
	// GardensUnknown says that the list of running Gardens could not be read.
	GardensUnknown bool
	// CodeChecked says that Findings include the checks of Terraform code.
	CodeChecked bool

	// Watch is the files that this was read from, and Next the time at which to look again regardless.
	Watch []string
	Next  time.Time
}

// Unsettled reports whether part of the picture is missing for the moment, so that the absence of a thing
// proves nothing.
func (s *Snapshot) Unsettled() bool {
	return s.Pending || s.Undecided ||
		slices.ContainsFunc(s.Roots, func(r *Root) bool { return r.Busy }) ||
		slices.ContainsFunc(s.Files, func(f *File) bool { return f.Held })
}

// Entry returns the entry with this ID, or nil.
func (s *Snapshot) Entry(id string) *Entry {
	if i := slices.IndexFunc(s.Entries, func(e *Entry) bool { return e.ID == id }); i >= 0 {
		return s.Entries[i]
	}
	return nil
}

// Secrets returns every secret in the picture, to keep them out of what other programs print.
func (s *Snapshot) Secrets() []secret.Value {
	var all []secret.Value
	for _, e := range s.Entries {
		all = append(all, e.User.Credential.Token, e.User.Credential.Key, e.RefreshToken)
		if oidc := e.User.OIDC; oidc != nil {
			all = append(all, oidc.RefreshToken, oidc.ClientSecret)
		}
	}
	for _, r := range s.Roots {
		if r.State == nil {
			continue
		}
		for _, rendering := range r.State.Renderings {
			for _, u := range rendering.Config.Users {
				all = append(all, u.Credential.Token, u.Credential.Key)
			}
		}
		for name, value := range r.State.Outputs {
			if r.State.Sensitive[name] || secret.IsName(name) {
				all = appendStrings(all, gjson.Parse(value.Reveal()))
			}
		}
	}
	return all
}

func appendStrings(all []secret.Value, value gjson.Result) []secret.Value {
	if value.Type != gjson.JSON {
		return append(all, secret.New(value.String()))
	}
	for _, child := range value.ForEach {
		all = appendStrings(all, child)
	}
	return all
}

// Sooner returns the earlier of two deadlines, of which zero means none.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
