package setup

import (
	"fmt"
	"iter"
	"regexp"
	"sync"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// Limits on a devcontainer.json. The parser has none: it recurses, and keeps some hundred bytes for each value.
const (
	maxJSONSize   = textfile.MiB
	maxJSONDepth  = 200
	maxJSONValues = 10_000
)

var jsonToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"?|//[^\n]*|/\*.*?(?:\*/|\z)|[][{},\n]`)
})

// jsonTokens yields each string, comment, bracket, comma and line break, with the offset of its end.
func jsonTokens(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for end := 0; ; {
			found := jsonToken().FindStringIndex(text[end:])
			if found == nil || !yield(end+found[1], text[end+found[0]:end+found[1]]) {
				return
			}
			end += found[1]
		}
	}
}

func checkJSONLimits(text string) error {
	depth, values := 0, 0
	for _, token := range jsonTokens(text) {
		switch token {
		case "[", "{":
			depth++
			values++
		case "]", "}":
			depth--
		case ",":
			values++
		}
		if depth > maxJSONDepth {
			return fmt.Errorf("it nests deeper than the limit of %d levels", maxJSONDepth)
		}
		if values > maxJSONValues {
			return fmt.Errorf("it has more than the limit of %d values", maxJSONValues)
		}
	}
	return nil
}
