// Package variables turns outputs into environment variables, and writes those for a shell or a file. Whatever a value
// holds, it stays text.
package variables

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// Set has each variable's value, in clear.
type Set map[string]string

// From returns a variable for each output: a string, a number or a bool as it is, and anything else as JSON.
func From(values []outputs.Typed) (Set, error) {
	set := Set{}
	for _, value := range values {
		text, err := value.Raw()
		if errors.Is(err, outputs.ErrNotText) {
			text, err = value.JSON()
		}
		if err != nil {
			return nil, err
		}
		if strings.ContainsRune(text, 0) {
			return nil, fmt.Errorf("the value for %s has a NUL character, which no variable can hold", value.Name)
		}
		set[value.Name] = text
	}
	return set, nil
}

// Over returns an environment with the variables in the place of any of the same names.
func (s Set) Over(environ []string) []string {
	environ = slices.DeleteFunc(slices.Clone(environ), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		_, replaced := s[name]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(s)) {
		environ = append(environ, name+"="+s[name])
	}
	return environ
}

// Format is a way to write variables.
type Format string

// Formats are all of them, the default first.
var Formats = []Format{"sh", "fish", "dotenv", "json"}

// Write returns the variables in a format, in order.
func (s Set) Write(format Format) string {
	if format == "json" {
		text, _ := json.MarshalIndent(s, "", "  ") // strings always encode
		return string(text) + "\n"
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s)) {
		switch value := s[name]; format {
		case "fish":
			fmt.Fprintf(&text, "set -gx %s '%s';\n", name, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value))
		case "dotenv":
			fmt.Fprintf(&text, "%s=%s\n", name, forDotenv(value))
		default:
			fmt.Fprintf(&text, "export %s='%s'\n", name, strings.ReplaceAll(value, `'`, `'\''`))
		}
	}
	return text.String()
}

// forDotenv prefers single quotes, on which the readers of such files agree. In double quotes it escapes as Docker
// Compose reads.
func forDotenv(value string) string {
	if !strings.ContainsAny(value, "'\\\r\n") {
		return "'" + value + "'"
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\n", `\n`, "\r", `\r`).Replace(value) + `"`
}
