package copies

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/overlay"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/words"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// output is a token in root outputs. State keeps the old one, so a new one goes into the root's overlay, from which
// Garden's cache is corrected.
type output struct{ *snapshot.OutputCopy }

// inOutputs finds the tokens in outputs that matter, and puts the renewed ones into their feeds.
func inOutputs(s *snapshot.Snapshot) (found []*snapshot.Copy) {
	fed := map[*snapshot.Root]bool{}
	for _, f := range s.Feeds {
		tokens := tokensOf(s, snapshot.OutputCopy{Root: f.Root, Feed: f}, f.Stack.Uses)
		f.Overlaid = len(f.Root.Forgotten.Outputs) > 0
		if slices.ContainsFunc(tokens, isRenewed) {
			f.Outputs, f.Overlaid = withRenewed(f.Root, maps.Clone(f.Outputs), tokens), true
		}
		if f.Wanted && !fed[f.Root] {
			fed[f.Root] = true
			s.Outputs = append(s.Outputs, tokens...)
		}
	}
	stacksOf := map[*snapshot.Root][]*snapshot.Stack{}
	for _, stack := range s.Stacks {
		for _, r := range stack.Roots {
			if s.Uses(stack.Environment) {
				stacksOf[r] = append(stacksOf[r], stack)
			}
		}
	}
	for _, r := range s.Roots {
		used := func(name string) bool {
			return slices.ContainsFunc(stacksOf[r], func(stack *snapshot.Stack) bool { return stack.Uses(name) })
		}
		if !r.Active || fed[r] {
			continue
		}
		for _, t := range tokensOf(s, snapshot.OutputCopy{Root: r}, used) {
			if t.Handed = !slices.ContainsFunc(t.Names, used); !t.Handed || t.HasCommand() {
				s.Outputs = append(s.Outputs, t)
			}
		}
	}
	for _, t := range s.Outputs {
		found = append(found, &t.Copy)
	}
	return found
}

// tokensOf returns a copy like the one given for each token of its root that is in a used output, or in one that a rule
// names, and that falls due.
func tokensOf(s *snapshot.Snapshot, like snapshot.OutputCopy, used func(string) bool) []*snapshot.OutputCopy {
	r := like.Root
	if r.State == nil {
		return nil
	}
	rules := map[string]*config.Renewal{}
	for i, rule := range s.Config.Renew {
		if rule.Output != "" {
			rules[rule.Output] = &s.Config.Renew[i]
		}
	}
	var tokens []*snapshot.OutputCopy
	for _, inState := range withRuled(r.State, rules) {
		t := new(like)
		t.InState = inState
		for _, name := range slices.Sorted(slices.Values(inState.Outputs)) {
			if t.Rule == nil {
				t.Rule = rules[name]
			}
			if rules[name] != nil || used(name) && !inState.Undated {
				t.Names = append(t.Names, name)
			}
		}
		if len(t.Names) == 0 {
			continue
		}
		complete(s, t)
		if !t.Info.RenewAt().IsZero() {
			tokens = append(tokens, t)
		}
	}
	return tokens
}

