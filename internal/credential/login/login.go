// Package login knows the words in which tools say that their login has run out, and what mends each.
package login

import (
	"regexp"
	"strings"
	"sync"

	"github.com/unwilt/unwilt/internal/report"
)

// Advice says how to log in again: in words, by a command, or both.
type Advice struct{ Words, Command string }

// String words the advice as a finding does.
func (a Advice) String() string { return report.Finding{}.Advise(a.Words, a.Command).Fix }

// Google is the login that Terraform and Google's libraries use.
var Google = Advice{Command: "gcloud auth application-default login"}

// Error is a failure that only the user's logging in again can mend.
type Error struct {
	Err    error
	Advice Advice
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// logins has the most specific first.
var logins = []struct {
	pattern string
	advice  Advice
}{
	{`gcloud auth application-default login|could not find default credentials|invalid_rapt|reauth related`, Google},
	{`gcloud auth login|reauthentication (failed|required|is needed)`, Advice{Command: "gcloud auth login"}},
	{
		`aws sso login|sso (session|token)|token has expired and refresh failed|refresh cached sso`,
		Advice{Command: "aws sso login"},
	},
	{
		`expiredtoken|security token included in the request is (expired|invalid)|no valid credential sources|` +
			`unable to locate credentials`,
		Advice{"Get new AWS credentials. With IAM Identity Center,", "aws sso login"},
	},
	{`az login|aadsts(70043|700082|50173|50078|50076)`, Advice{Command: "az login"}},
	{`doctl auth init|unable to authenticate you`, Advice{"Make a new API token, then", "doctl auth init"}},
	{`terraform login`, Advice{Command: "terraform login"}},
	{`oauth2: (cannot fetch token[^"]*)?.{0,40}"?invalid_grant|token has been expired or revoked`, Google},
	{
		`invalid_grant|refresh token (has |is )?(expired|invalid)|(log|sign) ?in again|` +
			`(login|session) (has )?(expired|required|run out)|not logged in|please (log|sign) ?in`,
		Advice{"Log in again with the tool that this renewal uses, then", "unwilt fix"},
	},
}

var compiled = sync.OnceValue(func() []*regexp.Regexp {
	patterns := make([]*regexp.Regexp, len(logins))
	for i, login := range logins {
		patterns[i] = regexp.MustCompile(`(?is)` + login.pattern)
	}
	return patterns
})

// Recognise returns the advice for a text that says that a login has run out.
func Recognise(text string) (Advice, bool) {
	for i, pattern := range compiled() {
		if pattern.MatchString(text) {
			return logins[i].advice, true
		}
	}
	return Advice{}, false
}

// Pattern is a regular expression for every text, in lower case, that Recognise knows.
func Pattern() string {
	patterns := make([]string, len(logins))
	for i, login := range logins {
		patterns[i] = login.pattern
	}
	return strings.Join(patterns, "|")
}
