package repair

import (
	"errors"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/report"
)

// nearExpiry is how long before its end to ask again for a token that the issuer keeps handing back.
const nearExpiry = 2 * time.Minute

// replacement is what a renewal gave, beside what it is to replace.
type replacement struct {
	old, got      credential.Credential
	oldInfo, info credential.Info
	// verdict is on the new one.
	verdict                credential.Verdict
	oldBroken, oldRejected bool
	// sameOwner says that it must name the same identity.
	sameOwner bool
}

func (r replacement) unchanged() bool { return r.got.Equal(r.old) }

// vet refuses a result that is no better than what there is.
func (r replacement) vet(now time.Time) error {
	switch condition := r.verdict.Condition; {
	case condition == credential.Missing:
		return errors.New("it gave an empty value")
	case condition == credential.Malformed:
		return errors.New("what it gave " + r.got.Flaw())
	case r.unchanged() && condition.Broken():
		return errors.New("it gave the same token, which no longer works")
	case r.unchanged():
		return nil
	case condition == credential.Expired:
		return errors.New("it gave one that has already expired")
	case condition == credential.Rejected:
		return errors.New("it gave one that the server has rejected before")
	case !r.oldBroken && r.older():
		return errors.New("it gave an older one than there is")
	case !r.oldBroken && condition == credential.Early && !r.oldInfo.NotBefore.After(now):
		return errors.New("it gave one that is not valid yet; check the clocks")
	case r.sameOwner && r.info.OtherOwner(r.oldInfo):
		return otherOwner(r.info, r.oldInfo)
	default:
		return nil
	}
}

func (r replacement) older() bool {
	if order, dated := r.info.Compare(r.oldInfo); dated {
		return order < 0
	}
	return r.info.IssuedAt.IsZero() && r.info.Born.Before(r.oldInfo.Born)
}

func otherOwner(got, old credential.Info) error {
	return fmt.Errorf("it gave a token for another identity (%s at %s, not %s at %s); "+
		"check which account Terraform is logged in as", got.Subject, got.Issuer, old.Subject, old.Issuer)
}

// ending words the new one's end, as a sentence to append.
func (r replacement) ending(now time.Time) string {
	if r.verdict.ExpiresAt.IsZero() {
		return ""
	}
	return " It expires " + report.Relative(r.verdict.ExpiresAt, now) + "."
}

// scheduleNext keeps a renewal from being due again at once.
func (j *job) scheduleNext(r replacement, now time.Time) {
	due := !r.verdict.RenewAt.IsZero() && !r.verdict.RenewAt.After(now.Add(time.Second))
	j.outcome.For = r.got.Fingerprint()
	switch {
	case r.oldRejected:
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
