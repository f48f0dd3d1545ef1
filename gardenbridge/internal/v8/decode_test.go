package v8

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/unwilt/unwilt/internal/rig/seed"
)

// jsString is the source of a string: ASCII, Latin-1, or two-byte with surrogates, paired or not.
func jsString(t *rapid.T) string {
	highest := rapid.SampledFrom([]uint16{0x7F, 0xFF, 0xFFFF}).Draw(t, "highest")
	unit := rapid.Uint16Max(highest)
	if highest == 0xFFFF {
		unit = rapid.OneOf(unit, rapid.Uint16Range(0xD83C, 0xD83E), rapid.Uint16Range(0xDC00, 0xDFFF))
	}
	var text strings.Builder
	for _, u := range rapid.SliceOfN(unit, 0, 12).Draw(t, "units") {
		fmt.Fprintf(&text, `\u%04x`, u)
	}
	return fmt.Sprintf(`"%s".repeat(%d)`, &text, rapid.SampledFrom([]int{1, 1, 1, 40}).Draw(t, "repeats"))
}

// jsValue is the source of a value. keep remembers an object, and again gives a remembered one.
func jsValue(t *rapid.T, depth int) string {
	several := func(format func(i int) string) string {
		parts := make([]string, rapid.IntRange(0, 5).Draw(t, "count"))
		for i := range parts {
			parts[i] = format(i)
		}
		return strings.Join(parts, ",")
	}
	kinds := 10
	if depth == 0 {
		kinds = 5
	}
	switch kinds - rapid.IntRange(0, kinds).Draw(t, "kind") {
	case 0:
		return rapid.SampledFrom([]string{"null", "undefined", "true", "false", "NaN", "-Infinity", "2**31", "-(2**31)", "2**53"}).Draw(t, "constant")
	case 1:
		return fmt.Sprint(rapid.Int32().Draw(t, "int"))
	case 2:
		return fmt.Sprint(rapid.Float64().Draw(t, "float"))
	case 3:
		return fmt.Sprintf("keep(new Date(%d))", rapid.Int64Range(-1e9, 4e9).Draw(t, "seconds")*1000+123)
	case 4:
		return jsString(t)
	case 5, 6:
		return fmt.Sprintf("again(%d)", rapid.IntRange(0, 20).Draw(t, "which"))
	case 7:
		return "keep([" + several(func(int) string { return jsValue(t, depth-1) }) + "])"
	case 8:
		return "keep(Object.assign(new Array(7),{" + several(func(int) string {
			return rapid.SampledFrom([]string{"0", "1", "3", "6", "200", "named"}).Draw(t, "index") + ":" + jsValue(t, depth-1)
		}) + "}))"
	default:
		return "keep({" + several(func(i int) string {
			key := rapid.SampledFrom([]string{fmt.Sprintf(`%s+"k%d"`, jsString(t), i), "443", "4294967294", "-1", "1.5"}).Draw(t, "key")
			return "[" + key + "]:" + jsValue(t, depth-1)
		}) + "})"
	}
}

const oracle = `
const v8 = require("v8")
const answers = JSON.parse(require("fs").readFileSync(0, "utf8")).map((source) => {
  const kept = [], keep = (o) => (kept.push(o), o), again = (i) => kept[i % kept.length]
  const wire = v8.serialize(eval("(" + source + ")"))
  return { wire: wire.toString("base64"), json: JSON.stringify(v8.deserialize(wire)) ?? "null" }
})
process.stdout.write(JSON.stringify(answers))`

func needNode(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal("node is not on PATH")
		}
		t.Skip("node is not on PATH")
	}
}

func TestDecodeAgreesWithNode(t *testing.T) {
	needNode(t)
	generator := rapid.Custom(func(t *rapid.T) string { return jsValue(t, 4) })
	sources := make([]string, 1500)
	for n := range sources {
		sources[n] = seed.Example(t, generator, n)
	}
	input, _ := json.Marshal(sources)
	node := exec.CommandContext(t.Context(), "node", "-e", oracle)
	node.Stdin, node.Stderr = bytes.NewReader(input), t.Output()
	output, err := node.Output()
	var answers []struct {
		Wire []byte
		JSON string
	}
	if err != nil || json.Unmarshal(output, &answers) != nil || len(answers) != len(sources) {
		t.Fatalf("node gave %d answers: %v", len(answers), err)
	}
	var wires []byte
	for n, answer := range answers {
		wires = append(wires, answer.Wire...)
		value, err := Decode(answer.Wire)
		text, _ := json.Marshal(value)
		var got, want any
		if errors.Join(err, json.Unmarshal(text, &got), json.Unmarshal([]byte(answer.JSON), &want)) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("sample %d: %s\n got %s, %v\nwant %s", n, sources[n], text, err, answer.JSON)
		}
	}
	for feature, mark := range map[string]string{"a back-reference": "^\x01", "a sparse array": "a\x07", "padding": "\x00c", "a dense array": "$\x00\x02"} {
		if bytes.Count(wires, []byte(mark)) < 20 {
			t.Errorf("few samples have %s", feature)
		}
	}
}

