package tfcheck

import (
	"cmp"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// longLived is the life past which a token is not worth an exec block.
const longLived = 7 * 24 * time.Hour

// fixedToken is a short-lived token that a provider is given once, for a whole run.
type fixedToken struct {
	// from says where it comes from, in a sentence.
	from string
	// source is the address of what issues it, if the root has that.
	source string
	// stored and info are zero for a token that each plan reads anew.
	stored
	info credential.Info
	// refresh says how a stored token gets replaced.
	refresh string
}

func (p provider) fixedToken() (fixedToken, bool) {
	in := p.scope.st.in
	if o, found := p.cluster.get("token").token(); found {
		return fixedToken{from: o.String(), source: o.address(), stored: stored{state: in.State}}, true
	}
	var t fixedToken
	given := p.setting("token")
	text, known := given.text()
	switch o, single := p.only("token"); {
	case known:
		t.from, t.refresh = "a value that it is given", "Or give it a new token."
		t.stored = stored{Value: secret.New(text), state: in.State, outdated: given.assumed}
	case single && o.is("digitalocean_kubernetes_cluster"):
		return fixedToken{from: o.String(), source: o.address()}, true
	case single && o.borrowed():
		t.from = o.String() + ", an output of another root"
		t.refresh = "Until then, an apply of that other root renews its output; read its plan first."
		t.stored, _ = o.stored()
	default:
		return t, false
	}
	hints := credential.Hints{Appeared: in.Now}
	if !known {
		hints.Appeared = cmp.Or(t.state.WrittenAt, in.Now)
	}
	t.info = credential.Credential{Token: t.Value}.Inspect(hints, in.Now)
	return t, t.info.Ends() && (t.info.Expired(in.Now) || t.info.Lifetime() <= longLived)
}

// providerCredential finds a provider that cannot get a new token once its own has expired.
func providerCredential(p provider) []report.Finding {
	st := p.scope.st
	// A module that is not at hand may use it. A certificate wins over a token.
	if !p.used() && !st.unseen || p.sets("client_certificate") && !p.certificateEmpty() {
		return nil
	}
	t, found := p.fixedToken()
	if !found {
		return nil
	}
	f := p.finding(report.TerraformProviderCredential, "token", " takes its token from "+t.from+
		", and keeps it for a whole run. Once it expires, a saved plan or a long apply fails with Unauthorized.")
	advice, code := p.execAdvice(t, "token")
	if t.info.Expired(st.in.Now) {
		f.Severity = failsIf(p.used() && !t.outdated && t.info.Expiry == report.Exact)
		f.Message = p.title() + " takes its token from " + t.from + ". That token " +
			report.Ending(t.info.ExpiresAt, t.info.Expiry, st.in.Now) + ", so requests fail with Unauthorized."
		if t.outdated {
			f.Message = strings.TrimSuffix(f.Message, ".") + " unless it has been replaced."
		}
		advice += " " + t.refresh
	}
	return p.scope.propose(f, advice, code)
}

func (p provider) certificateEmpty() bool {
	o, single := p.only("client_certificate")
	if !single {
		return false
	}
	value, found := o.stored()
	return found && value.Empty()
}

// emptyCertificate finds a provider whose only credential is a certificate that state shows to be empty.
func emptyCertificate(p provider) []report.Finding {
	if !p.certificateEmpty() {
		return nil
	}
	o, _ := p.only("client_certificate")
	value, _ := o.stored()
	f := p.finding(report.TerraformClientCertNotIssued, "client_certificate", " logs in with the client "+
		"certificate in "+
		o.String()+", but state shows that it is empty. Its requests go as system:anonymous.")
	advice, code := p.execAdvice(fixedToken{}, "client_certificate", "client_key")
	return p.scope.propose(f.WithSeverity(failsIf(p.used() && !value.outdated)), advice, code)
}
