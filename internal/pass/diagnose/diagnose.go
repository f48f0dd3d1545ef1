// Package diagnose turns a snapshot into findings and the actions that would mend them. It is pure: the time,
// and all that earlier passes learned, come in with the snapshot.
package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Ask is what the caller wants beyond the usual.
type Ask struct {
	// Background says that the service carries the actions out at once, unless repairs are paused.
	Background bool
	// Since says that someone asked at this time: attempts and probes from before it do not count.
	Since time.Time
	// AllowApply lets an eviction go ahead whatever Garden's next apply would do.
	AllowApply bool
	// RunPlugins probes exec users too, by running their plugins.
	RunPlugins bool
	// Renew is the fingerprint of a credential to renew although it is not due, and RenewID its entry.
	RenewID string
	Renew   secret.Fingerprint
	// RefreshGarden evicts the caches from before Since and reloads every Garden, although none is stale.
	RefreshGarden bool
}

// Result is the diagnosis of one snapshot.
type Result struct {
	Report  report.Report
	Actions []Action
	// Next is when the passing of time alone will change the result; zero if never.
	Next time.Time
}

// exam is one diagnosis under way.
type exam struct {
	*snapshot.Snapshot
	ask      Ask
	findings []report.Finding
	actions  []Action
	next     time.Time

	// What the checks worked out, for later checks and for the chains.
	staleCaches map[*snapshot.Cache]bool
	// refreshPending says that a cache is, or may be, stale: a reload before its eviction would do nothing.
	refreshPending bool
	staleFiles     map[*snapshot.Entry]bool
	renewals       map[*snapshot.Entry]time.Time
}

// Run applies every check. A check that finds a cause keeps the later ones from reporting its symptoms.
func Run(s *snapshot.Snapshot, ask Ask) Result {
	x := &exam{
		Snapshot: s, ask: ask, findings: slices.Clone(s.Findings), next: s.Next,
		staleCaches: map[*snapshot.Cache]bool{}, staleFiles: map[*snapshot.Entry]bool{}, renewals: map[*snapshot.Entry]time.Time{},
	}
	each(s.Roots, x.unreadableState, x.erroredState)
	each(s.Caches, x.staleOutputs, x.staleCluster)
	each(s.Gardens, x.staleProcess, x.pinnedProcess)
	each(s.Outputs, x.expiredOutput)
	each(s.Files, x.missingFile, x.unreadableFile, x.lockedFile, x.mountedFile, x.wideFile)
	each(s.Absent, x.absentContext)
	each(s.Contexts, x.brokenContext, x.probe, x.serverTrouble)
	each(s.Entries, x.brokenUser, x.spentRefreshToken, x.credential)
	x.liveKubeconfig()
	if pause := s.Memory.Pause; pause != nil {
		x.again(pause.Until)
	}
	return Result{Report: x.report(), Actions: x.actions, Next: x.next}
}

func each[T any](items []T, checks ...func(T)) {
	for _, item := range items {
		for _, check := range checks {
			check(item)
		}
	}
}

// repairing reports whether a renewal that is due is about to happen, and so is no warning.
func (x *exam) repairing() bool { return x.ask.Background && !x.Memory.Paused(x.Time) }

func (x *exam) find(f report.Finding) { x.findings = append(x.findings, f) }

// again asks for another pass at t, if that is still to come.
func (x *exam) again(t time.Time) {
	if t.After(x.Time) {
		x.next = snapshot.Sooner(x.next, t)
	}
}

// reached reports whether t has come, and otherwise asks for a pass then. A zero t never comes.
func (x *exam) reached(t time.Time) bool {
	x.again(t)
	return !t.IsZero() && !t.After(x.Time)
}

// attempt returns what earlier tries of a came to, or zero if there were none under the same conditions.
func (x *exam) attempt(a Action) memory.Attempt {
	if last := x.Memory.Attempts[a.Key()]; a.Continues(last) {
		return last
	}
	return memory.Attempt{}
}

// propose adds an action, unless it is backing off.
func (x *exam) propose(a Action) {
	last := x.attempt(a)
	// A wait set before the clock was turned back must not last that much longer.
	if last.Next.After(x.Time) && !last.At.Before(x.ask.Since) && !last.At.After(x.Time.Add(time.Minute)) {
		x.again(last.Next)
		return
	}
	x.act(a)
}

func (x *exam) act(a Action) {
	if !slices.ContainsFunc(x.actions, func(b Action) bool { return a.Key() == b.Key() }) {
		x.actions = append(x.actions, a)
	}
}

const runFix = "Run: unwilt fix"

// mend reports f with the action that mends it, and with the cause if that has failed.
func (x *exam) mend(f report.Finding, a Action) {
	a.Code, a.Cause = f.Code, f.Message
	f.Automatic, f.Fix = true, runFix
	if last := x.attempt(a); last.Cause != "" {
		f.Message += fmt.Sprintf(" The repair failed: %s. %s", last.Cause, x.nextTry(last))
	}
	x.find(f)
	x.propose(a)
}

func (x *exam) nextTry(last memory.Attempt) string {
	when := "due"
	if last.Next.After(x.Time) {
		when = report.Relative(last.Next, x.Time)
	}
	if !x.repairing() {
		return "While the service makes repairs, its next try is " + when + "."
	}
	return "The next try is " + when + "."
}

func errorIf(now bool) report.Severity {
	if now {
		return report.Error
	}
	return report.Warning
}

// list words some names: "a", "a and b", "a, b, c and 4 more".
func list(names []string) string {
	const most = 3
	switch n := len(names); {
	case n == 0:
		return ""
	case n == 1:
		return names[0]
	case n == 2:
		return names[0] + " and " + names[1]
	case n > most+1:
		return list(append(slices.Clone(names[:most]), fmt.Sprintf("%d more", n-most)))
	default:
		return names[0] + ", " + list(names[1:])
	}
}
