package overlay

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/terraform"
)

// Forgotten is what `apply -refresh-only` dropped from state because a rendered file had been edited.
type Forgotten struct {
	// Renderings has only the name and the file of one that is no kubeconfig.
	Renderings []*terraform.Rendering
	// Outputs are the names of those that went with them.
	Outputs []string
}

// Remember returns the part of a state that it could forget. used are the outputs that Garden uses.
func Remember(state *terraform.State, used func(output string) bool) Rendered {
	r := Rendered{Lineage: state.Lineage, Outputs: Outputs{}}
	for _, rendering := range state.Renderings {
		if rendering.File != "" {
			r.Renderings = append(r.Renderings, withoutTokens(rendering))
		}
	}
	for _, h := range state.Holders {
		if h.File != "" {
			r.Files = append(r.Files, h.Save())
		}
	}
	for name, value := range state.Outputs {
		if used(name) {
			r.Outputs[name] = Text{value}
		}
	}
	return r
}

// withoutTokens leaves out the tokens that a plan can give again. In a shared state, they may be a colleague's.
func withoutTokens(rendering *terraform.Rendering) terraform.SavedRendering {
	saved := rendering.Save()
	for user := range rendering.Sources {
		if token := rendering.Config.Users[user].Credential.Token; !token.Empty() {
			saved.Content = strings.ReplaceAll(saved.Content, token.Reveal(), "")
		}
	}
	return saved
}

// Equal reports whether both would be saved the same.
func (r Rendered) Equal(other Rendered) bool {
	a, errA := json.Marshal(r)
	b, errB := json.Marshal(other)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// Restore returns state with what it has forgotten put back. stillMeant says whether a rendering that state lacks is
// still in the code and on disk, and so was not removed on purpose.
func (r Rendered) Restore(
	state *terraform.State, stillMeant func(*terraform.Rendering) bool,
) (*terraform.State, Forgotten) {
	var lost Forgotten
	if r.Lineage != state.Lineage {
		return state, lost
	}
	for _, saved := range r.Renderings {
		inState := slices.ContainsFunc(state.Renderings, func(other *terraform.Rendering) bool {
			return other.File == saved.File || other.Name == saved.Name
		})
		if inState {
			continue
		}
		if rendering := saved.Load(); rendering != nil && stillMeant(rendering) {
			lost.Renderings = append(lost.Renderings, rendering)
		}
	}
	whole := *state
	whole.Renderings = slices.Concat(state.Renderings, lost.Renderings)
	for _, saved := range r.Files {
		named := &terraform.Rendering{File: saved.File, Name: saved.Address}
		if h := saved.Load(state); h != nil && !state.Writes(saved.File, saved.Address) && stillMeant(named) {
			whole.Holders, lost.Renderings = append(slices.Clip(whole.Holders), h), append(lost.Renderings, named)
		}
	}
	if len(lost.Renderings) == 0 {
		return state, lost
	}
	whole.Outputs, whole.Sensitive = maps.Clone(state.Outputs), maps.Clone(state.Sensitive)
	for _, name := range slices.Sorted(maps.Keys(r.Outputs)) {
		if whole.Outputs[name].Empty() {
			// Whether it was sensitive went with it.
			whole.Outputs[name], whole.Sensitive[name] = r.Outputs[name].Value, true
			lost.Outputs = append(lost.Outputs, name)
		}
	}
	return &whole, lost
}
