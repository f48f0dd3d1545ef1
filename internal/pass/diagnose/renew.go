package diagnose

import (
	"fmt"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// renew proposes a renewal at two thirds of the lifetime, and at once when the credential is broken.
func (d *diagnosis) renew(e *snapshot.Entry, verdict credential.Verdict) {
	a := action.NewRenew(e, verdict)
	a.ByPerson = d.ask.ByPerson
	blocked := d.renewalBlocked(e)
	unsavable := !d.canStore(e) || e.KeepsLease() && e.SpendsFileLogin()
	if verdict.Condition == credential.Working {
		d.renewEarly(a, !blocked && !unsavable)
		return
	}
	f := d.symptom(e, verdict)
	because(a, f)
	switch {
	case unsavable:
		d.find(d.readOnly(e, f, fmt.Sprintf("%s cannot be written: %s", e.File.Name, e.File.ReadOnly)))
	case blocked:
		d.find(f.Advise("It is renewed once the other findings here are mended.", ""))
	default:
		d.scheduleRenewal(a)
		d.find(d.aboutRenewal(a, f))
	}
}

// renewEarly renews a credential that is not due, if the user asks, and says so while that is known not to work.
func (d *diagnosis) renewEarly(a *action.Renew, possible bool) {
	e, last := a.Entry, d.lastTry(a)
	asked := d.ask.RenewID == e.ID && d.ask.Renew == a.For
	if possible && (asked || d.ask.ByPerson && d.ask.RenewID == "" && last.Failure()) {
		d.proposeAsked(a)
	}
	f := aboutUser(report.CredentialRenewalFailed, e, "The "+noun(e)+" still works.").WithSeverity(report.Warning)
	switch {
	case e.NeverLoggedIn:
		f.Code, f.Message = report.CredentialLoginNeeded, f.Message+" It cannot be renewed until you log in."
		f = f.Advise("", "unwilt login "+report.ShellWord(e.User.Name))
	case last.Ending == memory.NeedsLogin:
		f = d.failedRenewal(f, last, e.Renewal.By, e.Renewal.Root)
	case last.Failure():
		f.Message += fmt.Sprintf(" But renewing it with %s failed: %s.", e.Renewal.By, last.Cause)
		f = f.Advise("Once that cause is gone, to try again,", report.FixCommand)
	default:
		return
	}
	if f.Code == report.CredentialLoginNeeded {
		delete(d.nextRenewal, e)
	}
	d.find(f)
}

func (d *diagnosis) renewalBlocked(e *snapshot.Entry) bool {
	root := e.Renewal.Root
	return !d.free(e.File) || root != nil && (!root.Usable() || d.ConfigLost)
}

func (d *diagnosis) scheduleRenewal(a *action.Renew) {
	switch last := d.lastTry(a); {
	case d.yields(a.Entry):
	case last.Ending == memory.Deferred && a.Condition.Broken():
		d.act(a) // a wait for the same token's end does not hold for one that has stopped working
	default:
		d.propose(a)
		if last.Next.After(d.Time) {
			d.nextRenewal[a.Entry] = last.Next
		}
	}
}

// aboutRenewal adds to a symptom what came of the renewals so far.
func (d *diagnosis) aboutRenewal(a *action.Renew, f report.Finding) report.Finding {
	e, last := a.Entry, d.lastTry(a)
	switch {
	case last.Ending == memory.CannotSave:
		return d.readOnly(e, f, last.Cause)
	case last.Failure():
		return d.failedRenewal(f, last, e.Renewal.By, e.Renewal.Root)
	case last.Ending == memory.Unconfirmed && a.Condition == credential.Rejected:
		f.Message += " It was renewed, and the new one is rejected too. " + d.nextTry(last)
		return automatic(f).Advise(
			"Check that "+e.Renewal.Source+" issues tokens for this cluster, and that your account may use it.", "")
	}
	if a.Condition == credential.Due && (d.repairing() || last.Next.After(d.Time)) {
		f.Severity = report.Info
	}
	return automatic(f).Advise("It comes from "+e.Renewal.Source+".", report.FixCommand)
}

// failedRenewal turns a symptom into the finding for its cause. root is the one that was planned, if any.
func (d *diagnosis) failedRenewal(
	f report.Finding, last memory.Attempt, by report.Renewer, root *snapshot.Root,
) report.Finding {
	if last.Ending == memory.NeedsLogin {
		f.Code = report.CredentialLoginNeeded
		f.Message += fmt.Sprintf(" It cannot be renewed until you log in again: %s.", last.Cause)
		return f.Advise(last.Login, last.LoginCommand)
	}
	f.Code, f.Automatic = report.CredentialRenewalFailed, true
	f.Message += fmt.Sprintf(" Renewing it with %s failed: %s. %s", by, last.Cause, d.nextTry(last))
	advice, snippet := d.variableAdvice(root, last.Cause)
	f.Snippet = snippet
	if advice != "" {
		return f.Advise(advice, "")
	}
	if command := d.initCommand(root, last.Cause); command != "" {
		return f.Advise("Initialise the root, so that it can be planned.", command)
	}
	return f.Advise("Once that cause is gone, to try at once,", report.FixCommand)
}
