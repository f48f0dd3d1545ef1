package copies

import (
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/pass/overlay"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// This file is about the outputs that unwilt hands to programs. Their tokens are kept in the overlay, as Garden's.

// handedOver finds the tokens in the outputs that unwilt.yaml names, or that a command is asking for.
func handedOver(s *snapshot.Snapshot) (found []*snapshot.Copy) {
	refs := s.HandedOutputs()
	if len(refs) == 0 {
		return nil
	}
	for _, r := range s.Roots {
		var names []string
		for _, ref := range refs {
			if r.State != nil && slices.Contains(s.RootsFor(ref), r) {
				names = append(names, ref.NamesIn(r)...)
			}
		}
		for _, t := range TokensIn(s, r, names) {
			if !t.HasCommand() {
				s.Handed, found = append(s.Handed, t), append(found, &t.Copy)
			}
		}
	}
	return found
}

// TokensIn returns the tokens that some outputs of a root hold or come with. One that Garden uses too has that copy's
// ID, so that it is renewed once.
func TokensIn(s *snapshot.Snapshot, r *snapshot.Root, names []string) []*snapshot.OutputCopy {
	if len(names) == 0 {
		return nil
	}
	tokens := slices.DeleteFunc(allTokens(s, r), func(t *snapshot.OutputCopy) bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			return slices.Contains(t.InState.Outputs, name) || endsWith(r.State, name, t.InState.Source)
		})
	})
	for _, t := range tokens {
		for _, gardens := range s.Outputs {
			if gardens.Root == r && gardens.InState.Token.Equal(t.InState.Token) {
				t.ID = gardens.ID
			}
		}
	}
	return tokens
}

// endsWith reports whether an output has something of a source's lease, such as the user name for a password.
func endsWith(state *terraform.State, output string, source *terraform.Source) bool {
	return source != nil && source.Leased() &&
		slices.ContainsFunc(state.OutputTokens, func(t *terraform.OutputToken) bool {
			return t.Source != nil && t.Source.Address == source.Address && slices.Contains(t.Outputs, output)
		})
}

func allTokens(s *snapshot.Snapshot, r *snapshot.Root) []*snapshot.OutputCopy {
	return tokensOf(s, snapshot.OutputCopy{Root: r, Handed: true}, func(string) bool { return true })
}

// Live returns some outputs of a root, with renewed tokens in the place of state's.
func Live(s *snapshot.Snapshot, r *snapshot.Root, names []string) []outputs.Typed {
	tokens := allTokens(s, r)
	values := withRenewed(r, maps.Clone(r.State.Outputs), tokens)
	var typed []outputs.Typed
	for _, name := range names {
		value := values[name]
		if exact, rounded := r.State.Exact[name]; rounded {
			value = exact
			for _, t := range tokens {
				value, _ = overlay.Swap(value, t.InState.Token, t.Credential.Token)
			}
		}
		typed = append(typed, outputs.Typed{
			Name: name, Sensitive: r.State.Sensitive[name], Value: value.Reveal(), Type: r.State.Types[name],
		})
	}
	return typed
}
