package repair

import (
	"context"
	"errors"
	"fmt"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// renew is the one way from a source to a copy: get a new token, vet it, try it, and only then put it in place.
func (j *job) renew(ctx context.Context, a *action.Renew) error {
	c, e := a.Copy, a.Entry
	result, err := j.obtain(ctx, a)
	if err != nil {
		return err
	}
	if result.Plugin {
		j.note(report.Event{
			Type: a.Event, Message: fmt.Sprintf("The command gave %s an exec plugin, which renews it from now on.", c.Name),
		})
		return nil
	}
	if a.SpendsLogin { // what it has cost is not thrown away for a shutdown
		ctx = context.WithoutCancel(ctx)
	}
	r := j.replacing(c, result.Credential, result.ExpiresAt)
	r.anyUser = a.AnyUser
	if result.Written {
		j.claim(r.got, result)
	}
	if err := j.examine(ctx, c, r, result); err != nil {
		if e != nil {
			j.keepOld(ctx, e, r, result, err)
		}
		return err
	}
	if err := j.put(ctx, a, r, result); err != nil {
		return err
	}
	now := j.project.Now()
	event := report.Event{Type: a.Event, Before: string(a.For), After: string(r.got.Fingerprint())}
	event.Message = fmt.Sprintf("Renewed %s with %s.%s", placeOf(a), result.By, r.remarks(now))
	if r.unchanged() {
		event.Type = report.RenewalDeferred
		event.Message = fmt.Sprintf("Renewing %s with %s gave the same token, which still works.", c.Name, result.By)
	}
	j.note(event)
	j.outcome.Gave = r.got
	j.scheduleNext(r, now)
	if e != nil {
		j.share(ctx, e, result)
	}
	return nil
}

// obtain runs the token's renewer. A rule may name the command that mends its login.
func (j *job) obtain(ctx context.Context, a *action.Renew) (renew.Result, error) {
	c := a.Copy
	renewal := j.renewal(nil)
	renewal.Token, renewal.For, renewal.ByPerson, renewal.WillBeTried = c.Token, c.ID, a.ByPerson, len(c.TriedAt) > 0
	result, err := renewal.Renew(ctx)
	if ended, ok := errors.AsType[*login.Error](err); ok && c.Rule != nil && c.Rule.Login != "" {
		err = &login.Error{Err: ended.Err, Advice: login.Advice{Command: c.Rule.Login}}
	}
	j.outcome.By = result.By
	return result, err
}

// examine says why a renewal's result must not be used.
func (j *job) examine(ctx context.Context, c *snapshot.Copy, r *replacement, result renew.Result) error {
	if result.Credential.Empty() {
		return errors.New("it gave an empty value")
	}
	if result.Moved { // the user's own command has put another cluster there
		return r.vet(j.project.Now())
	}
	if r.verdict.Condition == credential.Expired && len(c.TriedAt) > 0 {
		// A new one that looks expired is the usual sign that this machine's clock is ahead.
		evidence := j.evidence(c, r.got)
		evidence.Skew = j.askForSkew(ctx, c, r.got)
		r.verdict = credential.Judge(r.got, r.info, evidence, j.project.Now())
	}
	err := r.vet(j.project.Now())
	if err == nil {
		err = j.try(ctx, r, c.TriedAt)
	}
	_, refused := errors.AsType[*refusedError](err)
	if name := j.variableWith(r); name != "" && err != nil && (refused || r.verdict.Condition.Broken()) {
		err = fmt.Errorf("%w; that is the value of %s, so unset that variable, or give it a new token", err, name)
	}
	return err
}

// put stores a result that has been tried.
func (j *job) put(ctx context.Context, a *action.Renew, r *replacement, result renew.Result) error {
	if e := a.Entry; e != nil {
		if !result.Written {
			if err := j.store(ctx, e, result); err != nil {
				return err
			}
		}
		wasBroken := r.oldVerdict.Condition.Broken()
		j.learned(action.Wrote{Entry: e.ID, Replaced: a.For, Fingerprint: r.got.Fingerprint(), WasBroken: wasBroken})
		return nil
	}
	if r.unchanged() {
		return nil
	}
	j.announce(action.Claimed{Fingerprint: r.got.Fingerprint(), ExpiresAt: result.ExpiresAt, From: a.Copy.Token.Key()})
	fresh := snapshot.Fresh{Token: r.got.Token, At: j.project.Now(), ExpiresAt: result.ExpiresAt, Minted: result.Minted}
	return a.Copy.Place.Put(context.WithoutCancel(ctx), j.project.State, fresh)
}

// refreshOutput runs the user's command. Only the next pass can tell whether state now has a fresh token.
func (j *job) refreshOutput(ctx context.Context, a *action.RefreshOutput) error {
	if err := j.renewal(nil).RefreshOutput(ctx, a.Output); err != nil {
		return err
	}
	j.note(report.Event{
		Type: report.OutputRefreshed, Before: string(a.Output.Fingerprint()),
		Message: "Ran the command for output " + a.Output.Names[0] + ".",
	})
	j.outcome.Ending = memory.Unconfirmed
	return nil
}
