package link

import (
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/overlay"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/terraform"
)

// resolveTokens finds the tokens in outputs that matter, and puts the renewed ones into their feeds.
func resolveTokens(s *snapshot.Snapshot) {
	rules := map[string]*config.Renewal{}
	for i, rule := range s.Config.Renew {
		if rule.Output != "" {
			rules[rule.Output] = &s.Config.Renew[i]
		}
	}
	fed := map[*snapshot.Root]bool{}
	for _, f := range s.Feeds {
		tokens := tokensOf(s, f.Root, f, f.Stack.Uses, rules)
		overlayTokens(f, tokens)
		if f.Wanted && !fed[f.Root] {
			fed[f.Root] = true
			s.Tokens = append(s.Tokens, tokens...)
		}
	}
	stacksOf := map[*snapshot.Root][]*snapshot.Stack{}
	for _, stack := range where(s.Stacks, func(stack *snapshot.Stack) bool { return s.Uses(stack.Environment) }) {
		for _, r := range stack.Roots {
			stacksOf[r] = append(stacksOf[r], stack)
		}
	}
	for _, r := range s.Roots {
		used := func(name string) bool {
			return slices.ContainsFunc(stacksOf[r], func(stack *snapshot.Stack) bool { return stack.Uses(name) })
		}
		if r.Active && !fed[r] {
			s.Tokens = append(s.Tokens, tokensOf(s, r, nil, used, rules)...)
		}
	}
}

// tokensOf returns the tokens of a root that are in a used output, or in one that a rule names, and that fall due.
func tokensOf(
	s *snapshot.Snapshot, r *snapshot.Root, f *snapshot.Feed, used func(string) bool, rules map[string]*config.Renewal,
) []*snapshot.OutputToken {
	if r.State == nil {
		return nil
	}
	var tokens []*snapshot.OutputToken
	for _, inState := range withRuled(r.State, rules) {
		t := &snapshot.OutputToken{Root: r, InState: inState, Token: inState.Token, Feed: f}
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
		dateToken(s, t)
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

// dateToken picks the renewed token over state's, and dates it.
func dateToken(s *snapshot.Snapshot, t *snapshot.OutputToken) {
	hints := credential.Hints{Appeared: t.Root.WrittenAt}
	if source := t.InState.Source; source != nil {
		hints.ExpiresAt, hints.Lifetime = source.ExpiresAt, source.Lifetime
	}
	if t.Rule != nil {
		hints.Every = t.Rule.Every
	}
	if renewed, ok := renewalOf(t); ok {
		t.Token, hints.Appeared, hints.ExpiresAt = renewed.Token.Value, renewed.At, renewed.ExpiresAt
	}
	t.Info = s.Memory.Date(t.Credential(), hints, s.Time)
}

func renewalOf(t *snapshot.OutputToken) (overlay.Renewed, bool) {
	renewed, ok := t.Root.Overlay.Renewed[t.InState.Token.Fingerprint()]
	return renewed, ok && t.Feed != nil && !t.HasCommand()
}

// overlayTokens puts the outputs that renewals gave in place of state's, the latest last.
func overlayTokens(f *snapshot.Feed, tokens []*snapshot.OutputToken) {
	f.Overlaid = len(f.Root.Forgotten.Outputs) > 0
	renewed := where(tokens, func(t *snapshot.OutputToken) bool { _, ok := renewalOf(t); return ok })
	if len(renewed) == 0 {
		return
	}
	slices.SortStableFunc(renewed, func(a, b *snapshot.OutputToken) int {
		first, _ := renewalOf(a)
		second, _ := renewalOf(b)
		return first.At.Compare(second.At)
	})
	f.Outputs, f.Overlaid = maps.Clone(f.Outputs), true
	for _, t := range renewed {
		renewal, _ := renewalOf(t)
		for _, name := range t.InState.Outputs {
			if swapped, found := overlay.Swap(f.Outputs[name], t.InState.Token, t.Token); found {
				f.Outputs[name] = swapped
			}
		}
		for name, planned := range renewal.Outputs {
			if renewal.Over[name] == f.Root.State.Outputs[name].Fingerprint() {
				f.Outputs[name] = planned.Value
			}
		}
	}
}
