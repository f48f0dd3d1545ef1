package textfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestAYAMLErrorNamesTheLineAtFault(t *testing.T) {
	for name, text := range map[string]string{
		"a list item in a mapping":     "a: 1\nb: 2\n- c # here\nd: 3\n",
		"too little indentation":       "a:\n  b:\n    c: 1\n    d: 2\n   e: 3 # here\nf: 4\n",
		"a key in a list":              "# note\nusers:\n  - name: a\n  - name: b\n  c: 1 # here\n",
		"a bracket that is not closed": "a: 1\nb: [1,\n  2]\nc: [1, 2 # here\nd: 3\n",
		"a brace that is not closed":   "a: 1\nb: {c: 1 # here\n",
		"a stray bracket":              "a: 1\nb: 2\nc: ] # here\n",
		"a colon in a value":           "a: 1\nb: c: d # here\ne: 2\n",
		"a quote that is not closed":   "a: 1\nb: \"c # here\nd: 2\n",
		"in a second document":         "a: 1\n---\nb: 1\nc: 2\n- d # here\n",
		"on the first line":            "a: ] # here\nb: 2\n",
	} {
		before, _, _ := strings.Cut(text, "# here")
		want := fmt.Sprintf("line %d:", strings.Count(before, "\n")+1)
		if _, err := YAMLDocuments([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}
