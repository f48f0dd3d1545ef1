package outputs

import (
	"bytes"
	"encoding/json"
	"testing"
)

// encoding/json, by way of a tree, is the oracle.
func FuzzCanonical(f *testing.F) {
	for _, text := range []string{
		` {"b": [1, 2.50, -0, 1e2, true, null], "a": {"z": "", "y": {}}, "b": []} `, `{"\u0062": 1, "a": "<\u2028>"}`,
		`[12345678901234567890, 0.3333333333333333333333, 1E-7, 999999999999999, false]`, `1e999`, `"\ud800 \/ ö"`,
		"{\"\xff\": 1, \"\xfe\": 2}", `{"a" 1}`, `7`, "\"\x7f\"",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var tree any
		err := json.Unmarshal(text, &tree)
		want, _ := json.Marshal(tree)
		if got, ok := canonical(text); ok != (err == nil) || ok && !bytes.Equal(got, want) {
			t.Errorf("got %s, %t; want %s, %v", got, ok, want, err)
		}
	})
}
