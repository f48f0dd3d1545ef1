package action

import (
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// The kinds of action on credentials and kubeconfigs.
const (
	KindRenew      Kind = "renew"
	KindKeepLogin  Kind = "keep-login"
	KindCopy       Kind = "copy"
	KindPutBack    Kind = "put-back"
	KindWriteLease Kind = "write-lease"
	KindRestore    Kind = "restore"
	KindProbe      Kind = "probe"
	KindWriteLive  Kind = "write-live"
)

func onEntry(kind Kind, e *snapshot.Entry, event report.EventType, verb string) Spec {
	return Spec{
		Kind: kind, Subject: e.ID, Entry: e, For: e.Fingerprint(), Lock: e.LockKey(), Shared: true, Event: event, Verb: verb,
	}
}

// Renew gets a new token for a copy.
type Renew struct {
	Spec
	Copy *snapshot.Copy
	// Condition is that of the present one.
	Condition credential.Condition
	// ByPerson says that someone asked for it, so what unwilt would not risk by itself may be tried. AnyUser says that
	// they accept another user's token.
	ByPerson, AnyUser bool
}

// NewRenew returns the action. e is nil unless the copy is a kubeconfig's user.
func NewRenew(c *snapshot.Copy, e *snapshot.Entry, verdict credential.Verdict) *Renew {
	renewal := c.Token.Renewal
	a := &Renew{Copy: c, Condition: verdict.Condition}
	if e != nil {
		a.Spec = onEntry(KindRenew, e, report.CredentialRenewed, "renew")
	} else {
		a.Spec = Spec{
			Kind: KindRenew, Subject: c.ID, For: c.Fingerprint(), Event: report.CopyRenewed, Verb: "renew the token in",
		}
		if c.Shown.Place == report.InOutput {
			a.Event, a.ForGarden = report.OutputRenewed, true
		}
	}
	a.Inputs, a.SpendsLogin, a.RetryBy = renewal.Inputs, renewal.Client != "", verdict.UsableUntil
	a.Doing, a.FailureEvent = "Renewing", report.RenewalFailed
	a.Title = "Renewing " + c.Name
	return a
}

// KeepLogin saves what a device login gave, and writes it to the entry.
type KeepLogin struct {
	Spec
	Given Login
}

// Login is what a device login gave.
type Login struct {
	Token, RefreshToken secret.Value
	ExpiresAt           time.Time
}

// NewKeepLogin returns the action.
func NewKeepLogin(e *snapshot.Entry, given Login) *KeepLogin {
	a := &KeepLogin{Spec: onEntry(KindKeepLogin, e, report.CredentialRenewed, "keep the login of"), Given: given}
	a.For, a.Cause, a.SpendsLogin = given.Token.Fingerprint(), "You logged in.", true
	a.FailureEvent, a.Title = report.RenewalFailed, "The login of user "+e.User.Name
	return a
}

// Copy brings an entry up to date from state: its credential and, for a rebuilt cluster, the server and CA.
type Copy struct {
	Spec
	// AnyUser says that the person accepts another user's credential.
	AnyUser bool
}

// NewCopy returns the action.
func NewCopy(e *snapshot.Entry) *Copy {
	a := &Copy{Spec: onEntry(KindCopy, e, report.CredentialCopied, "copy from state the credential of")}
	a.Inputs = secret.Digest(string(e.Link.Rendering.Content.Fingerprint()), string(e.Link.Root.Code.Digest))
	a.State = e.Link.Root
	return a
}

// PutBack replaces an entry's spent refresh token by the saved one.
type PutBack struct{ Spec }

// NewPutBack returns the action.
func NewPutBack(e *snapshot.Entry) *PutBack {
	a := &PutBack{onEntry(KindPutBack, e, report.CredentialCopied, "put back the saved refresh token of")}
	a.For = e.RefreshToken.Fingerprint()
	return a
}

// WriteLease puts an entry's lease into its file, now that this can be written.
type WriteLease struct{ Spec }

// NewWriteLease returns the action.
func NewWriteLease(e *snapshot.Entry) *WriteLease {
	return &WriteLease{onEntry(KindWriteLease, e, report.CredentialCopied, "write the renewed credential of")}
}

// Restore writes a missing file again from state.
type Restore struct{ Spec }

// NewRestore returns the action.
func NewRestore(f *snapshot.File) *Restore {
	from := f.Rendered[0]
	return &Restore{Spec{
		Kind: KindRestore, Subject: f.Name, File: f, Lock: "file " + f.Real, Shared: true, State: from.Root,
		For: from.Rendering.Content.Fingerprint(), Inputs: from.Root.Code.Digest,
		Event: report.KubeconfigRestored, Verb: "restore from state",
	}}
}

// Probe asks a context's server about its credential.
type Probe struct {
	Spec
	Context *snapshot.Context
}

// NewProbe returns the action.
func NewProbe(c *snapshot.Context) *Probe {
	return &Probe{Context: c, Spec: Spec{
		Kind: KindProbe, Subject: c.ID, OnlyAsks: true, RunsPlugin: c.User.Plugin != nil, Doing: "Asking the server of",
		For: c.Entry.Fingerprint(), Inputs: secret.Digest(c.Cluster.Identity.String()),
	}}
}

// WriteLive writes the live kubeconfig.
type WriteLive struct {
	Spec
	Live *snapshot.Live
}

// NewWriteLive returns the action.
func NewWriteLive(s *snapshot.Snapshot, live *snapshot.Live) *WriteLive {
	return &WriteLive{Live: live, Spec: Spec{
		Kind: KindWriteLive, Subject: s.Paths.Show(live.Path), Inputs: secret.Digest(string(live.Content)),
		Event: report.KubeconfigRestored, Verb: "write",
	}}
}
