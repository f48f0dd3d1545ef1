// Package diagnose turns a snapshot into findings and the actions that would mend them. It is pure: the time,
// and all that earlier passes learned, come in with the snapshot.
package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Ask is what the caller wants beyond the usual.
type Ask struct {
	// Background says that the service carries the actions out at once, unless repairs are paused.
	Background bool
	// At is when it was asked. It is only ever compared with the times in Garden's own files.
	At time.Time
	// Anew says that no earlier try counts, and ForClient that only a very recent one does. Tried are the actions, by
	// key, that have since been tried for this request.
	Anew, ForClient bool
	Tried           map[string]bool
	// ByPerson says that it was a person who asked, and not a client.
	ByPerson bool
	// Apply is the person's word on Garden's next apply, in the environment that was asked for.
	Apply ApplyWord
	// AcceptMoves are the clusters, by context ID, to which a person lets the gateway lead, rebuilt or not.
	AcceptMoves map[string]kube.Identity
	// Accept lets new tokens be other users'.
	Accept Acceptance
	// RunPlugins runs every exec plugin in use, and not only those that are known never to prompt.
	RunPlugins bool
	// Renew is the fingerprint of a credential to renew although it is not due, and RenewID its entry.
	RenewID string
	Renew   secret.Fingerprint
	// RefreshGarden brings Garden's caches up to date and reloads every Garden, although none is stale.
	RefreshGarden bool
}

// ApplyWord is what a person says about Garden's next apply under autoApply.
type ApplyWord int

// The choices.
const (
	LeaveApply ApplyWord = iota
	AllowApply           // Garden's next command is to apply
	SkipApply            // none is to, for one cache lifetime
)

// clientGap is the least time between renewals for clients while one keeps failing.
const clientGap = 10 * time.Second

// asksAgain reports whether the request wants another try of an action, whatever came of the one that ended at last.
func (d *diagnosis) asksAgain(key string, last time.Time) bool {
	return !d.ask.Tried[key] && (d.ask.Anew || d.ask.ForClient && d.Time.Sub(last) > clientGap)
}

// Result is the diagnosis of one snapshot.
type Result struct {
	Report  report.Report
	Actions []action.Action
	// Next is when the passing of time alone will change the result; zero if never.
	Next time.Time
	// Unheeded says why the person's word on an apply has not taken effect; it is empty if it has.
	Unheeded string
}

// diagnosis is one run of the checks.
type diagnosis struct {
	*snapshot.Snapshot
	ask       Ask
	findings  []report.Finding
	unchecked []report.Unverified
	actions   []action.Action
	proposed  map[string]bool
	next      time.Time

	// What the checks worked out, for later checks and for the chains.
	feeds       map[*snapshot.Feed]feedDecision
	behind      map[*snapshot.Entry]bool
	byOthers    map[*snapshot.Copy]bool
	renewing    map[string]bool
	nextRenewal map[*snapshot.Copy]time.Time
	// evicting says that a cache file is about to be deleted, for another cluster or on the person's word.
	evicting bool
}

// Run applies every check, in order.
func Run(s *snapshot.Snapshot, ask Ask) Result {
	d := &diagnosis{
		Snapshot: s, ask: ask, findings: slices.Clone(s.Findings), next: s.Next, proposed: map[string]bool{},
		feeds: map[*snapshot.Feed]feedDecision{}, behind: map[*snapshot.Entry]bool{},
		nextRenewal: map[*snapshot.Copy]time.Time{}, byOthers: map[*snapshot.Copy]bool{}, renewing: map[string]bool{},
	}
	each(s.Faults, d.fault)
	each(s.Roots, d.unreadableState, d.erroredState, d.rolledBackState, d.forgottenFile, d.uncheckedRoot)
	each(s.LostStates, d.lostState)
	each(s.Logins.Roots, d.rootLogin)
	each(s.Pulls, d.unreadState)
	each(s.Caches, d.allowedApply)
	each(s.Feeds, d.staleOutputs)
	each(s.Caches, d.staleCluster, d.uncheckedCache)
	each(s.Outputs, d.outputByOthers)
	each(s.Copies, d.renewCopy)
	each(s.Gardens, d.staleProcess, d.pinnedProcess, d.missedByRefresh)
	each(s.Files, d.missingFile, d.unreadableFile, d.damagedFile, d.lockedFile, d.mountedFile, d.wideFile)
	each(s.Files, d.refusedByGarden, d.abandonedFile, d.misplacedFile, d.uncheckedFile)
	each(s.ClusterProviders, d.uncheckedProvider)
	d.proxiedGateway()
	each(s.Absent, d.absentContext)
	each(s.Contexts, d.brokenContext, d.wrongCluster, d.doubtfulCluster, d.namesakeUser, d.tokenFileForGarden)
	each(s.Contexts, d.probe, d.serverTrouble, d.uncheckedContext)
	each(s.Entries, d.brokenUser, d.spentRefreshToken, d.endingLogin, d.failedLogin, d.credential)
	d.gateway()
	each(s.Lives(), d.brokenLive, d.liveKubeconfig)
	d.nothingToCheck()
	d.nameEnvironment()
	d.endlessPause()
	r := d.report()
	return Result{Report: r, Actions: d.actions, Next: d.next, Unheeded: d.unheeded()}
}

