package terraform

import (
	"encoding/base64"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"strings"
)

// minTokenLength is the shortest text that is looked for, and the length of a gram.
const minTokenLength = 8

// gramSet remembers runs of eight bytes. It may claim one that it was never given.
type gramSet struct {
	bits  []uint64
	shift int
}

// newGramSet returns a set with room for about n grams, of at most 16 MiB.
func newGramSet(n int) gramSet {
	size := min(max(bits.Len(uint(n))+4, 12), 27)
	return gramSet{bits: make([]uint64, 1<<size/64), shift: 64 - size}
}

// gram returns the first eight bytes of text as a number.
func gram(text string) uint64 { return binary.LittleEndian.Uint64([]byte(text[:minTokenLength])) }

func lastGram(text string) uint64 { return gram(text[len(text)-minTokenLength:]) }

func (g gramSet) place(gram uint64) (word *uint64, bit uint64) {
	const goldenRatio = 0x9E3779B97F4A7C15
	hash := gram * goldenRatio >> g.shift
	return &g.bits[hash/64], 1 << (hash % 64)
}

func (g gramSet) add(gram uint64) {
	word, bit := g.place(gram)
	*word |= bit
}

func (g gramSet) has(gram uint64) bool {
	word, bit := g.place(gram)
	return *word&bit != 0
}

func (g gramSet) addAll(text string) {
	for ; len(text) >= minTokenLength; text = text[1:] {
		g.add(gram(text))
	}
}

// mayHold is false only for a text that is too short, or is in none of those given to addAll.
func (g gramSet) mayHold(text string) bool {
	return len(text) >= minTokenLength &&
		g.has(gram(text)) && g.has(lastGram(text)) && g.has(gram(text[(len(text)-minTokenLength)/2:]))
}

// finder looks for many texts at once, in a time that hardly depends on how many.
type finder[T any] struct {
	values map[string]T
	// lengths are those of the texts that start with a gram, the longest first.
	lengths map[uint64][]int
	ends    gramSet
}

// newFinder returns a finder of the keys of values, but for those that are too short.
func newFinder[T any](values map[string]T) finder[T] {
	f := finder[T]{values: values, lengths: map[uint64][]int{}, ends: newGramSet(4 * len(values))}
	for text := range values {
		if len(text) >= minTokenLength {
			f.ends.add(gram(text))
			f.ends.add(lastGram(text))
			f.lengths[gram(text)] = append(f.lengths[gram(text)], len(text))
		}
	}
	for start, lengths := range f.lengths {
		slices.SortFunc(lengths, func(a, b int) int { return b - a })
		f.lengths[start] = slices.Compact(lengths)
	}
	return f
}

// all yields the start and the end of every match: from the left, and at one place the longest first.
func (f finder[T]) all(text string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for start := 0; start+minTokenLength <= len(text); start++ {
			first := gram(text[start:])
			if !f.ends.has(first) {
				continue
			}
			for _, length := range f.lengths[first] {
				end := start + length
				if end > len(text) || !f.ends.has(lastGram(text[:end])) {
					continue
				}
				if _, found := f.values[text[start:end]]; found && !yield(start, end) {
					return
				}
			}
		}
	}
}

// match is a part of a text that a finder knows, or a run of base64 that has one inside.
type match struct {
	start, end int
	// decoded is set for a run of base64.
	decoded string
}

// matches returns the matches in text that do not overlap, from the left. It looks under that many layers of base64.
func (f finder[T]) matches(text string, layers int) []match {
	var found []match
	done := 0
	lookUnder := func(end int) {
		if layers == 0 {
			return
		}
		for run := range base64Runs(text[done:end]) {
			if len(f.matches(run.decoded, layers-1)) > 0 {
				found = append(found, match{start: done + run.start, end: done + run.end, decoded: run.decoded})
			}
		}
	}
	for start, end := range f.all(text) {
		if start >= done {
			lookUnder(start)
			found, done = append(found, match{start: start, end: end}), end
		}
	}
	lookUnder(len(text))
	return found
}

// replace returns text with each match, also under base64, replaced by what with gives for its value.
func (f finder[T]) replace(text string, with func(T) string) string {
	var out strings.Builder
	done := 0
	for _, m := range f.matches(text, maxLayers) {
		out.WriteString(text[done:m.start])
		if m.decoded == "" {
			out.WriteString(with(f.values[text[m.start:m.end]]))
		} else {
			out.WriteString(base64.StdEncoding.EncodeToString([]byte(f.replace(m.decoded, with))))
		}
		done = m.end
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}
