package repair

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/overlay"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/words"
	"github.com/unwilt/unwilt/internal/terraform"
)

// renewOutput gets a new token for outputs, and keeps it for the correction that follows.
func (j *job) renewOutput(ctx context.Context, a *action.RenewOutput) error {
	t, source := a.Token, a.Token.InState.Source
	minted, err := j.renewal(nil).Reread(ctx, t.Root, t.Feed.AsLastApplied(), source, a.Subject)
	if err != nil {
		return err
	}
	token, expiresAt, err := minted.Token(source)
	if err != nil {
		return err
	}
	now, got := j.project.Now(), credential.Credential{Token: token}
	hints := credential.Hints{ExpiresAt: expiresAt, Lifetime: source.Lifetime, Every: t.Info.Every}
	renewal := replacement{
		old: t.Credential(), oldInfo: t.Info, oldBroken: t.Judge(now).Ended,
		got: got, info: j.s.Memory.Date(got, hints, now),
		// In a shared state, the first token is that of whoever applied last.
		sameOwner: !t.Root.Shared() || !t.Token.Equal(t.InState.Token),
	}
	renewal.verdict = credential.Judge(got, renewal.info, credential.Evidence{}, now)
	if err := renewal.vet(now); err != nil {
		return err
	}
	event := report.Event{Type: report.OutputRenewed, Before: t.Token.String(), After: token.String()}
	event.Message = fmt.Sprintf("Renewed the token in output %s, from %s.%s",
		words.List(t.Names), source.Address, renewal.ending(now))
	if renewal.unchanged() {
		event.Type = report.RenewalDeferred
		event.Message = fmt.Sprintf("Renewing output %s gave the same token, which still works.", t.Names[0])
	} else {
		renewed := overlay.Renewed{Token: overlay.Text{Value: token}, At: now, ExpiresAt: expiresAt}
		if err := j.keepRenewed(ctx, t, renewed, minted); err != nil {
			return err
		}
	}
	j.note(event)
	j.scheduleNext(renewal, now)
	return nil
}

// keepRenewed saves a token with the outputs that the plan made of it, and drops those that state has overtaken.
func (j *job) keepRenewed(
	ctx context.Context, t *snapshot.OutputToken, renewed overlay.Renewed, minted terraform.Minted,
) error {
	state := t.Root.State
	renewed.Outputs, renewed.Over = overlay.Outputs{}, map[string]secret.Fingerprint{}
	for name, value := range minted.Outputs {
		if inState := state.Outputs[name]; !inState.Empty() {
			renewed.Outputs[name], renewed.Over[name] = overlay.Text{Value: value}, inState.Fingerprint()
		}
	}
	for _, name := range t.Names {
		_, swapped := overlay.Swap(state.Outputs[name], t.InState.Token, renewed.Token.Value)
		if !swapped && renewed.Outputs[name].Empty() {
			return fmt.Errorf("the plan gave no value for output %s, which needs other resources too", name)
		}
	}
	return j.updateOverlay(ctx, t.Root, func(o *overlay.Overlay) {
		maps.DeleteFunc(o.Renewed, func(over secret.Fingerprint, _ overlay.Renewed) bool {
			return !slices.ContainsFunc(state.OutputTokens, func(inState *terraform.OutputToken) bool {
				return inState.Token.Fingerprint() == over
			})
		})
		o.Renewed[t.InState.Token.Fingerprint()] = renewed
	})
}

// refreshOutput runs the user's command. Only the next pass can tell whether state now has a fresh token.
func (j *job) refreshOutput(ctx context.Context, a *action.RefreshOutput) error {
	if err := j.renewal(nil).RefreshOutput(ctx, a.Token); err != nil {
		return err
	}
	j.note(report.Event{
		Type: report.OutputRefreshed, Before: a.Token.Token.String(),
		Message: "Ran the command for output " + a.Token.Names[0] + ".",
	})
	j.outcome.Ending = memory.Unconfirmed
	return nil
}
