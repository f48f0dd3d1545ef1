package v8

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unwilt/unwilt/internal/rig/seed"
)

func plainValue(depth int) *rapid.Generator[any] {
	text := rapid.OneOf(
		rapid.String(),
		rapid.SampledFrom([]string{"", "é", "日本語 🌱", "\uFEFFmarked", "\x00", "\u2028", strings.Repeat("ü", 9000)}),
	)
	choices := []*rapid.Generator[any]{
		rapid.SampledFrom([]any{nil, true, false, 1.0 / 3, 1e21, 5e-324, float64(1 << 31), math.Copysign(0, -1)}),
		rapid.Map(rapid.Int64(), func(n int64) any { return float64(n) }),
		rapid.Float64().AsAny(),
		text.AsAny(),
	}
	if depth == 0 {
		return rapid.OneOf(choices...)
	}
	key := rapid.OneOf(text, rapid.SampledFrom([]string{
		"0", "443", "007", "-1", "1.5", "4294967294", "4294967295", "__proto__", "constructor", "length",
	}))
	inner := plainValue(depth - 1)
	containers := rapid.OneOf(rapid.SliceOfN(inner, 0, 5).AsAny(), rapid.MapOfN(key, inner, 0, 5).AsAny())
	return rapid.OneOf(containers, rapid.OneOf(choices...))
}

// The strict comparison also tells -0 from 0, and a key named __proto__ from a prototype.
const readingOracle = `
const v8 = require("v8"), { isDeepStrictEqual } = require("util")
const wrong = JSON.parse(require("fs").readFileSync(0, "utf8")).flatMap(({ Wire, JSON: text, Time }, seed) => {
  const want = { value: JSON.parse(text), time: new Date(Time) }
  return isDeepStrictEqual(v8.deserialize(Buffer.from(Wire, "base64")), want) ? [] : [seed]
})
process.stdout.write(JSON.stringify(wrong))`

func TestNodeReadsWhatEncodeWrites(t *testing.T) {
	needNode(t)
	type sample struct {
		Wire []byte
		JSON string
		Time int64
	}
	values := []any{json.Number("1e999"), json.Number("0." + strings.Repeat("3", 150)), make([]any, 300)}
	generator := rapid.Map(plainValue(4), func(value any) []any { return []any{value} })
	for n := range 1500 {
		values = append(values, seed.Example(t, generator, n)[0])
	}
	var samples []sample
	for n, value := range values {
		when := time.Unix(int64(n)*1e6, 123_456_789)
		wire, err := Encode(map[string]any{"value": value, "time": when})
		text, jsonErr := json.Marshal(value)
		if err != nil || jsonErr != nil {
			t.Fatalf("sample %d: %v, %v", n, err, jsonErr)
		}
		samples = append(samples, sample{wire, string(text), when.UnixMilli()})
	}
	input, _ := json.Marshal(samples)
	node := exec.CommandContext(t.Context(), "node", "-e", readingOracle)
	node.Stdin, node.Stderr = bytes.NewReader(input), t.Output()
	if wrong, err := node.Output(); err != nil || string(wrong) != "[]" {
		t.Errorf("Node reads these samples otherwise: %s, %v", wrong, err)
	}
}

func TestDecodeUndoesEncode(t *testing.T) {
	generator := plainValue(4)
	seed.Check(t, func(t *rapid.T) {
		want := generator.Draw(t, "value")
		wire, err := Encode(want)
		got, decodeErr := Decode(wire)
		if err != nil || decodeErr != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v: %v, %v", got, err, decodeErr)
		}
	})
}

func TestEncodeRefusesJustWhatDecodeWould(t *testing.T) {
	nest := func(levels int) (value any) {
		for range levels {
			value = []any{value}
		}
		return value
	}
	for name, test := range map[string]struct {
		value any
		want  error
	}{
		"the deepest value": {nest(maxDepth), nil},
		"a deeper one":      {map[string]any{"a": nest(maxDepth)}, errDeep},
		"the most values":   {make([]any, maxValues-1), nil},
		"one more":          {make([]any, maxValues), errLarge},
		"another Go type":   {[]any{1}, errNotPlain},
		"text for a number": {json.Number("one"), errNotPlain},
	} {
		wire, err := Encode(test.value)
		if err == nil {
			_, err = Decode(wire)
		}
		if !errors.Is(err, test.want) {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}
