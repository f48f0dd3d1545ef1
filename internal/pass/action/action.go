// Package action has the types that pass between diagnose, which proposes actions, repair, which carries one out,
// and learn, which records its outcome.
package action

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Action is one thing to do. Each kind is a type of its own, which embeds Spec.
type Action interface{ About() *Spec }

// Kind names a type of action in memory and in messages.
type Kind string

// Spec is what every action says of itself, so that only repair need tell the kinds apart.
type Spec struct {
	Kind Kind
	// Subject names what it works on, as the timeline shows it.
	Subject string
	// Code and Cause are the finding that calls for it, if any.
	Code  report.Code
	Cause string
	// For is the value to be replaced, and Inputs all else that decides whether another try could go better.
	For, Inputs secret.Fingerprint
	// RetryBy is a time by which a failure is tried again, whatever the backoff; zero for none.
	RetryBy time.Time

	// Lock names what must not be worked on twice at once. Shared says that other projects may work on it too, so a
	// lock file is taken, and the project looked at again, before it is acted on.
	Lock   string
	Shared bool
	// SpendsLogin says that it may not run without that lock file, even if there is no place for one.
	SpendsLogin bool
	// State is a root whose remote state is pulled anew before the action; with WritesState, after it too.
	State       *snapshot.Root
	WritesState bool
	// OnlyAsks says that it changes nothing, so it runs during a pause too.
	OnlyAsks bool
	// RunsPlugin says that it runs an exec plugin to do so.
	RunsPlugin bool

	// Entry and File are the kubeconfig user and the kubeconfig that it mends, if any.
	Entry *snapshot.Entry
	File  *snapshot.File
	// ForGarden says that it is part of refreshing Garden.
	ForGarden bool

	// Event and Verb word it for a dry run, and Doing for a spinner if it is slow.
	Event report.EventType
	Verb  string
	Doing string
	// FailureEvent and Title word a failure, if not as any repair's.
	FailureEvent report.EventType
	Title        string
}

// About returns the spec itself.
func (s *Spec) About() *Spec { return s }

// Key identifies an action from pass to pass.
func (s *Spec) Key() string { return Key(s.Kind, s.Subject) }

// Key returns the key that an action of this kind and subject has.
func Key(kind Kind, subject string) string { return string(kind) + " " + subject }

// TitleWith words the action in a failure, with the renewer that was used, if any.
func (s *Spec) TitleWith(by report.Renewer) string {
	title := cmp.Or(s.Title, fmt.Sprintf("The repair (%s) of %s", s.Kind, s.Subject))
	if by != "" {
		title += " with " + string(by)
	}
	return title
}

// Version tells an action from one of the same key for another value.
func (s *Spec) Version() string { return s.Key() + string(s.For+s.Inputs) }

// Last returns what earlier tries came to, or zero if there were none under the same conditions.
func (s *Spec) Last(m *memory.Memory) memory.Attempt {
	if last := m.Attempts[s.Key()]; last.For == s.For && last.Inputs == s.Inputs {
		return last
	}
	return memory.Attempt{}
}

// Intents returns the events that the repairs among some actions would give, for a dry run.
func Intents(s *snapshot.Snapshot, actions []Action, mayReload func(*snapshot.Garden) bool) []report.Event {
	var specs []*Spec
	var refresh *Spec
	for _, a := range actions {
		spec := a.About()
		if !spec.OnlyAsks {
			specs = append(specs, spec)
		}
		if spec.Kind == KindEvict || spec.Kind == KindCorrect {
			refresh = spec
		}
	}
	// A reload becomes due only once the cache is right.
	for _, g := range s.Gardens {
		listed := slices.ContainsFunc(specs, func(spec *Spec) bool { return spec.Key() == Key(KindReload, g.URL) })
		if refresh != nil && !listed && mayReload(g) {
			reload := NewReload(g, "")
			reload.Code, reload.Cause = refresh.Code, refresh.Cause
			specs = append(specs, reload.About())
		}
	}
	var events []report.Event
	for _, spec := range specs {
		events = append(events, report.Event{
			Time: s.Time, Type: spec.Event, Subject: spec.Subject, Severity: report.Info,
			Code: spec.Code, Cause: spec.Cause, Message: "Would " + spec.Verb + " " + spec.Subject + ".",
		})
	}
	return events
}
