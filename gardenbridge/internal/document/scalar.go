package document

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

var numberSyntax = sync.OnceValue(func() *regexp.Regexp {
	const decimal = `[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?`
	return regexp.MustCompile(`^(?:` + decimal + `|0o[0-7]+|0x[\da-fA-F]+|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$`)
})

// scalarOf follows YAML 1.2, as Garden does. The library also knows dates, 1_000, 0b1 and the octal 010, and
// takes a number that is too large for Go to be text.
func scalarOf(y *yaml.Node) any {
	plain := y.Style == 0
	switch tag := y.ShortTag(); {
	case tag == "!!null":
		return nil
	case tag == "!!bool":
		return strings.EqualFold(y.Value, "true")
	case (plain || tag == "!!int" || tag == "!!float") && numberSyntax().MatchString(y.Value):
		return number(y.Value)
	default:
		return y.Value
	}
}

// number returns the value of text that has numberSyntax. As in JavaScript, one that is too large is an infinity.
func number(text string) float64 {
	text = strings.ToLower(text)
	switch {
	case text == ".nan":
		return math.NaN()
	case strings.HasSuffix(text, ".inf"):
		text = strings.Replace(text, ".", "", 1)
	case strings.HasPrefix(text, "0x"):
		text += "p0"
	case strings.HasPrefix(text, "0o"):
		var value float64
		for _, digit := range text[2:] {
			value = value*8 + float64(digit-'0')
		}
		return value
	}
	value, _ := strconv.ParseFloat(text, 64)
	return value
}