func wire(body string) []byte { return []byte("\xff\x0f" + body) }

func varint(n uint64) string { return string(binary.AppendUvarint(nil, n)) }

// doubling is a list of n lists, each holding the one before it twice.
func doubling(first string, n uint64) string {
	var body strings.Builder
	body.WriteString("A" + varint(n+1) + "A\x01" + first + "$\x00\x01")
	for id := range n {
		body.WriteString("A\x02^" + varint(id+1) + "^" + varint(id+1) + "$\x00\x02")
	}
	return body.String() + "$\x00" + varint(n+1)
}

func nested(n int, inner string) string {
	return strings.Repeat("A\x01", n) + inner + strings.Repeat("$\x00\x01", n)
}

func TestDecodeReadsFormsThatNodeSeldomWrites(t *testing.T) {
	for body, want := range map[string]any{
		"S\x02\xc3\xb6":         "ö",
		"U\xff\xff\xff\xff\x0f": 4294967295.0,
		"A\x02-T$\x00\x02":      []any{nil, true},
	} {
		if got, err := Decode(wire(body)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q = %v, %v", body, got, err)
		}
	}
}

var refusals = map[string]struct {
	data  []byte
	cause string
}{
	"nothing":                      {nil, "empty"},
	"JSON":                         {[]byte(`{"ready":true}`), "not in Node's"},
	"an old version":               {[]byte("\xff\x09T"), "version 9"},
	"a string whose length lies":   {wire("\"" + varint(1<<32-1) + "a"), "ends early"},
	"an array whose length lies":   {wire("A" + varint(1<<32-1) + "T"), "ends early"},
	"a vast sparse array":          {wire("a" + varint(1<<32-1)), "limit"},
	"a length beyond 32 bits":      {wire("\"" + varint(1<<40)), "32 bits"},
	"deep nesting":                 {wire(strings.Repeat("A\x01", 100_000)), "deeper"},
	"depth through references":     {wire("A\x02" + nested(150, "T") + nested(150, "^\x01") + "$\x00\x02"), "deeper"},
	"a bomb of references":         {wire(doubling("T", 60)), "limit"},
	"a bomb of repeated text":      {wire(doubling("\""+varint(1<<16)+strings.Repeat("x", 1<<16), 12)), "limit"},
	"a cycle":                      {wire("A\x01^\x00$\x00\x01"), "unfinished"},
	"a reference to nothing":       {wire("^\x05"), "does not exist"},
	"a wrong count":                {wire("o{\x01"), "count"},
	"an object as a key":           {wire("oo{\x00T{\x01"), "name"},
	"half of a two-byte character": {wire("c\x01a"), "odd"},
	"a Map":                        {wire(";:\x00"), "plain data"},
	"junk at the end":              {wire("TT"), "after its end"},
}

func TestDecodeRefuses(t *testing.T) {
	for name, test := range refusals {
		if _, err := Decode(test.data); err == nil || !strings.Contains(err.Error(), test.cause) {
			t.Errorf("%s: error = %v, want %q", name, err, test.cause)
		}
	}
}

func samples(t testing.TB) (files [][]byte) {
	paths, _ := filepath.Glob("../../testdata/*/*.cache")
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, data)
	}
	if len(files) == 0 {
		t.Fatal("no samples")
	}
	return files
}

func TestAHalfWrittenFileNeverDecodes(t *testing.T) {
	for _, data := range samples(t) {
		for n := range data {
			if _, err := Decode(data[:n]); err == nil {
				t.Errorf("%d of %d bytes decoded", n, len(data))
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, data := range samples(f) {
		f.Add(data)
	}
	for _, test := range refusals {
		f.Add(test.data[:min(len(test.data), 1000)])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := Decode(data)
		if err != nil {
			return
		}
		if n := count(t, value, 0); n > maxValues {
			t.Errorf("it expands to %d values", n)
		}
	})
}

func count(t *testing.T, value any, depth int) int {
	n := 1
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			n += count(t, item, depth+1)
		}
	case map[string]any:
		for _, item := range v {
			n += count(t, item, depth+1)
		}
	case undefined:
		t.Fatal("undefined got out")
	}
	if depth > maxDepth {
		t.Fatal("it nests too deep")
	}
	return n
}
