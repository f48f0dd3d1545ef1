package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

const maxJSONValues = 500_000

var errNotMapping = errors.New("it must hold one mapping of names to values")

// ParseVarfile reads variables as JSON, YAML or, for any other name, dotenv.
func ParseVarfile(name string, text []byte) (*Node, error) {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".json":
		return parseJSON(text)
	case ".yml", ".yaml":
		documents, err := Parse(text)
		switch {
		case err != nil || len(documents) == 0:
			return nil, err
		case len(documents) > 1 || !documents[0].IsMapping():
			return nil, errNotMapping
		}
		return documents[0], nil
	default:
		return parseDotenv(text)
	}
}

func parseJSON(text []byte) (*Node, error) {
	if bytes.Count(text, []byte(",")) > maxJSONValues {
		return nil, fmt.Errorf("it passes the limit of %d values", maxJSONValues)
	}
	var variables map[string]any
	err := json.Unmarshal(text, &variables)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: it is not valid JSON", 1+bytes.Count(text[:syntax.Offset], []byte("\n")))
	}
	if err != nil || variables == nil {
		return nil, errNotMapping
	}
	return fromValue(variables, 0, false), nil
}

// Go's dotenv libraries expand ${NAME}, which here is a Garden template, and refuse lines that Node's skips.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	quoted := func(q string) string { return q + `(?:\\` + q + `|[^` + q + `])*` + q }
	value := quoted(`'`) + `|` + quoted(`"`) + `|` + quoted("`") + `|[^#\n]*`
	const name, separator, comment = `(?:export[ \t]+)?([\w.-]+)`, `(?:[ \t]*=|:[ \t])[ \t]*`, `[ \t]*(?:#.*)?`
	return regexp.MustCompile(`(?m)^[ \t]*` + name + separator + `(` + value + `)` + comment + `$`)
})

func parseDotenv(text []byte) (*Node, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not a text file")
	}
	n := &Node{shape: mapping}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	for _, match := range assignment().FindAllStringSubmatch(lines, -1) {
		value := strings.TrimSpace(match[2])
		if last := len(value) - 1; last > 0 && value[0] == value[last] && strings.ContainsAny(value[:1], "'\"`") {
			value = value[1:last]
			if match[2][0] == '"' {
				value = strings.ReplaceAll(strings.ReplaceAll(value, `\n`, "\n"), `\r`, "\r")
			}
		}
		n.set(match[1], &Node{value: value})
	}
	return n, nil
}

// An override ends at a comma that is not between double quotes.
var override = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:"[^"]*"|[^,])+`) })

// ParseOverrides reads the values of Garden's --var flags. A name with dots sets both the variable of that name and
// the one at that path.
func ParseOverrides(flags []string) *Node {
	var lines []string
	for _, flag := range flags {
		lines = append(lines, override().FindAllString(flag, -1)...)
	}
	n, _ := parseDotenv([]byte(strings.Join(lines, "\n"))) // an argument holds no NUL
	for _, name := range n.Keys() {
		parent, path := n, strings.Split(name, ".")
		for _, key := range path[:len(path)-1] {
			if !parent.Field(key).IsMapping() {
				parent.set(key, &Node{shape: mapping})
			}
			parent = parent.Field(key)
		}
		parent.set(path[len(path)-1], n.Field(name))
	}
	return n
}
