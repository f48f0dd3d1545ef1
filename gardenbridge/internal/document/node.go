// Package document reads Garden's YAML and varfiles into trees, and evaluates them lazily as Garden does, so
// that one value that cannot be known spoils nothing beside it. Errors hold no value of a variable.
package document

import (
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/unwilt/unwilt/gardenbridge/internal/template"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

type shape int

const (
	scalar shape = iota
	list
	mapping
	patches // items are versions of one value, each patching the one before
	unknown
)

// Node is a value as written. It is immutable. A nil Node is a value that is not there.
type Node struct {
	line   int
	shape  shape
	value  any
	final  bool // value came out of a template, so it is not one
	items  []*Node
	keys   []string
	fields map[string]*Node
	// err says why the value is unknown; in a mapping, why it may have more keys.
	err error
}

// Unknown returns a Node whose evaluation fails with err.
func Unknown(err error) *Node { return &Node{shape: unknown, err: err} }

// Patched returns the JSON merge patch of versions, first to last.
func Patched(versions []*Node) *Node {
	if len(versions) == 1 {
		return versions[0]
	}
	return &Node{shape: patches, items: versions, line: versions[len(versions)-1].line}
}

// Parse returns the documents of a YAML file, without the empty ones.
func Parse(text []byte) ([]*Node, error) {
	documents, err := textfile.YAMLDocuments(text)
	if err != nil {
		return nil, err
	}
	var nodes []*Node
	for _, document := range documents {
		n, err := fromYAML(document)
		if err != nil {
			return nil, err
		}
		if !n.IsNull() {
			nodes = append(nodes, n)
		}
	}
	return nodes, nil
}

func fromYAML(y *yaml.Node) (*Node, error) {
	if y.Alias != nil {
		return fromYAML(y.Alias)
	}
	n := &Node{line: y.Line}
	for _, child := range y.Content {
		item, err := fromYAML(child)
		if err != nil {
			return nil, err
		}
		n.items = append(n.items, item)
	}
	switch y.Kind {
	case yaml.SequenceNode:
		n.shape = list
	case yaml.MappingNode:
		return pairUp(y, n.items)
	default:
		n.value = scalarOf(y)
	}
	return n, nil
}

func pairUp(y *yaml.Node, items []*Node) (*Node, error) {
	n := &Node{line: y.Line, shape: mapping}
	written := map[string]bool{}
	for i := 0; i+1 < len(items); i += 2 {
		key, value := y.Content[i], items[i+1]
		name, _ := template.Text(items[i].value)
		switch {
		case key.Tag == "!!merge":
			for _, source := range append([]*Node{value}, value.items...) {
				for _, k := range source.keys {
					if n.fields[k] == nil {
						n.set(k, source.fields[k])
					}
				}
			}
		case written[name]:
			return nil, fmt.Errorf("line %d: a key appears twice in one mapping", key.Line)
		default:
			written[name] = true
			value.line = key.Line
			n.set(name, value)
		}
	}
	return n, nil
}

// fromValue wraps a value of encoding/json.
func fromValue(value any, line int, final bool) *Node {
	n := &Node{line: line, final: final}
	switch v := value.(type) {
	case []any:
		n.shape = list
		for _, item := range v {
			n.items = append(n.items, fromValue(item, line, final))
		}
	case map[string]any:
		n.shape = mapping
		for _, key := range slices.Sorted(maps.Keys(v)) {
			n.set(key, fromValue(v[key], line, final))
		}
	default:
		n.value = v
	}
	return n
}

func (n *Node) set(key string, value *Node) {
	if n.fields == nil {
		n.fields = map[string]*Node{}
	}
	if n.fields[key] == nil {
		n.keys = append(n.keys, key)
	}
	n.fields[key] = value
}

// Line returns the line of the value's key, or of the value; 0 if it has none.
func (n *Node) Line() int {
	if n == nil {
		return 0
	}
	return n.line
}

// IsNull reports whether the value is null or not there.
func (n *Node) IsNull() bool { return n == nil || n.shape == scalar && n.value == nil }

// IsMapping reports whether the value is written as a mapping.
func (n *Node) IsMapping() bool { return n != nil && n.shape == mapping }

// Field returns what is written under key, without evaluating anything.
func (n *Node) Field(key string) *Node {
	switch {
	case n == nil:
		return nil
	case n.fields[key] == nil && n.err != nil:
		return &Node{shape: unknown, err: n.err, line: n.line}
	default:
		return n.fields[key]
	}
}

// Keys returns the keys of a mapping, in the order written.
func (n *Node) Keys() []string {
	if n == nil {
		return nil
	}
	return n.keys
}

// Items returns the items of a list.
func (n *Node) Items() []*Node {
	if n == nil || n.shape != list {
		return nil
	}
	return n.items
}

// Written returns a scalar as it is written, templates and all; "" for anything else.
func (n *Node) Written() string {
	if n.IsNull() || n.shape == mapping || n.shape == list || n.shape == unknown {
		return ""
	}
	if n.shape == patches {
		return n.items[len(n.items)-1].Written()
	}
	text, _ := template.Text(n.value)
	return text
}

// Doubted returns a mapping with the same keys, all unknown: settings that may or may not apply.
func (n *Node) Doubted(err error) *Node {
	doubted := &Node{line: n.line, shape: mapping, err: n.err}
	for _, key := range n.keys {
		doubted.set(key, &Node{shape: unknown, err: err, line: n.fields[key].line})
	}
	return doubted
}

// References calls found with each path that a template in the tree mentions.
func (n *Node) References(found func(path []string)) {
	if n == nil {
		return
	}
	if text, ok := n.value.(string); ok && template.IsTemplate(text) {
		for _, path := range template.References(text) {
			found(path)
		}
	}
	for _, item := range n.items {
		item.References(found)
	}
	for _, field := range n.fields {
		field.References(found)
	}
}
