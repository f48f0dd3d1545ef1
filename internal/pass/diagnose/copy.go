package diagnose

import (
	"fmt"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// behindState finds an entry for which state has a newer credential or a rebuilt cluster. It reports whether
// that is the whole story, so that the entry needs no renewal and has no other finding.
func (x *exam) behindState(e *snapshot.Entry, state condition) bool {
	l := e.Link
	if l == nil || !x.usable(l.Root) {
		return false
	}
	f := report.Finding{Code: report.KubeconfigStale, Severity: report.Error, Where: e.File.Name, Subject: e.User.Name}
	a := Action{
		Kind: Copy, Subject: e.ID, Entry: e, For: e.Fingerprint(), Broken: state.broken(),
		Inputs: secret.Digest(string(l.Rendering.Content.Fingerprint()), string(l.Root.Code.Digest)),
	}
	personal := l.Personal(e.User.Name)
	switch {
	case l.Relation == snapshot.Unproven:
		f.Message = fmt.Sprintf("%s in %s has another cluster for user %s than this file has. Nothing shows that the file came from that state, so it is left alone.",
			l.Rendering.Name, l.Root.Where, e.User.Name)
		f.Fix = "If the one in state is right, export it again. Run: " + x.inRoot(l.Root, "output -raw "+report.ShellWord(l.Rendering.Name))
		if l.Rendering.File != "" {
			f.Fix = "If the one in state is right, Run: mv " + report.ShellWord(e.File.Name) + " " + report.ShellWord(e.File.Name+".old") + " && unwilt fix"
		}
		x.staleFiles[e] = true
		x.find(f)
		return true

	case l.Relation == snapshot.Rebuilt:
		f.Message = fmt.Sprintf("The cluster of user %s was rebuilt: %s has its new server or CA, and this file has the old.", e.User.Name, l.Root.Where)
		if personal && (l.Source == nil || x.ConfigLost) || e.Cluster().File != e.File.Path {
			f.Fix = "Write the file again. Run: " + x.inRoot(l.Root, "apply")
			x.staleFiles[e] = true
			x.find(f)
			return true
		}

	case personal || !e.User.Inline() || !x.stateIsAhead(e, state):
		return false

	case l.Info.OtherOwner(e.Info):
		f.Severity = report.Warning
		f.Message = fmt.Sprintf("%s has a newer token for user %s, but for another identity (%s, not %s), so it is not copied.",
			l.Root.Where, e.User.Name, owner(l.Info.Issuer, l.Info.Subject, e.Info.Issuer), owner(e.Info.Issuer, e.Info.Subject, l.Info.Issuer))
		f.Fix = "Check which account Terraform is logged in as. If that one is right, remove the token from the file, then " + runFix
		x.find(f)
		return false

	default:
		f.Severity = errorIf(state.broken())
		f.Message = fmt.Sprintf("%s has a newer credential for user %s than this file.", l.Root.Where, e.User.Name)
		if state.broken() {
			f.Message = fmt.Sprintf("%s %s has one that should work.", x.symptom(e, state).Message, l.Root.Where)
		}
	}
	x.staleFiles[e] = true
	if x.writable(e.File) {
		x.mend(f, a)
	} else {
		f.Fix = "It is copied once the file's lock is gone."
		x.find(f)
	}
	return true
}

// owner names an identity, with its issuer where that is what differs.
func owner(issuer, subject, otherIssuer string) string {
	if issuer != otherIssuer {
		return subject + " at " + issuer
	}
	return subject
}

// stateIsAhead reports whether state's credential should replace the file's. An older, empty or undatable one
// never replaces a working one.
func (x *exam) stateIsAhead(e *snapshot.Entry, state condition) bool {
	l := e.Link
	own := e.User.Credential
	if own.With(l.User.Credential).Equal(own) || x.judge(e, l.User.Credential, l.Info) >= early {
		return false
	}
	order, dated := l.Info.Compare(e.Info)
	if !dated && e.Info.Expiry != report.Exact && e.Info.Expiry != report.Never && !l.Root.WrittenAt.IsZero() {
		order, dated = l.Info.Born.Compare(e.Info.Born), true
	}
	if dated && order > 0 {
		return true
	}
	// For a broken one, anything that may work will do, unless it is older and a new one can be had.
	return state >= malformed || state.broken() && (!dated || e.Renewer == "" || l.Info.Expiry == report.Exact && state == expired)
}
