package report

import (
	"strings"

	"github.com/unwilt/unwilt/internal/system/words"
)

const longestBrief = 120

// AboutLogin reports whether logging in is what mends a finding.
func (f Finding) AboutLogin() bool {
	return f.Code == CredentialLoginNeeded || f.Code == CredentialLoginExpiring
}

// Brief returns a finding's cause and its command, in one line.
func (f Finding) Brief() string {
	cause, _, _ := strings.Cut(f.Message, ". ")
	cause = strings.TrimSuffix(cause, ".")
	switch {
	case f.Code == CredentialLoginNeeded && f.Subject != "":
		cause = "A login is needed for " + f.Subject // the message may start with the symptom
	case f.Code == CredentialRenewalFailed && f.Subject != "":
		cause = "No new credential can be had for " + f.Subject
	case strings.Contains(cause, "This "):
		cause = f.File() + ": " + cause
	}
	cause = words.Clip(cause, longestBrief) + "."
	if f.Run == "" {
		return cause + " See: unwilt status"
	}
	return cause + " " + runLabel + f.Run
}

// Headline returns the finding to name where there is room for one: the worst, and of those a login before its effects.
func (r Report) Headline() (Finding, bool) {
	if len(r.Findings) == 0 || r.Findings[0].Severity == Info {
		return Finding{}, false
	}
	for _, f := range r.Findings {
		if f.Severity == r.Findings[0].Severity && f.AboutLogin() {
			return f, true
		}
	}
	return r.Findings[0], true
}
