package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/gardenbridge/internal/template"
)

func parse(t *testing.T, name, text string) *Node {
	t.Helper()
	n, err := ParseVarfile(name, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func scopeOf(variables Variables) Scope {
	return NewScope(variables, template.Current, func([]string) (any, error) { return nil, errors.New("is unknown") })
}

// show returns n as JSON, or "unknown".
func show(s Scope, n *Node) string {
	value, err := s.Value(n)
	if err != nil {
		return "unknown"
	}
	text, _ := json.Marshal(value)
	return string(text)
}

func TestFormats(t *testing.T) {
	for _, test := range []struct{ name, text, want string }{
		{"v.yml", "a: yes\nb: 010\nc: 1_000\nd: 2027-01-05\ne: 0x1F\nf: ~\ng: '1'\nh: TRUE", `{"a":"yes","b":10,"c":"1_000","d":"2027-01-05","e":31,"f":null,"g":"1","h":true}`},
		{"v.YAML", "x: &x {a: 1, b: 1}\ny: {a: 2, <<: *x}\nz: {<<: [{b: 3}, *x], a: 4}", `{"x":{"a":1,"b":1},"y":{"a":2,"b":1},"z":{"a":4,"b":3}}`},
		{"v.yml", "# nothing", "null"},
		{"v.json", `{"a": [1, "${'b'}"]}`, `{"a":[1,"b"]}`},
		{"garden.env", "# note\r\nexport A = 1 # one\r\nnot a pair\nB=\nC='x # y'\nD=\"1\\n2\n3\"\nE=$HOME${'!'}\nf.g-h: i\nA=2", `{"A":"2","B":"","C":"x # y","D":"1\n2\n3","E":"$HOME!","f.g-h":"i"}`},
	} {
		if got := show(scopeOf(nil), parse(t, test.name, test.text)); got != test.want {
			t.Errorf("%q\n got %s\nwant %s", test.text, got, test.want)
		}
	}
}

func TestBadVarfilesAreRefusedWithoutQuotingThem(t *testing.T) {
	for name, text := range map[string]string{
		"list.yml": "- hunter2", "two.yml": "a: 1\n---\nb: hunter2", "twice.yml": "hunter2: 1\nhunter2: 2",
		"broken.json": `{"a": hunter2}`, "text.json": `"hunter2"`, "empty.json": "", "binary.env": "hunter2\x00",
	} {
		if _, err := ParseVarfile(name, []byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}

func TestVariables(t *testing.T) {
	for name, test := range map[string]struct{ project, environment, want string }{
		"the inner level wins":            {"x: 1", "x: 2", "2"},
		"null wins too":                   {"x: 1", "x: null", "null"},
		"mappings and lists merge":        {"x: {a: 1, l: [1, 2]}", "x: {b: 2, l: [3]}", `{"a":1,"b":2,"l":[3,2]}`},
		"a neighbour":                     {"x: ${var.y}\ny: 1", "", "1"},
		"the outer level before that":     {"y: outer", "x: ${var.y}\ny: inner", `"outer"`},
		"its own name is the outer value": {"x: a", "x: ${var.x}-b", `"a-b"`},
		"its own name, with no outer one": {"x: ${var.x || 'a'}", "", `"a"`},
		"a cycle":                         {"x: ${var.y}\ny: ${var.x}", "", "unknown"},
		"an unknown hides what is below":  {"x: 1", "x: ${secrets.x}", "unknown"},
		"an unknown below is hidden":      {"x: ${secrets.x}", "x: 1", "1"},
		"a broken variable is not absent": {"y: ${var.absent}\nx: ${var.y || 1}", "", "unknown"},
		"an unknown neighbour is no harm": {"y: {a: 1, b: '${secrets.x}'}\nx: ${var.y.a}", "", "1"},
		"an escape is undone only once":   {"y: $${a}\nx: ${var.y}", "", `"${a}"`},
		"$merge overrides what is before": {"y: {a: 2, b: 2}\nx: {a: 1, $merge: '${var.y}', b: 3}", "", `{"a":2,"b":3}`},
		"an unknown $merge before":        {"$merge: ${secrets.x}\nx: 1", "", "1"},
		"an unknown $merge after":         {"x: 1\n$merge: ${secrets.x}", "", "unknown"},
		"an unknown $merge may add it":    {"x: 1", "$merge: ${secrets.x}", "unknown"},
		"$if":                             {"x: {$if: '${1 == 2}', $then: a, $else: b}", "", `"b"`},
		"$if without $else":               {"x: 1", "x: {$if: false, $then: 2}", "1"},
		"$forEach":                        {"x: {$forEach: [1], $return: a}", "", "unknown"},
		"an index":                        {"y: [a, b]\nx: ${var.y[2] || var.y[1]}", "", `"b"`},
		"an index after $concat":          {"y: [{$concat: [a, b]}, c]\nx: ${var.y[1]}", "", "unknown"},
	} {
		variables := Variables{}.With(parse(t, "p.yml", test.project)).With(parse(t, "e.yml", test.environment))
		if got := show(scopeOf(variables), &Node{value: "${var.x}"}); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestVariablesThatExplodeAreUnknown(t *testing.T) {
	for _, step := range []string{"v%d: ${var.v%[2]d}${var.v%[2]d}\n", "v%d: ['${var.v%[2]d}', '${var.v%[2]d}']\n", "v%d: ${var.v%[2]d && var.v%[2]d}\n"} {
		for _, depth := range []int{50, 500} {
			var text strings.Builder
			for i := range depth {
				fmt.Fprintf(&text, step, i, i+1)
			}
			fmt.Fprintf(&text, "v%d: x", depth)
			_, err := scopeOf(Variables{}.With(parse(t, "v.yml", text.String()))).Value(&Node{value: "${var.v0}"})
			if !errors.Is(err, errBudget) {
				t.Errorf("%d times %q: error = %v", depth, step, err)
			}
		}
	}
}
