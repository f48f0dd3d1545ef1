// Package credential says what a token or a client certificate is, whose it is and when it ends, and Judge says
// whether it is good. It reads what the credential says about itself and verifies nothing: that is the server's job.
package credential

import (
	"strings"
	"time"
	"unicode"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Credential is what a client presents: a bearer token, a PEM certificate with its key, or both.
type Credential struct {
	Token, Certificate, Key secret.Value
}

// Empty reports whether requests made with c would be anonymous.
func (c Credential) Empty() bool { return c.Token.Empty() && c.Certificate.Empty() }

// Equal reports whether both present the same thing.
func (c Credential) Equal(other Credential) bool {
	return c.Token.Equal(other.Token) && c.Certificate.Equal(other.Certificate)
}

// Fingerprint identifies c. For a lone token it is the token's own fingerprint.
func (c Credential) Fingerprint() secret.Fingerprint {
	if c.Certificate.Empty() {
		return c.Token.Fingerprint() // which is worked out only once
	}
	return secret.New(c.Token.Reveal() + c.Certificate.Reveal()).Fingerprint()
}

// With returns c with the parts that newer has replaced.
func (c Credential) With(newer Credential) Credential {
	if !newer.Token.Empty() {
		c.Token = newer.Token
	}
	if !newer.Certificate.Empty() {
		c.Certificate, c.Key = newer.Certificate, newer.Key
	}
	return c
}

// Flaw names a mistake in how the token was pasted, or returns "".
func (c Credential) Flaw() string {
	token := c.Token.Reveal()
	switch {
	case strings.Contains(token, "clusters") && strings.Contains(token, "apiVersion"):
		return "is a whole kubeconfig, not a token"
	case strings.ContainsAny(token, "\r\n"):
		return "has a newline in or around it"
	case strings.Trim(token, `"'`) != token:
		return "has quotes around it"
	case strings.HasPrefix(token, "Bearer "):
		return `starts with "Bearer ", which the client adds itself`
	case strings.ContainsFunc(token, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }):
		return "has a space or a control character in it"
	default:
		return ""
	}
}

// Info is what is known about a credential's life and owner.
type Info struct {
	Kind   report.Kind
	Expiry report.Expiry
	// IssuedAt is the credential's own word; zero if it gives none.
	IssuedAt, NotBefore time.Time
	// Born is IssuedAt, or else when the credential first appeared.
	Born      time.Time
	ExpiresAt time.Time
	// Issuer and Subject are a JWT's iss and sub, or a certificate's common names.
	Issuer, Subject string
	// Every is the longest that the user wants it kept; 0 for no such limit.
	Every time.Duration
	// selfDated says that ExpiresAt is the credential's own word, and so is by its issuer's clock.
	selfDated bool
	anyText   bool
}

// Hints is what is known about a credential from outside it.
type Hints struct {
	// Appeared is the earlier of its first sight and the time of the file that holds it.
	Appeared time.Time
	// ExpiresAt is what its issuer said, if anything.
	ExpiresAt time.Time
	// Lifetime is how long its issuer said that it lasts, where no end was given.
	Lifetime time.Duration
	// Every is the user's renew[].every.
	Every time.Duration
	// Longest is how long after its birth its issuer may end it, whatever else is known; 0 for no such limit.
	Longest time.Duration
	// AnyText says that it is whatever a rule names, and need not have the form of a bearer token.
	AnyText bool
}

const googleLifetime = time.Hour

// Inspect describes the part of c that the server would go by at now: a valid certificate beats a token.
func (c Credential) Inspect(hints Hints, now time.Time) Info {
	info := inspectToken(c.Token.Reveal())
	if !c.Certificate.Empty() {
		if cert := inspectCertificate(c.Certificate.Reveal()); c.Token.Empty() || now.Before(cert.ExpiresAt) {
			info = cert
		}
	}
	info.Born = info.IssuedAt
	if info.Born.IsZero() {
		info.Born = hints.Appeared
	}
	info.Every, info.anyText, info.selfDated = hints.Every, hints.AnyText, info.Expiry == report.Exact
	switch {
	case info.Expiry == report.Exact || c.Empty():
	case !hints.ExpiresAt.IsZero():
		info.Expiry, info.ExpiresAt = report.Exact, hints.ExpiresAt
	case hints.Lifetime > 0:
		info.Expiry, info.ExpiresAt = report.Estimated, info.Born.Add(hints.Lifetime)
	case info.Kind == report.Google:
		info.Expiry, info.ExpiresAt = report.Estimated, info.Born.Add(googleLifetime)
	}
	if end := info.Born.Add(hints.Longest); hints.Longest > 0 && Sooner(end, info.ExpiresAt).Equal(end) {
		info.Expiry, info.ExpiresAt = report.Estimated, end
	}
	return info
}

// Ends reports whether an expiry time is known or estimated.
func (i Info) Ends() bool { return !i.ExpiresAt.IsZero() }

// Expired reports whether the credential is past its end at now.
func (i Info) Expired(now time.Time) bool { return i.Ends() && !now.Before(i.ExpiresAt) }

// Lifetime returns the time from birth to expiry, or 0 if that is not known.
func (i Info) Lifetime() time.Duration {
	if !i.Ends() {
		return 0
	}
	return max(0, i.ExpiresAt.Sub(i.Born))
}

// RenewAt returns the time at two thirds of the lifetime, or sooner if Every says so; zero if there is neither.
func (i Info) RenewAt() time.Time {
	var at time.Time
	if i.Ends() {
		at = i.ExpiresAt.Add(-i.Lifetime() / 3)
	}
	if i.Every > 0 {
		at = Sooner(at, i.Born.Add(i.Every))
	}
	return at
}

// UsableUntil returns the last moment at which to hand the credential to a client, so that a request made
// with it still arrives in time. It is zero if there is no end.
func (i Info) UsableUntil() time.Time {
	if !i.Ends() {
		return time.Time{}
	}
	return i.ExpiresAt.Add(-min(max(i.Lifetime()/6, 3*time.Second), 10*time.Second, i.Lifetime()/3))
}

// Compare orders two credentials by their own dates: negative if i is older. ok is false when they have no
// date in common.
func (i Info) Compare(other Info) (order int, ok bool) {
	issued := !i.IssuedAt.IsZero() && !other.IssuedAt.IsZero()
	if issued && !i.IssuedAt.Equal(other.IssuedAt) {
		return i.IssuedAt.Compare(other.IssuedAt), true
	}
	if i.Expiry == report.Exact && other.Expiry == report.Exact {
		return i.ExpiresAt.Compare(other.ExpiresAt), true
	}
	return 0, issued
}
