package secret

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
)

// shortest keeps a "secret" such as 1 or true from blanking out ordinary words.
const shortest = 6

// Filter takes secrets out of text that another program wrote. It is safe for concurrent use. A nil Filter knows
// no secret, and goes by patterns alone.
type Filter struct {
	known    func() []Value
	replacer func() *strings.Replacer
}

// NewFilter returns a filter for the secrets that known returns. It calls known at most once, when first used.
func NewFilter(known func() []Value) *Filter {
	if known == nil {
		return nil
	}
	f := &Filter{known: sync.OnceValue(known)}
	f.replacer = sync.OnceValue(func() *strings.Replacer { return newReplacer(f.known()) })
	return f
}

// With returns a filter that knows more secrets than f. It is built anew, so keep it if there are many texts.
func (f *Filter) With(more ...Value) *Filter {
	if len(more) == 0 {
		return f
	}
	return NewFilter(func() []Value {
		if f == nil {
			return more
		}
		return slices.Concat(f.known(), more)
	})
}

// Redact replaces the known secrets, and whatever looks like a token, a key or a password, by fingerprints.
func (f *Filter) Redact(text string) string {
	text = f.Hide(text)
	for _, p := range patterns() {
		text = replaceSpans(text, p.find(text))
	}
	return replaceSpans(text, randomWords(text))
}

// Hide replaces only the known secrets by their fingerprints.
func (f *Filter) Hide(text string) string {
	if f == nil || len(text) < shortest {
		return text
	}
	return f.replacer().Replace(text)
}

// Contains reports whether text holds a known secret, in any of the forms in which programs echo one.
func (f *Filter) Contains(text string) bool { return f.Hide(text) != text }

// Hide is [Filter.Hide] for one text and a few secrets.
func Hide(text string, known ...Value) string { return (*Filter)(nil).With(known...).Hide(text) }

// Redact is [Filter.Redact] for one text and a few secrets.
func Redact(text string, known ...Value) string { return (*Filter)(nil).With(known...).Redact(text) }

func newReplacer(known []Value) *strings.Replacer {
	owners := map[string]Value{}
	for _, v := range known {
		if text := strings.TrimSpace(v.Reveal()); len(text) >= shortest {
			owners[text] = v
		}
	}
	for _, text := range slices.Sorted(maps.Keys(owners)) {
		for _, echo := range echoes(text) {
			if len(echo) >= shortest && owners[echo].Empty() {
				owners[echo] = owners[text]
			}
		}
	}
	// Of the forms that match at one place, a Replacer takes the first that it was given.
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	pairs := make([]string, 0, 2*len(owners))
	for _, form := range slices.SortedFunc(maps.Keys(owners), longestFirst) {
		pairs = append(pairs, form, owners[form].String())
	}
	return strings.NewReplacer(pairs...)
}

// span is a part of a text, in bytes.
type span struct{ start, end int }

// replaceSpans puts fingerprints in place of spans, which are in order and do not overlap.
func replaceSpans(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	done := 0
	for _, s := range spans {
		out.WriteString(text[done:s.start])
		out.WriteString(New(text[s.start:s.end]).String())
		done = s.end
	}
	out.WriteString(text[done:])
	return out.String()
}
