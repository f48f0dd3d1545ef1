package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// source is YAML text in which the parser's positions can be looked up. The parser gives only where a node
// starts, so the ends are worked out here; verify catches a wrong guess.
type source string

const blanks = " \t\r\n"

// splice sets one field by replacing or inserting as few bytes as it can, in the style of their surroundings.
func splice(text string, f Field) (string, error) {
	documents, err := textfile.YAMLDocuments([]byte(text))
	if err != nil || len(documents) == 0 {
		return "", errUnsafeEdit
	}
	list := valueOf(documents[0], f.list)
	if list == nil {
		return "", errUnsafeEdit
	}
	i := slices.IndexFunc(list.Content, func(entry *yaml.Node) bool {
		name := valueOf(entry, "name")
		return name != nil && cmp.Or(name.Alias, name).Value == f.name
	})
	if i < 0 {
		return "", errors.New("the file has no such entry")
	}
	return source(text).set(list.Content[i], f.path, f.value.Reveal()), nil
}

func (s source) set(mapping *yaml.Node, path []string, value string) string {
	key, node := pairOf(mapping, path[0])
	rest := path[1:]
	switch {
	case node == nil:
		return s.insert(mapping, path, value)
	case node.Kind == yaml.MappingNode && len(rest) > 0:
		return s.set(node, rest, value)
	case node.Kind == yaml.AliasNode && len(rest) > 0:
		// The anchor belongs to another entry, so this one gets a key of its own on top of it.
		start, end := s.span(node)
		return s.replace(start, end, "{<<: *"+node.Value+" , "+rest[0]+": "+nested(rest[1:], value)+"}")
	case node.Tag == "!!null" && node.Value == "":
		_, end := s.span(key)
		end += strings.IndexByte(string(s[end:]), ':') + 1
		return s.replace(end, end, " "+nested(rest, value))
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && strings.TrimSpace(node.Value) != "":
		return s.setBlock(node, value)
	}
	start, end := s.span(node)
	if len(rest) > 0 || node.Style&yaml.DoubleQuotedStyle != 0 || node.Tag == "!!null" {
		return s.replace(start, end, nested(rest, value))
	}
	if node.Style&yaml.SingleQuotedStyle != 0 {
		return s.replace(start, end, "'"+strings.ReplaceAll(value, "'", "''")+"'")
	}
	return s.replace(start, end, plainOrQuoted(value))
}

// setBlock replaces the text of a | or > scalar.
func (s source) setBlock(node *yaml.Node, value string) string {
	header := s.start(node)
	start := s.skip(s.lineEnd(header), blanks)
	end := s.afterWords(start, node.Value)
	if strings.HasSuffix(node.Value, "\n") {
		// A block in this style would add a newline to the value.
		return s.replace(header, end, quoted(value))
	}
	return s.replace(start, end, value)
}

// insert adds a key to a mapping: first, or after a merge, because kubectl lets the later key win.
func (s source) insert(mapping *yaml.Node, path []string, value string) string {
	_, merged := pairOf(mapping, "<<")
	for merged != nil && len(merged.Content) > 0 {
		merged = merged.Content[len(merged.Content)-1]
	}
	if mapping.Style&yaml.FlowStyle != 0 {
		pair := quoted(path[0]) + ": " + nested(path[1:], value)
		if merged != nil {
			_, end := s.span(merged)
			return s.replace(end, end, " , "+pair)
		}
		if len(mapping.Content) > 0 {
			pair += ", "
		}
		open := s.start(mapping) + 1
		return s.replace(open, open, pair)
	}
	pair := path[0] + ": " + nested(path[1:], value)
	newline := "\n"
	if strings.Contains(string(s), "\r\n") {
		newline = "\r\n"
	}
	first := mapping.Content[0]
	newline += strings.Repeat(" ", first.Column-1)
	if merged != nil {
		end := s.lineEnd(s.offset(merged))
		return s.replace(end, end, newline+pair)
	}
	return s.replace(s.offset(first), s.offset(first), pair+newline)
}

// span returns where a scalar or an alias starts and ends, without its anchor or tag.
func (s source) span(node *yaml.Node) (start, end int) {
	start = s.start(node)
	switch {
	case node.Kind == yaml.AliasNode:
		return start, min(start+1+len(node.Value), len(s))
	case node.Style&yaml.DoubleQuotedStyle != 0:
		for end = start + 1; end < len(s) && s[end] != '"'; end++ {
			if s[end] == '\\' {
				end++
			}
		}
		return start, min(end+1, len(s))
	case node.Style&yaml.SingleQuotedStyle != 0:
		for end = start + 1; end < len(s) && (s[end] != '\'' || strings.HasPrefix(string(s[end:]), "''")); end++ {
			if s[end] == '\'' {
				end++
			}
		}
		return start, min(end+1, len(s))
	default:
		return start, s.afterWords(start, node.Value)
	}
}

// afterWords returns the end of unquoted text, which may be folded over several lines.
func (s source) afterWords(at int, value string) int {
	for word := range strings.FieldsSeq(value) {
		at = min(s.skip(at, blanks)+len(word), len(s))
	}
	return at
}

// start returns where a node's content begins, after its anchor and tag.
func (s source) start(node *yaml.Node) int {
	at := s.offset(node)
	for at < len(s) && (s[at] == '&' || s[at] == '!') {
		length := strings.IndexAny(string(s[at:]), blanks)
		if length < 0 {
			return len(s)
		}
		at = s.skip(at+length, blanks)
	}
	return at
}

// offset turns the parser's line and column, which count characters, into a byte offset.
func (s source) offset(node *yaml.Node) int {
	at := 0
	for range node.Line - 1 {
		at = s.lineEnd(at)
		_, size := utf8.DecodeRuneInString(string(s[at:]))
		if strings.HasPrefix(string(s[at:]), "\r\n") {
			size = 2
		}
		at += size
	}
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(string(s[at:]))
		at += size
	}
	return at
}

func (s source) lineEnd(at int) int {
	if i := strings.IndexAny(string(s[at:]), "\r\n\u0085\u2028\u2029"); i >= 0 {
		return at + i
	}
	return len(s)
}

func (s source) skip(at int, characters string) int {
	return len(s) - len(strings.TrimLeft(string(s[at:]), characters))
}

func (s source) replace(start, end int, with string) string {
	return string(s[:min(start, len(s))]) + with + string(s[min(end, len(s)):])
}

// nested writes value under the keys of path, in a form that is both YAML and JSON.
func nested(path []string, value string) string {
	if len(path) == 0 {
		return quoted(value)
	}
	return "{" + quoted(path[0]) + ": " + nested(path[1:], value) + "}"
}

func quoted(value string) string {
	data, _ := json.Marshal(value) // a string always encodes
	return string(data)
}

// plainOrQuoted leaves value bare if it reads back as the same string, in a block and in a flow.
func plainOrQuoted(value string) string {
	var back []any
	err := sigsyaml.Unmarshal([]byte("["+value+"]"), &back)
	if err == nil && len(back) == 1 && back[0] == value && !strings.HasSuffix(value, ":") {
		return value
	}
	return quoted(value)
}
