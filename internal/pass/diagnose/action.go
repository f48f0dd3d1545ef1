package diagnose

import (
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Kind is a sort of action. Each comment names the field of Action that it works on.
type Kind string

// The kinds of action.
const (
	Evict         Kind = "evict"          // Cache: delete it
	Reload        Kind = "reload"         // Garden: have it resolve its providers again
	CheckPlan     Kind = "check-plan"     // Root: learn what Garden's next apply would do
	Copy          Kind = "copy"           // Entry: bring it up to date from state
	Restore       Kind = "restore"        // File: write it again from state
	Renew         Kind = "renew"          // Entry: get a new credential
	PutBack       Kind = "put-back"       // Entry: replace its spent refresh token by the saved one
	RefreshOutput Kind = "refresh-output" // Output: run the user's command
	Probe         Kind = "probe"          // Context: ask its server
	WriteLive     Kind = "write-live"     // the live kubeconfig
)

// Action is one thing to do.
type Action struct {
	Kind Kind
	// Subject names what it works on, as the timeline shows it.
	Subject string
	// Code and Cause are the finding that calls for it, if any.
	Code  report.Code
	Cause string
	// For is the value to be replaced, and Inputs all else that decides whether another try could go better.
	For, Inputs secret.Fingerprint
	// Broken says that the present credential does not work, and Rejected that the server has said so.
	Broken, Rejected bool
	// Skew is added to this machine's time to date a token, where its clock is ahead of the server's.
	Skew time.Duration

	Cache   *snapshot.Cache
	Garden  *snapshot.Garden
	Root    *snapshot.Root
	Entry   *snapshot.Entry
	File    *snapshot.File
	Output  *snapshot.Output
	Context *snapshot.Context
}

// Key identifies an action from pass to pass.
func (a Action) Key() string { return Key(a.Kind, a.Subject) }

// Key returns the key that an action of this kind and subject has.
func Key(kind Kind, subject string) string { return string(kind) + " " + subject }

// Continues reports whether last was a try of a under the same conditions.
func (a Action) Continues(last memory.Attempt) bool {
	return last.For == a.For && last.Inputs == a.Inputs
}

// Repairs reports whether the action changes anything, or leads to a change. The others run during a pause too.
func (a Action) Repairs() bool { return a.Kind != Probe }

// Intents returns the events that the repairs among some actions would give, for a dry run.
func Intents(s *snapshot.Snapshot, actions []Action) []report.Event {
	var events []report.Event
	for _, a := range actions {
		if a.Repairs() {
			events = append(events, a.intent(s.Time))
		}
	}
	// A reload becomes due only once the cache is gone.
	if i := slices.IndexFunc(actions, func(a Action) bool { return a.Kind == Evict }); i >= 0 {
		for _, g := range s.Gardens {
			events = append(events, Action{Kind: Reload, Subject: g.URL, Code: actions[i].Code, Cause: actions[i].Cause}.intent(s.Time))
		}
	}
	return events
}

func (a Action) intent(now time.Time) report.Event {
	intents := map[Kind]struct {
		event report.EventType
		verb  string
	}{
		Evict:         {report.GardenEvicted, "delete"},
		Reload:        {report.GardenReloaded, "reload the Garden at"},
		CheckPlan:     {report.PlanChecked, "make a read-only plan, and refresh Garden if it replaces nothing, in"},
		Copy:          {report.CredentialCopied, "copy from state the credential of"},
		Restore:       {report.KubeconfigRestored, "restore from state"},
		Renew:         {report.CredentialRenewed, "renew"},
		PutBack:       {report.CredentialCopied, "put back the saved refresh token of"},
		RefreshOutput: {report.OutputRefreshed, "run the command for"},
		WriteLive:     {report.KubeconfigRestored, "write"},
	}
	intent := intents[a.Kind]
	return report.Event{
		Time: now, Type: intent.event, Subject: a.Subject, Severity: report.Info, Code: a.Code, Cause: a.Cause,
		Message: "Would " + intent.verb + " " + a.Subject + ".",
	}
}
