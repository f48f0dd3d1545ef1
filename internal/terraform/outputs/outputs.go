// Package outputs gives Terraform outputs one form, so that the copy in state and the copy in Garden's
// cache can be compared.
package outputs

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/system/secret"
)

// Set maps an output's name to its value as canonical JSON: keys sorted, numbers rounded to float64 as
// JavaScript rounds them. Every value counts as a secret, because Garden's cache does not mark those that are.
type Set map[string]secret.Value

// Put adds an output given as JSON. A null output is left out, as Garden leaves it out.
func (s Set) Put(name string, value []byte) {
	if string(bytes.TrimSpace(value)) == "null" {
		return
	}
	text, ok := canonical(value)
	if !ok {
		text = value // a number beyond float64
	}
	s[name] = secret.New(string(text))
}

// Text returns an output that is a string.
func (s Set) Text(name string) (secret.Value, bool) {
	var text string
	err := json.Unmarshal([]byte(s[name].Reveal()), &text)
	return secret.New(text), err == nil
}

// Names returns the outputs' names in order.
func (s Set) Names() []string { return slices.Sorted(maps.Keys(s)) }

// Differences returns, in order, the names of the outputs that differ or that only one set has.
func (s Set) Differences(other Set) []string {
	var names []string
	for name, value := range s {
		if !value.Equal(other[name]) {
			names = append(names, name)
		}
	}
	for name, value := range other {
		if _, shared := s[name]; !shared && !value.Empty() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Fingerprint stands for the whole set. It is never empty.
func (s Set) Fingerprint() secret.Fingerprint {
	var parts []string
	for _, name := range s.Names() {
		parts = append(parts, name, s[name].Reveal())
	}
	return secret.Digest(parts...)
}
