package terraform

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// This file finds the resources into which Terraform has copied a token.

// Holder is a resource that has a copy of a token: plain, in JSON or in base64. A kubeconfig's file is none.
type Holder struct {
	Address, Attribute string
	// File is absolute. It is empty unless the resource writes one.
	File   string
	Token  secret.Value
	Source *Source
	// template is the file's content, with marks in the places of what the source gave.
	template secret.Value
}

// issued is a token whose end is known, and its source.
type issued struct {
	token  secret.Value
	source *Source
}

// findIssued returns the tokens that the instances give, by their text.
func (s *State) findIssued(instances []instance) map[string]issued {
	found := map[string]issued{}
	for _, in := range instances {
		if carries(in.kind) && !tfcode.ReadsOutputs(in.kind) || !mayIssue(in) {
			continue
		}
		var sourceOf func(attribute) *Source
		for _, a := range attributesIn(gjson.Parse(in.attributes), mayNestToken, everyString) {
			gives := in.data || a.lease.known() || slices.Contains(knownIssuers, in.kind)
			if !gives || !a.dated() || isArgument(a.path) || len(a.text) < minTokenLength {
				continue
			}
			if sourceOf == nil {
				sourceOf = s.sourcesIn(in)
			}
			if source, other := sourceOf(a), found[a.text]; other.source == nil || source.rank() > other.source.rank() {
				token := secret.New(strings.Clone(a.text))
				found[token.Reveal()] = issued{token, source}
			}
		}
	}
	return found
}

func mayIssue(in instance) bool {
	return slices.ContainsFunc(datingWords, func(word string) bool { return strings.Contains(in.attributes, word) })
}

// findHolders looks for the issued tokens in the managed instances. others returns those that slim has left out, and
// that the sieve passes.
func (s *State) findHolders(instances []instance, dir string, others func(sieve) ([]instance, error)) error {
	tokens := s.findIssued(instances)
	if len(tokens) == 0 {
		return nil
	}
	for _, in := range instances {
		if !in.data && rendersFile(in.kind) {
			s.writers = append(s.writers, in.address())
		}
	}
	s.issued = slices.Collect(maps.Values(tokens))
	likely := newSieve(slices.Collect(maps.Keys(tokens)))
	more, err := others(likely)
	if err != nil {
		return err
	}
	for text, token := range maps.Clone(tokens) {
		for _, escaped := range escapings(text) {
			tokens[escaped] = token
		}
	}
	search := newFinder(tokens)
	for _, in := range slices.Concat(instances, more) {
		if !in.data && likely.passes(in.attributes) && !s.rendersKubeconfig(in) {
			s.addHolders(in, search, dir)
		}
	}
	return nil
}

func (s *State) rendersKubeconfig(in instance) bool {
	return rendersFile(in.kind) &&
		slices.ContainsFunc(s.Renderings, func(r *Rendering) bool { return r.Name == in.address() })
}

// addHolders adds one for each source whose token an instance has.
func (s *State) addHolders(in instance, search finder[issued], dir string) {
	listed := map[string]bool{in.address(): true}
	for path, leaf := range leaves(gjson.Parse(in.attributes), noString) {
		if len(path) == 0 || isReadOnce(in.kind, path[0]) {
			continue
		}
		for _, found := range search.valuesIn(leaf.Str, maxLayers) {
			if listed[found.source.Address] {
				continue
			}
			listed[found.source.Address] = true
			h := &Holder{Address: in.address(), Attribute: tfcode.Spell(path), Token: found.token, Source: found.source}
			if name := gjson.Get(in.attributes, "filename").Str; rendersFile(in.kind) && name != "" {
				h.renders(name, leaf.Str, path[0] == "content_base64", dir)
			}
			s.Holders = append(s.Holders, h)
		}
	}
}

func (h *Holder) renders(name, content string, encoded bool, dir string) {
	if h.File = filepath.Clean(strings.Clone(name)); !filepath.IsAbs(name) {
		h.File = filepath.Join(dir, name)
	}
	if encoded {
		content = cmp.Or(unbase64(content), content)
	}
	h.template = secret.New(strings.Clone(newFinder(h.Source.parts()).replace(content, part.mark)))
}

// isReadOnce reports whether nothing reads an attribute after the apply that sets it: what only has a resource replaced
// or a provisioner run, and a machine's first-boot script.
func isReadOnce(kind, attribute string) bool {
	return carries(kind) && !rendersFile(kind) || slices.Contains([]string{
		"triggers", "triggers_replace", "keepers", "user_data", "user_data_base64", "custom_data", "metadata_startup_script",
	}, attribute)
}

// valuesIn returns the value of each match, also under base64.
func (f finder[T]) valuesIn(text string, layers int) (values []T) {
	for _, m := range f.matches(text, layers) {
		if m.decoded == "" {
			values = append(values, f.values[text[m.start:m.end]])
		} else {
			values = append(values, f.valuesIn(m.decoded, layers-1)...)
		}
	}
	return values
}

// Writes reports whether the state has a resource of this address that writes a file, or any that puts a token into
// this file.
func (s *State) Writes(file, address string) bool {
	return slices.Contains(s.writers, address) ||
		slices.ContainsFunc(s.Holders, func(h *Holder) bool { return h.File == file })
}

// SavedHolder is a Holder of a file in a form that can be stored as JSON. It has no token of its source.
type SavedHolder struct {
	Address  string `json:"address"`
	File     string `json:"file"`
	Template string `json:"template"`
	// Source is the source's address, and TokenAt its attribute.
	Source  string `json:"source"`
	TokenAt string `json:"tokenAt"`
}

// Save returns the holder in a form that outlives its place in state.
func (h *Holder) Save() SavedHolder {
	return SavedHolder{h.Address, h.File, h.template.Reveal(), h.Source.Address, h.Source.TokenAt()}
}

// Load returns the holder that was saved, or nil if the state no longer has its source.
func (saved SavedHolder) Load(s *State) *Holder {
	for _, given := range s.issued {
		if given.source.Address == saved.Source && given.source.TokenAt() == saved.TokenAt {
			return &Holder{
				Address: saved.Address, File: saved.File, Token: given.token, Source: given.source,
				template: secret.New(saved.Template),
			}
		}
	}
	return nil
}
