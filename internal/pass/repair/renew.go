package repair

import (
	"context"
	"errors"
	"fmt"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

func (j *job) renew(ctx context.Context, a *action.Renew) error {
	e := a.Entry
	renewal := j.renewal(e)
	renewal.ByPerson = a.ByPerson
	result, err := renewal.Renew(ctx)
	if err != nil {
		return err
	}
	if result.Plugin {
		j.note(report.Event{
			Type:    report.CredentialRenewed,
			Message: fmt.Sprintf("The command gave user %s an exec plugin, which renews it from now on.", e.User.Name),
		})
		return nil
	}
	r, err := j.examine(ctx, a, result)
	if result.Written {
		j.outcome.For = r.got.Fingerprint()
		j.claim(r.got, result)
	}
	if err != nil {
		return err
	}
	if !result.Written {
		if err := j.store(ctx, e, result); err != nil {
			return err
		}
	}
	now := j.project.Now()
	event := report.Event{Type: report.CredentialRenewed, Before: string(a.For), After: string(r.got.Fingerprint())}
	event.Message = fmt.Sprintf("Renewed user %s %s with %s.%s", e.User.Name, placeOf(e), e.Renewal.By, r.ending(now))
	if r.unchanged() {
		event.Type = report.RenewalDeferred
		event.Message = fmt.Sprintf("Renewing user %s with %s gave the same token, which still works.",
			e.User.Name, e.Renewal.By)
	}
	j.note(event)
	j.outcome.Gave = r.got
	j.learned(action.Wrote{Entry: e.ID, Replaced: a.For, Fingerprint: r.got.Fingerprint(), WasBroken: r.oldBroken})
	j.scheduleNext(r, now)
	j.share(ctx, e, result)
	return nil
}

// examine judges a renewal's result, and says why if it must not be used.
func (j *job) examine(ctx context.Context, a *action.Renew, result renew.Result) (replacement, error) {
	e, now := a.Entry, j.project.Now()
	r := replacement{
		old: e.Credential, oldInfo: e.Info, got: e.Credential.With(result.Credential), sameOwner: e.Renewal.SameOwner,
		oldBroken: a.Condition.Broken(), oldRejected: a.Condition == credential.Rejected,
	}
	if result.Credential.Empty() {
		return r, errors.New("it gave an empty value")
	}
	hints := credential.Hints{ExpiresAt: result.ExpiresAt, Every: e.Info.Every}
	if e.Link != nil && e.Link.Source != nil {
		hints.Lifetime = e.Link.Source.Lifetime
	}
	r.info = j.s.Memory.Date(r.got, hints, now)
	evidence := j.s.Memory.Evidence(r.got, now, e.ContextIDs()...)
	r.verdict = credential.Judge(r.got, r.info, evidence, now)
	if r.verdict.Condition == credential.Expired && e.Cluster() != nil {
		// A new one that looks expired is the usual sign that this machine's clock is ahead.
		evidence.Skew = j.ask(ctx, e.Contexts[0], r.got).Skew
		r.verdict = credential.Judge(r.got, r.info, evidence, now)
	}
	if err := r.vet(now); err != nil {
		return r, err
	}
	doubtful := e.Renewal.Unverified && r.info.Kind == report.Opaque && !r.oldBroken && !r.unchanged() && !result.Written
	if doubtful && e.Cluster() != nil && kube.Probe(ctx, e.Cluster(), result.Credential, nil).Verdict == kube.Rejected {
		return r, errors.New("the server rejects what it printed")
	}
	return r, nil
}

// ask presents a credential that is not yet the context's, and keeps what that shows of the server's clock.
func (j *job) ask(ctx context.Context, c *snapshot.Context, presented credential.Credential) kube.Answer {
	if c.Cluster == nil {
		return kube.Answer{}
	}
	probe := memory.Probe{At: j.project.Now(), Fingerprint: presented.Fingerprint(), Cluster: c.Cluster.Identity}
	probe.Answer = j.filtered(c, kube.Probe(ctx, c.Cluster, presented, nil))
	if probe.Skew != 0 {
		j.announce(action.Answered{Context: c.ID, Probe: probe})
	}
	return probe.Answer
}

// share gives the result to the other entries that had the refresh token just spent. One that cannot be
// written now gets the saved token later.
func (j *job) share(ctx context.Context, e *snapshot.Entry, result renew.Result) {
	if result.RefreshToken.Empty() || e.RefreshToken.Empty() {
		return
	}
	for _, other := range j.s.Entries {
		same := other.RefreshToken.Equal(e.RefreshToken) && other.LockKey() == e.LockKey()
		if other == e || !same || other.InFlux() || other.KeepsLease() || j.write(ctx, other, result) != nil {
			continue
		}
		j.note(report.Event{
			Type: report.CredentialCopied, Subject: other.ID,
			Before: string(other.Fingerprint()), After: result.Credential.Token.String(),
			Message: fmt.Sprintf("Gave user %s in %s the same renewal, because it had the same refresh token.",
				other.User.Name, other.File.Name),
		})
	}
}

// keepLogin saves what a device login gave, and writes it to the entry.
func (j *job) keepLogin(ctx context.Context, a *action.KeepLogin) error {
	e := a.Entry
	result, err := j.renewal(e).Keep(renew.Result{
		Credential:   credential.Credential{Token: a.Given.Token},
		RefreshToken: a.Given.RefreshToken, ExpiresAt: a.Given.ExpiresAt,
	})
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // it took a person to get it
	place := e.File.Name
	if kube.CheckWritable(e.File.Path) != nil {
		place, err = "unwilt's own folder, for the live kubeconfig", j.lease(e, result)
	} else {
		err = j.write(ctx, e, result)
	}
	if err != nil {
		return err
	}
	j.note(report.Event{
		Type: report.CredentialRenewed, Before: string(e.Fingerprint()), After: result.Credential.Token.String(),
		Message: fmt.Sprintf("Logged user %s in, and wrote the new token to %s.", e.User.Name, place),
	})
	j.share(ctx, e, result)
	j.learned(action.LoggedIn{Entry: e.ID})
	return nil
}
