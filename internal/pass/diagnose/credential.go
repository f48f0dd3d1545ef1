package diagnose

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// longestNotice keeps a year's certificate that nothing renews from being a warning for four months.
const longestNotice = 7 * 24 * time.Hour

// condition is the state of a credential, from best to worst.
type condition int

const (
	working condition = iota
	due
	early // it starts in the future
	expired
	rejected
	malformed
	missing
)

func (c condition) broken() bool { return c >= expired }

// entrySkew returns how far the server of e is ahead of this machine, or 0 if not by much.
func (x *exam) entrySkew(e *snapshot.Entry) time.Duration {
	for _, c := range e.Contexts {
		if skew := x.skew(c); skew != 0 {
			return skew
		}
	}
	return 0
}

// judge gives the condition of a credential for e's cluster. Where the clocks disagree, it goes by the one
// that is kinder to the credential, because a new one would look no better.
func (x *exam) judge(e *snapshot.Entry, c credential.Credential, info credential.Info) condition {
	skew := x.entrySkew(e)
	passed := func(t time.Time) bool { return !t.IsZero() && x.reached(t.Add(-min(skew, 0))) }
	switch {
	case c.Empty():
		return missing
	case c.Flaw() != "":
		return malformed
	case !info.NotBefore.IsZero() && !x.reached(info.NotBefore.Add(-kube.MaxSkew-max(skew, 0))):
		return early
	case passed(info.ExpiresAt):
		return expired
	case !x.Memory.Sightings[c.Fingerprint()].RejectedAt.IsZero():
		return rejected
	case passed(info.RenewAt()):
		return due
	default:
		return working
	}
}

func (x *exam) condition(e *snapshot.Entry) condition { return x.judge(e, e.User.Credential, e.Info) }

func (x *exam) ending(info credential.Info) string {
	return report.Ending(info.ExpiresAt, info.Expiry, x.Time)
}

func noun(e *snapshot.Entry) string {
	if e.Info.Kind == report.Certificate {
		return "certificate for user " + e.User.Name
	}
	return "token for user " + e.User.Name
}

// symptom words a condition.
func (x *exam) symptom(e *snapshot.Entry, state condition) report.Finding {
	f := report.Finding{Severity: errorIf(state.broken()), Where: e.File.Name, Subject: e.User.Name}
	switch state {
	case missing:
		f.Code, f.Message = report.CredentialMissing, fmt.Sprintf("User %s has no token or client certificate, so its requests would be anonymous.", e.User.Name)
	case malformed:
		f.Code, f.Message = report.KubeconfigUnreadable, fmt.Sprintf("The token for user %s %s.", e.User.Name, e.User.Credential.Flaw())
	case rejected:
		f.Code, f.Message = report.CredentialRejected, fmt.Sprintf("The server rejects the %s.", noun(e))
		if slices.ContainsFunc(e.Contexts, func(c *snapshot.Context) bool { return x.answer(c).Verdict == kube.Anonymous }) {
			f.Message = fmt.Sprintf("The server takes requests with the %s for system:anonymous.", noun(e))
		}
	case expired:
		f.Code, f.Message = report.CredentialExpired, fmt.Sprintf("The %s %s.", noun(e), x.ending(e.Info))
	case due:
		f.Code, f.Message = report.CredentialExpiring, fmt.Sprintf("The %s %s.", noun(e), x.ending(e.Info))
	case early:
		f.Code, f.Fix = report.ClockSkew, setClock
		f.Severity = errorIf(!x.Memory.Sightings[e.Fingerprint()].RejectedAt.IsZero())
		f.Message = fmt.Sprintf("The %s becomes valid only %s, so this machine's clock or its issuer's is wrong. A renewal would not help.", noun(e), report.Relative(e.Info.NotBefore, x.Time))
	case working:
	}
	return f
}

// credential keeps an entry in use working: from state if that is ahead, else by renewing it.
func (x *exam) credential(e *snapshot.Entry) {
	anonymousByDesign := e.Cluster() != nil && e.Cluster().Plain()
	if !e.InUse || !e.User.Static() || anonymousByDesign || x.userFault(e) != nil {
		return
	}
	state := x.condition(e)
	if e.Renewer != "" {
		x.renewals[e] = e.Info.RenewAt()
	}
	if e.Held() || x.behindState(e, state) {
		return
	}
	f := x.symptom(e, state)
	switch {
	case state == early:
		x.find(f)
	case e.Renewer != "":
		x.renew(e, state, f)
	case x.Pending: // a state that is still being read may be its source
	case state.broken() && x.shadowed(e):
	case state.broken() || state == due && x.reached(e.Info.ExpiresAt.Add(-longestNotice)):
		x.find(x.unrenewable(e, state, f))
	}
}

