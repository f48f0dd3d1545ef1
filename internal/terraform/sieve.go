package terraform

import (
	"encoding/base64"
	"slices"
	"strings"
)

const (
	// needleLength is how much of a token is looked for. Its end differs most from that of others.
	needleLength = 64
	needleLayers = 2
)

// sieve passes the JSON that has one of some tokens in it, plain, escaped or under two layers of base64. It looks at
// only one place in every few dozen, so that a large state takes milliseconds.
type sieve struct {
	needles finder[bool]
	grams   gramSet
	stride  int
}

func newSieve(tokens []string) sieve {
	needles, shortest, size := map[string]bool{}, needleLength, 0
	for _, token := range tokens {
		// No kind of escaping changes these characters.
		runs := strings.FieldsFunc(token, func(r rune) bool {
			return r > '~' || !isBase64(byte(r)) && !strings.ContainsRune("._-", r) || r == '+' || r == '/'
		})
		run := slices.MaxFunc(append(runs, ""), func(a, b string) int { return len(a) - len(b) })
		if len(run) < minTokenLength {
			run = token
		}
		for _, needle := range encodedForms(run[max(0, len(run)-needleLength):], needleLayers) {
			if len(needle) >= minTokenLength {
				needles[needle], shortest, size = true, min(shortest, len(needle)), size+len(needle)
			}
		}
	}
	const sparseness = 16
	s := sieve{needles: newFinder(needles), grams: newGramSet(sparseness * size), stride: shortest - minTokenLength + 1}
	for needle := range needles {
		s.grams.addAll(needle)
	}
	return s
}

// encodedForms returns text, and what any base64 of a longer text has of it. That depends on where it starts.
func encodedForms(text string, layers int) []string {
	forms := []string{text}
	for skipped := 0; layers > 0 && skipped < 3 && skipped < len(text); skipped++ {
		whole := text[skipped : len(text)-(len(text)-skipped)%3]
		forms = append(forms, encodedForms(base64.StdEncoding.EncodeToString([]byte(whole)), layers-1)...)
	}
	return forms
}

func (s sieve) passes(text string) bool {
	for at := 0; at+minTokenLength <= len(text); at += s.stride {
		if !s.grams.has(gram(text[at:])) {
			continue
		}
		const reach = 2 * needleLength // a needle's length under two layers
		for range s.needles.all(text[max(0, at-reach):min(len(text), at+reach)]) {
			return true
		}
	}
	return false
}