// withRuled returns a state's tokens, and as one more each output that a rule names and in which none was found.
// Where an output holds a token that can be dated, whatever else it holds is no token.
func withRuled(state *terraform.State, rules map[string]*config.Renewal) []*terraform.OutputToken {
	found := map[string]bool{}
	var tokens []*terraform.OutputToken
	for _, undated := range []bool{false, true} {
		for _, t := range state.OutputTokens {
			isNew := slices.ContainsFunc(t.Outputs, func(name string) bool { return rules[name] != nil && !found[name] })
			if t.Undated != undated || undated && !isNew {
				continue
			}
			tokens = append(tokens, t)
			for _, name := range t.Outputs {
				found[name] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rules)) {
		if value := state.Outputs[name]; !found[name] && !value.Empty() {
			tokens = append(tokens, &terraform.OutputToken{Token: value, Outputs: []string{name}, Undated: true})
		}
	}
	return tokens
}

// complete names the copy and its token, picks the renewed token over state's, and dates it.
func complete(s *snapshot.Snapshot, t *snapshot.OutputCopy) {
	r, source := t.Root, t.InState.Source
	t.ID, t.Name, t.Place = r.OutputID(t.Names[0]), "output "+words.List(t.Names), output{t}
	t.Shown = report.Copy{Place: report.InOutput, Where: words.List(t.Names)}
	t.Token = &snapshot.Token{Root: r, Source: source, As: r.Root}
	if t.Feed != nil {
		t.Token.As = t.Feed.AsLastApplied()
	}
	for _, rendering := range r.State.Renderings {
		for user, from := range rendering.Sources {
			if source != nil && from.Address == source.Address && slices.Contains(t.Names, rendering.Name) {
				t.TriedAt = append(t.TriedAt, rendering.Config.ClusterOf(user, kube.Identity{}))
			}
		}
	}
	t.Hints = s.SourceHints(r, source)
	t.Hints.AnyText = t.InState.Undated
	if t.Rule != nil {
		t.Hints.Every = t.Rule.Every
	}
	hints := t.Hints
	t.Credential.Token, hints.Appeared = t.InState.Token, r.WrittenAt
	if source != nil {
		hints.ExpiresAt = source.ExpiresAt
	}
	if renewed, ok := renewalOf(t); ok {
		t.Credential.Token, hints.Appeared, hints.ExpiresAt = renewed.Token.Value, renewed.At, renewed.ExpiresAt
	}
	t.Info = s.Memory.Date(t.Credential, hints, s.Time)
}

func renewalOf(t *snapshot.OutputCopy) (overlay.Renewed, bool) {
	renewed, ok := t.Root.Overlay.Renewed[t.InState.Token.Fingerprint()]
	return renewed, ok && (t.Feed != nil || t.Handed) && !t.HasCommand()
}

func isRenewed(t *snapshot.OutputCopy) bool {
	_, renewed := renewalOf(t)
	return renewed
}

// withRenewed puts the outputs that renewals gave in the place of state's, the latest last, and returns them.
func withRenewed(r *snapshot.Root, values outputs.Set, tokens []*snapshot.OutputCopy) outputs.Set {
	renewed := slices.DeleteFunc(slices.Clone(tokens), func(t *snapshot.OutputCopy) bool { return !isRenewed(t) })
	slices.SortStableFunc(renewed, func(a, b *snapshot.OutputCopy) int {
		first, _ := renewalOf(a)
		second, _ := renewalOf(b)
		return first.At.Compare(second.At)
	})
	for _, t := range renewed {
		renewal, _ := renewalOf(t)
		for _, name := range t.InState.Outputs {
			if swapped, found := overlay.Swap(values[name], t.InState.Token, t.Credential.Token); found {
				values[name] = swapped
			}
		}
		for name, planned := range renewal.Outputs {
			if renewal.Over[name] == r.State.Outputs[name].Fingerprint() {
				values[name] = planned.Value
			}
		}
	}
	return values
}

func (o output) Symptom(trouble string) report.Finding {
	if o.Handed {
		return report.CopyExpired.Finding(o.Root.Where, o.Names[0], "Output "+o.Names[0]+" holds a token that "+trouble+".")
	}
	return report.GardenOutputExpired.Finding(o.Root.Where, o.Names[0],
		fmt.Sprintf("Output %s, which Garden uses, holds a token that %s.", o.Names[0], trouble))
}

func (o output) Obstacle() string {
	switch {
	case o.Handed:
		return ""
	case o.Feed == nil:
		return "Garden takes this output from state, and not from a cache that unwilt could correct"
	case o.Feed.Unwritable != "":
		return "it does not write Garden's cache, because " + o.Feed.Unwritable
	default:
		return ""
	}
}

// Put saves a token with the outputs that follow from it, and drops those that state has overtaken.
func (o output) Put(ctx context.Context, dir statedir.Dir, fresh snapshot.Fresh) error {
	state := o.Root.State
	renewed := overlay.Renewed{
		Token: overlay.Text{Value: fresh.Token}, At: fresh.At, ExpiresAt: fresh.ExpiresAt,
		Outputs: overlay.Outputs{}, Over: map[string]secret.Fingerprint{},
	}
	for name, value := range fresh.Minted.Outputs {
		if inState := state.Outputs[name]; !inState.Empty() {
			renewed.Outputs[name], renewed.Over[name] = overlay.Text{Value: value}, inState.Fingerprint()
		}
	}
	for _, name := range o.Names {
		_, swapped := overlay.Swap(state.Outputs[name], o.InState.Token, fresh.Token)
		if !swapped && renewed.Outputs[name].Empty() && !fresh.Token.Equal(o.InState.Token) {
			return fmt.Errorf("the plan gave no value for output %s, which needs other resources too", name)
		}
	}
	return overlay.Update(ctx, dir, overlay.Path(dir, o.Root.Key()), func(saved *overlay.Overlay) {
		maps.DeleteFunc(saved.Renewed, func(over secret.Fingerprint, _ overlay.Renewed) bool {
			return !slices.ContainsFunc(state.OutputTokens, func(inState *terraform.OutputToken) bool {
				return inState.Token.Fingerprint() == over
			})
		})
		saved.Renewed[o.InState.Token.Fingerprint()] = renewed
	})
}
