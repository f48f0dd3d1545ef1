package terraform

import (
	"fmt"
	"strings"
	"testing"
)

func BenchmarkParseState(b *testing.B) {
	repeat := func(n int, format string) []string {
		items := make([]string, n)
		for i := range items {
			items[i] = strings.ReplaceAll(format, "#", fmt.Sprintf("%08d", i))
		}
		return items
	}
	someOutputs := func(n int) string {
		return strings.Join(repeat(n, `"o#": {"value": "projects/demo/things/#", "type": "string"}`), ",\n")
	}
	attributes := "{" + strings.Repeat("\n            \"attribute\": \"projects/demo/others/#\",", 40) + `"id": "projects/demo/things/#"}`
	source := resource("data", "google_client_config", `{"access_token": "ya29.abcdefgh"}`)
	for name, text := range map[string][]byte{
		"outputs=1000":    state(someOutputs(1000), source),
		"outputs=10000":   state(someOutputs(10_000), source),
		"managed=50MB":    state(someOutputs(20), repeat(20_000, resource("managed", "thing", attributes))...),
		"data=50MB":       state(someOutputs(20), repeat(20_000, resource("data", "thing", attributes))...),
		"carried=10000":   state(someOutputs(10_000), repeat(10_000, resource("data", "thing", `{"id": "projects/demo/things/#"}`))...),
		"tinyValues=15MB": state(`"many": {"value": [` + strings.Repeat("1,", 7_500_000) + `1]}`),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := parseState(inMemory(text), "."); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