// unrenewable adds the advice for a credential that nothing renews.
func (x *exam) unrenewable(e *snapshot.Entry, state condition, f report.Finding) report.Finding {
	switch {
	case state == malformed:
		f.Fix = "Put the bare token there. `terraform output -raw NAME` prints one without quotes or a newline."
	case state == missing && e.Link != nil:
		f.Fix = "Terraform rendered it empty. To see why, Run: unwilt doctor"
	case e.Link != nil:
		f.Fix = "State does not show a source that a plan could read again, so apply the stack. Run: " + x.inRoot(e.Link.Root, "apply")
	default:
		f.Fix = "Get a new one from where it came from, or tell unwilt how to, in " + config.FileName + "."
		f.Snippet = fmt.Sprintf("renew:\n  - {user: %q, file: %q, command: [your-command-that-prints-a-token]}\n", e.User.Name, e.File.Name)
	}
	return f
}

// shadowed finds a broken user that hides a working one of the same name in a later file.
func (x *exam) shadowed(e *snapshot.Entry) bool {
	for _, other := range x.Entries {
		hidden := slices.ContainsFunc(e.Contexts, func(c *snapshot.Context) bool { return c.InUse && slices.Contains(c.Hidden, other.User) })
		if hidden && (!other.User.Static() || !x.condition(other).broken()) {
			x.find(report.Finding{
				Code: report.KubeconfigShadowed, Severity: report.Error, Where: e.File.Name, Subject: e.User.Name,
				Message: fmt.Sprintf("%s Both %s and %s define that user, and the first hides the second, which looks fine.",
					x.symptom(e, x.condition(e)).Message, e.File.Name, other.File.Name),
				Fix: fmt.Sprintf("Put %s first in KUBECONFIG, or Run: kubectl --kubeconfig %s config delete-user %s",
					other.File.Name, report.ShellWord(e.File.Name), report.ShellWord(e.User.Name)),
			})
			return true
		}
	}
	return false
}

// renew proposes a renewal at two thirds of the lifetime, and at once when the credential is broken.
func (x *exam) renew(e *snapshot.Entry, state condition, f report.Finding) {
	rule, _ := json.Marshal(e.Renewal) // it holds no secrets, and only its digest is kept
	a := Action{
		Kind: Renew, Subject: e.ID, Entry: e, Code: f.Code, Cause: f.Message, For: e.Fingerprint(), Inputs: secret.Digest(string(rule)),
		Broken: state.broken(), Rejected: state == rejected, Skew: min(x.entrySkew(e), 0),
	}
	blocked := !x.writable(e.File)
	if e.Renewer == report.ByTerraform {
		a.Inputs = secret.Digest(string(e.Link.Root.Code.Digest), e.Link.Source.Address, e.Link.Root.Garden.JSON.Reveal())
		blocked = blocked || !x.usable(e.Link.Root) || x.ConfigLost
	}
	if asked := x.ask.RenewID == e.ID && x.ask.Renew == a.For; state == working {
		if a.Cause = "You asked for it."; asked && !blocked {
			x.propose(a)
		}
		return
	}

	last := x.attempt(a)
	switch {
	case blocked:
		f.Fix = "It is renewed once the other findings here are mended."
	case last.Count == 0 && state.broken():
		x.act(a) // a wait for the same token's end does not hold for one that has stopped working
	default:
		x.propose(a)
		if last.Next.After(x.Time) {
			x.renewals[e] = last.Next
		}
	}
	switch {
	case blocked:
	case last.Login != "":
		f.Code, f.Fix = report.CredentialLoginNeeded, last.Login
		f.Message += fmt.Sprintf(" It cannot be renewed until you log in again: %s.", last.Cause)
	case last.Cause != "":
		f.Code, f.Automatic = report.CredentialRenewalFailed, true
		f.Message += fmt.Sprintf(" Renewing it with %s failed: %s. %s", e.Renewer, last.Cause, x.nextTry(last))
		f.Fix = "Once that cause is gone, to try at once, " + runFix
		if e.Renewer == report.ByTerraform {
			if fix, snippet := x.variableAdvice(e.Link.Root, last.Cause); fix != "" {
				f.Fix, f.Snippet = fix, snippet
			}
		}
	case last.Count > 0 && state == rejected:
		f.Message += " It was renewed, and the new one is rejected too. " + x.nextTry(last)
		f.Automatic, f.Fix = true, "Check that "+x.source(e)+" issues tokens for this cluster, and that your account may use it."
	default:
		f.Automatic, f.Fix = true, "It comes from "+x.source(e)+". "+runFix
		if state == due && (x.repairing() || last.Next.After(x.Time)) {
			f.Severity = report.Info
		}
	}
	if !state.broken() || !x.shadowed(e) {
		x.find(f)
	}
}

// spentRefreshToken finds a refresh token that has been rotated since, as when another writer restored an old
// file. Whoever spent it next would be logged out.
func (x *exam) spentRefreshToken(e *snapshot.Entry) {
	if e.User.OIDC == nil || e.RefreshToken.Equal(e.User.OIDC.RefreshToken) || e.Held() || !x.writable(e.File) {
		return
	}
	f := report.Finding{
		Code: report.KubeconfigStale, Severity: report.Warning, Where: e.File.Name, Subject: e.User.Name,
		Message: fmt.Sprintf("The refresh token of user %s has been spent; unwilt has the one that replaced it.", e.User.Name),
	}
	if !e.InUse {
		f.Severity = report.Info
	}
	x.mend(f, Action{Kind: PutBack, Subject: e.ID, Entry: e, For: e.RefreshToken.Fingerprint()})
}
