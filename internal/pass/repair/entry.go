package repair

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// This file is what a renewal has to do only for a kubeconfig's user.

// keepOld follows the refusal of a result. A refresh token that came with it is written all the same, since the one in
// the file is spent. Where the user's command has itself written the result, the old credential is put back.
func (j *job) keepOld(ctx context.Context, e *snapshot.Entry, r *replacement, result renew.Result, refusal error) {
	if rotated := (renew.Result{RefreshToken: result.RefreshToken}); !rotated.RefreshToken.Empty() {
		_ = j.write(ctx, e, rotated) // the vault has it, so the next pass tries again
	}
	if !result.Written {
		return
	}
	_, otherUser := errors.AsType[*otherUserError](refusal)
	if (r.oldWorks || otherUser) && !result.Moved {
		err := kube.Update(context.WithoutCancel(ctx), e.File.Path, func(f *kube.File) ([]kube.Field, error) {
			if user := f.Users[e.User.Name]; user != nil && user.Credential.Equal(result.Credential) {
				return user.Set(e.User.Credential)
			}
			return nil, kube.ErrChanged
		})
		if err == nil {
			return
		}
	}
	j.outcome.For = r.got.Fingerprint()
}

// askForSkew presents a credential that is not yet the copy's, and keeps what that shows of the server's clock.
func (j *job) askForSkew(ctx context.Context, c *snapshot.Copy, presented credential.Credential) time.Duration {
	cluster := c.TriedAt[0]
	probe := memory.Probe{At: j.project.Now(), Fingerprint: presented.Fingerprint(), Cluster: cluster.Identity}
	if probe.Answer = j.present(ctx, cluster, presented); probe.Skew != 0 && len(c.ContextIDs) > 0 {
		j.announce(action.Answered{Context: c.ContextIDs[0], Probe: probe})
	}
	return probe.Skew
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
