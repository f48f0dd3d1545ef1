// Package snapshot is the picture of a project at one moment: every copy of every value, and how they are linked.
// observe fills in what it reads and link what follows from that; once it has been learned from, nothing changes it.
package snapshot

import (
	"slices"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Snapshot is all that diagnose knows.
type Snapshot struct {
	Time  time.Time
	Paths report.Paths
	// Environ is the environment of the shell that it is for.
	Environ []string
	// Environment is the one asked for, or Garden's default. InUse is it and the others that the person has lately
	// used, and LastUsed the one of Garden's latest command.
	Environment string
	InUse       []string
	LastUsed    string
	Config      config.Config
	// ConfigLost says that unwilt.yaml is broken and no good version has been seen, so a plan would run
	// without the user's variables.
	ConfigLost bool
	// ConfigText is what Config was read from.
	ConfigText secret.Value
	Memory     *memory.Memory
	// Pause is nil unless background repairs are stopped.
	Pause *report.Pause
	// DeviceLogins wait for the person, by entry.
	DeviceLogins map[string]report.Login

	// WantedOutputs are those that a command is asking for, and ReadOutputs those that one has asked for lately.
	WantedOutputs, ReadOutputs []OutputRef

	// Faults are what stood in the way of reading, and Findings what the readers of Garden's config and of
	// Terraform code have to say.
	Faults   []Fault
	Findings []report.Finding

	// Project is Garden's config; its File is empty if there is none.
	Project *gardenbridge.Project
	// ProjectWrittenAt is when that file, or a varfile, was last written.
	ProjectWrittenAt time.Time

	Roots  []*Root
	Stacks []*Stack
	// Caches are the files that Garden would still use, for CacheLifetime each. OtherCaches are the rest, by path:
	// those that are too old or from another folder, and nil for those that cannot be read.
	Caches        []*Cache
	OtherCaches   map[string]*Cache
	CacheLifetime time.Duration
	// CacheInFlux says that Garden is writing one of them.
	CacheInFlux bool
	Gardens     []*Garden
	// UnauthorizedAt is when Garden last logged a 401.
	UnauthorizedAt time.Time

	// ClusterProviders are Garden's kubernetes providers, the active environment's first.
	ClusterProviders []ClusterProvider
	// Files are all kubeconfigs, and FilesByPath has each under every name that led to it.
	Files       []*File
	FilesByPath map[string]*File
	// DefaultFiles are the paths that kubectl would read, with each live kubeconfig's sources in its place. ShellErr
	// says why some of those are not known.
	DefaultFiles []string
	ShellErr     error
	Entries      []*Entry
	// Clients are the contexts that clients ask about.
	Clients []Client
	// ShellLives are the live kubeconfigs for kubectl, one for each list of sources, and Live is the first. It is nil if
	// the project does not use them, and Gateway if it does not use that.
	Live             *Live
	ShellLives       []*Live
	EnvironmentLives []*Live
	Gateway          *Gateway

	// What link works out.
	Feeds []*Feed
	// Copies are those of tokens outside kubeconfigs. Outputs has those again that are for Garden, or that a command
	// renews, and Handed those of other outputs.
	Handed   []*OutputCopy
	Copies   []*Copy
	Outputs  []*OutputCopy
	Contexts []*Context
	// Absent are contexts that are named as in use and that no file defines.
	Absent []Absent
	// LostStates are local states that have vanished.
	LostStates []LostState
	// Pulls are the remote states that something depends on.
	Pulls []Pull

	// Logins is read last, because it depends on what is in use.
	Logins Logins

	// Filter knows every secret that was read. All text from outside passes it before it is kept or shown.
	Filter *secret.Filter

	// Pending says that a state which may explain things has not been read yet, and Offline that it will not be.
	Pending, Offline bool
	// Undecided says that a state file is half written and has no earlier version to go by.
	Undecided bool
	// InGrace says that a kubeconfig is missing, broken or locked, and is given a moment before that is believed.
	InGrace bool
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
		slices.ContainsFunc(s.Files, func(f *File) bool { return f.InFlux })
}

// Entry returns the entry with this ID, or nil.
func (s *Snapshot) Entry(id string) *Entry {
	if i := slices.IndexFunc(s.Entries, func(e *Entry) bool { return e.ID == id }); i >= 0 {
		return s.Entries[i]
	}
	return nil
}

// Root returns the root with this key, or nil.
func (s *Snapshot) Root(key string) *Root {
	if i := slices.IndexFunc(s.Roots, func(r *Root) bool { return r.Key() == key }); i >= 0 {
		return s.Roots[i]
	}
	return nil
}

// Environments returns Garden's environments, the active one first.
func (s *Snapshot) Environments() []string {
	if s.Project == nil || s.Project.File == "" {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(s.Project.Environments), func(env string) bool {
		return env == s.Environment
	})
	return append([]string{s.Environment}, others...)
}

// Uses reports whether an environment is in use.
func (s *Snapshot) Uses(env string) bool {
	return env == s.Environment || slices.Contains(s.InUse, env)
}

// LookAgain asks for another snapshot at t, unless that is zero.
func (s *Snapshot) LookAgain(t time.Time) { s.Next = credential.Sooner(s.Next, t) }

// Fault is something that could not be read or made sense of. diagnose words it.
type Fault struct {
	Kind FaultKind
	// Where is a path as shown, perhaps with a line.
	Where   string
	Subject string
	Cause   string
}

// FaultKind is a sort of fault.
type FaultKind int

// The kinds. Where one has a subject, its comment says what that is.
const (
	ConfigUnreadable FaultKind = iota
	ConfigMisnamed
	EnvFileUnreadable
	CodeUnreadable
	UnusedCodeUnreadable
	TooManyInputs // its cause is the limit
	CacheUnreadable
	RenderedUnreadable
	ProcessListUnreadable
	RootAbsent         // the root that unwilt.yaml names
	WorkspaceAbsent    // the root whose workspace unwilt.yaml names
	OtherBackend       // the environment whose backend the folder does not have
	RuleMatchesNobody  // the user that a renew rule names
	RuleMatchesSeveral // the same
	StateFolderUnusable
	MemoryUnsaved
	TimelineUnsaved
	TimelineSetAside
)
