package memory

import (
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// RepeatWindow is how long after a repair the need for the same one counts as a repeat. It is above any backoff.
const RepeatWindow = 10 * time.Minute

// Ending is how an attempt ended, and so why the next one waits.
type Ending string

// The endings.
const (
	Failed      Ending = "failed"
	NeedsLogin  Ending = "needs-login"  // only the user's logging in again can mend it
	CannotSave  Ending = "cannot-save"  // nothing was tried, because the result could not have been saved
	OtherUser   Ending = "other-user"   // what it gave is another user's
	OtherSource Ending = "other-source" // the source gave more that is new than a token
	Refused     Ending = "refused"      // the cluster rejects what it gave
	Untried     Ending = "untried"      // what it gave could not be tried, because the cluster did not answer
	Overtaken   Ending = "overtaken"    // another program wrote first
	Unconfirmed Ending = "unconfirmed"  // it replaced a rejected credential, and no server has accepted the new one yet
	Deferred    Ending = "deferred"     // it gave a credential that is due already, so the next try is near its end
	Done        Ending = "done"         // it worked; if the very same is due again, something undoes it
)

// Attempt is a repair that should not be tried again yet.
type Attempt struct {
	Ending Ending `json:"ending"`
	// At is when it ended, and Next when the next may begin.
	At   time.Time `json:"at"`
	Next time.Time `json:"next"`
	// Count is how many in a row did not help.
	Count int `json:"count"`
	// For is the value to be replaced, and Inputs all else that the outcome depended on. When either changes,
	// the attempt is void.
	For    secret.Fingerprint `json:"for,omitempty"`
	Inputs secret.Fingerprint `json:"inputs,omitempty"`
	// Cause says why it failed, and By with which renewer.
	Cause string         `json:"cause,omitempty"`
	By    report.Renewer `json:"by,omitempty"`
	// Login and LoginCommand are the advice for NeedsLogin.
	Login        string `json:"login,omitempty"`
	LoginCommand string `json:"loginCommand,omitempty"`
	// LoginFiles stands for that login's files, as they were last seen.
	LoginFiles secret.Fingerprint `json:"loginFiles,omitempty"`
}

// Failure reports whether the attempt has a Cause.
func (a Attempt) Failure() bool {
	return slices.Contains([]Ending{Failed, NeedsLogin, CannotSave, OtherUser, OtherSource, Refused, Untried}, a.Ending)
}

// upgraded gives an attempt in the first format of the file, which had no Ending, the one that its fields imply.
func (a Attempt) upgraded() Attempt {
	switch {
	case a.Ending != "":
	case a.Login != "":
		words, command, _ := strings.Cut(a.Login, "Run: ")
		a.Ending, a.Login, a.LoginCommand = NeedsLogin, strings.TrimSpace(words), command
	case a.Cause != "":
		a.Ending = Failed
	case a.Count == 0:
		a.Ending = Deferred
	default:
		a.Ending = Unconfirmed
	}
	return a
}

// Backoff returns the wait after the nth failure in a row: from 1 s, doubling to 5 min, give or take a fifth. That
// jitter comes from the failure's fraction of a second, so that a simulation with its own clock repeats exactly.
func Backoff(n int, now time.Time) time.Duration {
	const longest = 5 * time.Minute
	usual := min(time.Second<<min(max(n-1, 0), 16), longest)
	jitter := 0.8 + 0.4*float64(now.Nanosecond())/float64(time.Second)
	return min(max(time.Duration(jitter*float64(usual)), time.Second), longest)
}
