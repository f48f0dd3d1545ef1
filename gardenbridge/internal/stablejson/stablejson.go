// Package stablejson writes JSON byte for byte as Garden does before it hashes a value: as JavaScript's
// JSON.stringify, with keys in JavaScript's order of strings. encoding/json differs in that order, in what it
// escapes, and in the sign of zero.
package stablejson

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Append appends a value of encoding/json to text. What JSON cannot hold becomes null, as in JavaScript.
func Append(text []byte, value any) []byte {
	switch v := value.(type) {
	case bool:
		return strconv.AppendBool(text, v)
	case float64:
		return appendNumber(text, v)
	case string:
		return appendString(text, v)
	case []any:
		text = append(text, '[')
		for i, item := range v {
			if i > 0 {
				text = append(text, ',')
			}
			text = Append(text, item)
		}
		return append(text, ']')
	case map[string]any:
		text = append(text, '{')
		for i, key := range slices.SortedFunc(maps.Keys(v), compareUTF16) {
			if i > 0 {
				text = append(text, ',')
			}
			text = append(appendString(text, key), ':')
			text = Append(text, v[key])
		}
		return append(text, '}')
	default:
		return append(text, "null"...)
	}
}

func compareUTF16(a, b string) int {
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}

func appendNumber(text []byte, number float64) []byte {
	if number == 0 {
		return append(text, '0')
	}
	digits, err := json.Marshal(number)
	if err != nil {
		return append(text, "null"...)
	}
	return append(text, digits...)
}

func appendString(text []byte, s string) []byte {
	const special, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	text = append(text, '"')
	for _, r := range s {
		switch i := strings.IndexRune(special, r); {
		case i >= 0:
			text = append(text, '\\', letters[i])
		case r < ' ':
			text = fmt.Appendf(text, `\u%04x`, r)
		default:
			text = append(text, string(r)...)
		}
	}
	return append(text, '"')
}
