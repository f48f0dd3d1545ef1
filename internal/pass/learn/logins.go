package learn

import (
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/memory"
)

// shortestRetry bounds the work where two failing programs keep changing one login's files.
const shortestRetry = 2 * time.Second

// logins has what failed for want of a login tried again, once that login's files change. They are first noted after
// the failure, because the program that failed may itself have written them.
func (u *update) logins() {
	for key, stamp := range u.s.Logins.Attempts {
		attempt := u.m.Attempts[key]
		if attempt.Ending != memory.NeedsLogin || attempt.LoginFiles == stamp {
			continue
		}
		if attempt.LoginFiles != "" {
			attempt.Next = credential.Sooner(attempt.Next, attempt.At.Add(shortestRetry))
		}
		attempt.LoginFiles = stamp
		u.m.Attempts[key] = attempt
	}
	for _, ended := range u.s.Logins.Roots {
		if ended.Feed == nil {
			continue
		}
		record := u.m.Feeds[ended.Feed.Key]
		switch plan := &record.Plan; {
		case plan.Failure == "" || plan.LoginFiles == ended.Stamp:
			continue
		case plan.LoginFiles == "":
			plan.LoginFiles = ended.Stamp
		default:
			*plan = memory.Plan{}
		}
		u.m.Feeds[ended.Feed.Key] = record
	}
}
