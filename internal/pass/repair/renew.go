package repair

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// nearExpiry is how long before its end to ask again for a token that the issuer keeps handing back.
const nearExpiry = 2 * time.Minute

func (j *job) renew(ctx context.Context) error {
	e := j.Entry
	result, err := j.renewer().Renew(ctx, e)
	if err != nil {
		return err
	}
	if result.Plugin {
		j.note(report.Event{Type: report.CredentialRenewed, Message: fmt.Sprintf("The command gave user %s an exec plugin, which renews it from now on.", e.User.Name)})
		j.succeed()
		return nil
	}
	now := time.Now().Add(j.Skew)
	got := e.User.Credential.With(result.Credential)
	seen := j.s.Memory.Sight(got.Fingerprint(), j.started)
	info := got.Inspect(seen.Hints(time.Time{}, result.ExpiresAt), now)
	if err := j.vet(ctx, result, info, seen, now); err != nil {
		if result.Written {
			j.carryOver(got.Fingerprint())
		}
		return err
	}

	if result.Written {
		j.claim(got, time.Time{})
	} else if err := j.write(ctx, e, result, nil); err != nil {
		return err
	}
	event := report.Event{Type: report.CredentialRenewed, Before: string(j.For), After: string(got.Fingerprint())}
	event.Message = fmt.Sprintf("Renewed user %s in %s with %s.", e.User.Name, e.File.Name, e.Renewer)
	if info.Ends() {
		event.Message += " It expires " + report.Relative(info.ExpiresAt, now) + "."
	}
	if got.Equal(e.User.Credential) {
		event.Type = report.RenewalDeferred
		event.Message = fmt.Sprintf("Renewing user %s with %s gave the same token, which still works.", e.User.Name, e.Renewer)
	}
	j.note(event)
	j.pace(got, info, now)
	j.share(ctx, result)
	return nil
}

// vet refuses a result that is no better than what the file has.
func (j *job) vet(ctx context.Context, result renew.Result, info credential.Info, seen memory.Sighting, now time.Time) error {
	e := j.Entry
	same := e.User.Credential.With(result.Credential).Equal(e.User.Credential)
	order, dated := info.Compare(e.Info)
	switch {
	case result.Credential.Empty():
		return errors.New("it gave an empty value")
	case result.Credential.Flaw() != "":
		return errors.New("what it gave " + result.Credential.Flaw())
	case same && (info.Expired(now) || !seen.RejectedAt.IsZero()):
		return errors.New("it gave the same token, which no longer works")
	case same:
		return nil
	case info.Expired(now):
		return errors.New("it gave one that has already expired")
	case !seen.RejectedAt.IsZero():
		return errors.New("it gave one that the server has rejected before")
	case !j.Broken && (dated && order < 0 || !dated && info.IssuedAt.IsZero() && info.Born.Before(e.Info.Born)):
		return errors.New("it gave an older one than the file has")
	case !j.Broken && info.NotBefore.After(now.Add(time.Minute)) && !e.Info.NotBefore.After(now):
		return errors.New("it gave one that is not valid yet; check the clocks")
	case e.Renewer == report.ByTerraform && info.OtherOwner(e.Info):
		return fmt.Errorf("it gave a token for another identity (%s at %s, not %s at %s); check which account Terraform is logged in as",
			info.Subject, info.Issuer, e.Info.Subject, e.Info.Issuer)
	case e.Renewer == report.ByCommand && info.Kind == report.Opaque && !j.Broken && !result.Written && e.Cluster() != nil &&
		kube.Probe(ctx, e.Cluster(), result.Credential, nil).Verdict == kube.Rejected:
		return errors.New("the server rejects what it printed") // any one word could pass for a token
	default:
		return nil
	}
}

// pace keeps a renewal from being due again at once.
func (j *job) pace(got credential.Credential, info credential.Info, now time.Time) {
	at := time.Now()
	j.Book.Update(func(m *memory.Memory) {
		attempt := memory.Attempt{At: at, For: got.Fingerprint(), Inputs: j.Inputs}
		switch {
		case j.Rejected:
			// Until a probe accepts the new one, this may be one of many that the server rejects.
			attempt.Count = j.count(m)
			attempt.Next = at.Add(memory.Backoff(attempt.Count))
		case info.Ends() && !info.RenewAt().After(now.Add(time.Second)):
			left := info.ExpiresAt.Sub(now)
			attempt.Next = at.Add(max(left-min(left/2, nearExpiry), time.Second))
		default:
			delete(m.Attempts, j.Key())
			return
		}
		m.Attempts[j.Key()] = attempt
	})
}

// share gives the result to the other entries that had the refresh token just spent. One that cannot be
// written now gets the saved token later.
func (j *job) share(ctx context.Context, result renew.Result) {
	e := j.Entry
	if result.RefreshToken.Empty() || e.RefreshToken.Empty() {
		return
	}
	for _, other := range j.s.Entries {
		if other == e || other.Held() || !other.RefreshToken.Equal(e.RefreshToken) || renew.LockKey(other) != renew.LockKey(e) {
			continue
		}
		if j.write(ctx, other, result, nil) == nil {
			j.note(report.Event{
				Type: report.CredentialCopied, Subject: other.ID, Before: string(other.Fingerprint()), After: result.Credential.Token.String(),
				Message: fmt.Sprintf("Gave user %s in %s the same renewal, because it had the same refresh token.", other.User.Name, other.File.Name),
			})
		}
	}
}

// Login runs a device login for an entry of s, and writes what it gives. show is called once, with the code.
func (r Repairer) Login(ctx context.Context, s *snapshot.Snapshot, e *snapshot.Entry, show func(report.Login)) ([]report.Event, error) {
	j := &job{Repairer: r, s: s, started: time.Now(), Action: diagnose.Action{Kind: diagnose.Renew, Subject: e.ID, Cause: "You logged in."}}
	result, err := j.renewer().Login(ctx, e, func(login report.Login) {
		r.Book.Update(func(m *memory.Memory) { m.Logins[e.ID] = login })
		show(login)
	})
	r.Book.Update(func(m *memory.Memory) { delete(m.Logins, e.ID) })
	if err != nil {
		return nil, err
	}
	unlock, err := r.Project.State.LockCredential(ctx, renew.LockKey(e))
	if err != nil {
		return nil, err
	}
	defer unlock()
	// Minutes may have passed.
	if j.s, err = r.Observer.Observe(r.Book.Read()); err != nil {
		return nil, err
	}
	if j.Entry = j.s.Entry(e.ID); j.Entry == nil || renew.LockKey(j.Entry) != renew.LockKey(e) {
		return nil, fmt.Errorf("user %s changed in %s during the login; log in again", e.User.Name, e.File.Name)
	}
	if result, err = j.renewer().Keep(j.Entry, result); err != nil {
		return nil, err
	}
	if err := j.write(ctx, j.Entry, result, nil); err != nil {
		return nil, err
	}
	j.note(report.Event{
		Type: report.CredentialRenewed, Before: string(j.Entry.Fingerprint()), After: result.Credential.Token.String(),
		Message: fmt.Sprintf("Logged user %s in, and wrote the new token to %s.", e.User.Name, e.File.Name),
	})
	j.succeed()
	j.share(ctx, result)
	return j.events, nil
}
