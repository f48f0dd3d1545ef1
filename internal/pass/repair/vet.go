package repair

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// nearExpiry is how long before its end to ask again for a token that the issuer keeps handing back.
const nearExpiry = 2 * time.Minute

// noValues are what jq, JavaScript, Python and Go print for a value that is not there.
var noValues = []string{"null", "undefined", "None", "<nil>", "<no value>"}

// replacement is a new credential, beside what it is to replace.
type replacement struct {
	token         *snapshot.Token
	old, got      credential.Credential
	oldInfo, info credential.Info
	// oldVerdict is on the old one, and verdict on the new. oldWorks says that a client may still be given the old.
	oldVerdict, verdict credential.Verdict
	oldWorks            bool
	// own shows who the person is, unless it is empty, and anyUser says that they accept another user.
	own     credential.Credential
	ownInfo credential.Info
	anyUser bool

	// What the trial has shown: that no cluster answered, and the change of user that was accepted.
	untried   bool
	otherUser *otherUserError
}

// replacing returns the replacement of a copy's credential. expiresAt is the issuer's word on the new one, if any.
func (j *job) replacing(c *snapshot.Copy, given credential.Credential, expiresAt time.Time) *replacement {
	now, hints := j.project.Now(), c.Hints
	hints.ExpiresAt = expiresAt
	r := &replacement{token: c.Token, old: c.Credential, oldInfo: c.Info, got: c.Credential.With(given)}
	r.info = j.s.Memory.Date(r.got, hints, now)
	r.oldVerdict, r.verdict = j.s.Verdict(c), credential.Judge(r.got, r.info, j.evidence(c, r.got), now)
	r.oldWorks = r.oldVerdict.Usable(now)
	if own := j.ownCopy(c); own != nil {
		r.own, r.ownInfo = own.Credential, own.Info
	}
	return r
}

// ownCopy returns the copy that shows who the person is, or nil. A kubeconfig's user does. Any other copy may have come
// from a shared state, and then has the token of whoever applied last.
func (j *job) ownCopy(c *snapshot.Copy) *snapshot.Copy {
	if c.Place == nil {
		return c
	}
	for _, e := range j.s.Entries {
		if e.InUse && e.Token == c.Token {
			return &e.Copy
		}
	}
	if c.Token.Root.Shared() && !j.s.Memory.Sightings[c.Fingerprint()].Ours {
		return nil
	}
	return c
}

func (j *job) evidence(c *snapshot.Copy, presented credential.Credential) credential.Evidence {
	return j.s.Memory.Evidence(presented, j.project.Now(), c.ContextIDs...)
}

func (r *replacement) unchanged() bool { return r.got.Equal(r.old) }

// vet refuses a result that is no better than what there is.
func (r *replacement) vet(now time.Time) error {
	oldBroken := r.oldVerdict.Condition.Broken()
	switch condition := r.verdict.Condition; {
	case slices.Contains(noValues, r.got.Token.Reveal()):
		return fmt.Errorf("it gave the word %s, which is no token", r.got.Token.Reveal())
	case r.got.Flaw() != "" && (condition == credential.Malformed || r.old.Flaw() == ""):
		return errors.New("what it gave " + r.got.Flaw())
	case r.unchanged() && condition.Broken():
		return errors.New("it gave the same token, which no longer works")
	case r.unchanged():
		return nil
	case condition == credential.Expired:
		return errors.New("it gave one that has already expired")
	case condition == credential.Rejected:
		return errors.New("it gave one that the server has rejected before")
	case !oldBroken && r.older():
		return errors.New("it gave an older one than there is")
	case !oldBroken && condition == credential.Early && !r.oldInfo.NotBefore.After(now):
		return errors.New("it gave one that is not valid yet; check the clocks")
	default:
		return nil
	}
}

func (r *replacement) older() bool {
	if order, dated := r.info.Compare(r.oldInfo); dated {
		return order < 0
	}
	return r.info.IssuedAt.IsZero() && r.info.Born.Before(r.oldInfo.Born)
}

// sameUser reports whether two names that differ are one user's, because the source makes an account for each token.
func (r *replacement) sameUser(a, b string) bool {
	return r.token.Source != nil && r.token.Source.MakesAccounts() && credential.SameNamespace(a, b)
}

// changeUser refuses another user, unless the person accepts one.
func (r *replacement) changeUser(was, now string) error {
	if r.otherUser = (&otherUserError{was, now}); !r.anyUser {
		return r.otherUser
	}
	return nil
}

// variableWith returns the name of a variable whose value is the new token, or "". A provider hands such a one back
// unchecked.
func (j *job) variableWith(r *replacement) string {
	environ := j.project.Environ
	if r.token.Root != nil {
		environ = r.token.As.Environ(environ)
	}
	for _, pair := range environ {
		if name, value, _ := strings.Cut(pair, "="); value != "" && value == r.got.Token.Reveal() {
			return name
		}
	}
	return ""
}

// remarks are the sentences to append to the news of a replacement.
func (r *replacement) remarks(now time.Time) (text string) {
	if r.otherUser != nil {
		text += fmt.Sprintf(" As you asked, it is now for %s, and no longer for %s.", r.otherUser.now, r.otherUser.was)
	}
	if r.untried {
		text += " The cluster gave no answer, so it has not been tried."
	}
	if !r.verdict.ExpiresAt.IsZero() {
		text += " It expires " + report.Relative(r.verdict.ExpiresAt, now) + "."
	}
	return text
}

// scheduleNext keeps a renewal from being due again at once.
func (j *job) scheduleNext(r *replacement, now time.Time) {
	due := !r.verdict.RenewAt.IsZero() && !r.verdict.RenewAt.After(now.Add(time.Second))
	j.outcome.For = r.got.Fingerprint()
	switch {
	case r.oldVerdict.Condition == credential.Rejected:
		// Until a probe accepts the new one, this may be one of many that the server rejects.
		j.outcome.Ending = memory.Unconfirmed
	case due:
		var wait time.Duration
		if !r.verdict.ExpiresAt.IsZero() {
			left := r.verdict.ExpiresAt.Sub(now)
			wait = left - min(left/2, nearExpiry)
		}
		if every := r.info.Every; every > 0 && (wait == 0 || every < wait) {
			wait = every
		}
		j.outcome.Ending, j.outcome.Next = memory.Deferred, now.Add(max(wait, time.Second))
	}
}