func each[T any](items []T, checks ...func(T)) {
	for _, item := range items {
		for _, check := range checks {
			check(item)
		}
	}
}

// endlessPause finds a pause that nothing but the person will end.
func (d *diagnosis) endlessPause() {
	if d.Pause == nil {
		return
	}
	if d.again(d.Pause.Until); d.Pause.Until.IsZero() {
		f := report.ServicePaused.Finding(".", "", "Repairs are paused with no end, so tokens will run out.")
		d.find(f.Advise("", "unwilt resume"))
	}
}

// repairing reports whether the actions are about to be carried out.
func (d *diagnosis) repairing() bool { return d.ask.Background && d.Pause == nil }

func (d *diagnosis) find(f report.Finding) { d.findings = append(d.findings, f) }

// notChecked notes something in use that could not be checked, and the command that would check it.
func (d *diagnosis) notChecked(where, reason, command string) {
	d.unchecked = append(d.unchecked, report.Unverified{Where: where, Reason: reason, Command: command})
}

// again asks for another pass at t, if that is still to come.
func (d *diagnosis) again(t time.Time) {
	if t.After(d.Time) {
		d.next = credential.Sooner(d.next, t)
	}
}

// reached reports whether t has come, and otherwise asks for a pass then. A zero t never comes.
func (d *diagnosis) reached(t time.Time) bool {
	d.again(t)
	return !t.IsZero() && !t.After(d.Time)
}

// lastTry returns what earlier tries of an action came to, or zero if there were none under the same conditions.
func (d *diagnosis) lastTry(a action.Action) memory.Attempt { return a.About().Last(d.Memory) }

// propose adds an action, unless it is backing off.
func (d *diagnosis) propose(a action.Action) {
	last := d.lastTry(a)
	askedSince := d.asksAgain(a.About().Key(), last.At)
	// A wait set before the clock was turned back must not last that much longer.
	clockTurnedBack := last.At.After(d.Time.Add(time.Minute))
	if last.Next.After(d.Time) && !askedSince && !clockTurnedBack {
		d.again(last.Next)
		return
	}
	d.act(a)
}

// act adds an action, whatever came of earlier tries.
func (d *diagnosis) act(a action.Action) {
	if key := a.About().Key(); !d.proposed[key] {
		d.proposed[key] = true
		d.actions = append(d.actions, a)
	}
}

// proposeAsked adds an action that no finding calls for.
func (d *diagnosis) proposeAsked(a action.Action) {
	a.About().Cause = "You asked for it."
	d.propose(a)
}

// because gives an action the finding that calls for it.
func because(a action.Action, f report.Finding) {
	a.About().Code, a.About().Cause = f.Code, f.Message
}

// automatic marks a finding as one that unwilt repairs.
func automatic(f report.Finding) report.Finding {
	f.Automatic = true
	return f.Advise("", report.FixCommand)
}

// mend reports f with the action that mends it, and with the cause if that has failed.
func (d *diagnosis) mend(f report.Finding, a action.Action) {
	because(a, f)
	f = automatic(f)
	if last := d.lastTry(a); last.Failure() {
		f.Message += fmt.Sprintf(" The repair failed: %s. %s", last.Cause, d.nextTry(last))
	}
	d.find(f)
	d.propose(a)
}

// mendInPassing is mend for one step of a repair that is under way. It is no fault while the service is at it.
func (d *diagnosis) mendInPassing(f report.Finding, a action.Action) {
	if d.repairing() && !d.lastTry(a).Failure() {
		f.Severity = report.Info
	}
	d.mend(f, a)
}

// keepUp is mend for upkeep, which is a finding only once it has failed.
func (d *diagnosis) keepUp(f report.Finding, a action.Action) {
	if d.lastTry(a).Failure() {
		d.mend(f, a)
		return
	}
	a.About().Cause = f.Message
	d.propose(a)
}

func (d *diagnosis) nextTry(last memory.Attempt) string {
	when := "due"
	if last.Next.After(d.Time) {
		when = report.Relative(last.Next, d.Time)
	}
	if !d.repairing() {
		return "While the service makes repairs, its next try is " + when + "."
	}
	return "The next try is " + when + "."
}

// errorIf returns the severity of a fault that hurts now, or will.
func errorIf(now bool) report.Severity {
	if now {
		return report.Error
	}
	return report.Warning
}
