package document

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge/internal/template"
)

// Limits on one Scope, since variables that refer to each other can grow without bound.
const (
	maxSteps     = 200_000
	bytesPerStep = 64
	maxChain     = 64 // templates that wait for one another
)

var (
	errBudget    = fmt.Errorf("takes more than the limit of %d steps or %d levels to evaluate", maxSteps, maxChain)
	errCircular  = errors.New("it refers to itself")
	errStructure = errors.New("it uses $forEach, $concat, $merge or $if in a way that unwilt does not evaluate")
	errType      = errors.New("it has a type that Garden does not accept there")
)

// Scope evaluates Nodes. It has a budget of work and is for one goroutine, so make one for each task.
type Scope struct {
	variables Variables
	*run
}

type run struct {
	dialect template.Dialect
	context template.Lookup
	steps   int
	waiting []*Node
}

// NewScope returns a Scope that asks context for every reference but var and variables.
func NewScope(variables Variables, dialect template.Dialect, context template.Lookup) Scope {
	return Scope{variables, &run{dialect: dialect, context: context}}
}

func (s Scope) spend(steps int) bool {
	s.steps += steps
	return s.steps <= maxSteps
}

func (s Scope) lookup(path []string) (any, error) {
	if !s.spend(1 + len(s.variables)) {
		return nil, errBudget
	}
	if path[0] == "var" || path[0] == "variables" {
		return s.variable(path[1:])
	}
	return s.context(path)
}

func (n *Node) failed(err error) *Node { return &Node{shape: unknown, err: err, line: n.line} }

// Open evaluates the top of n, after which Field, Keys, Items and IsNull tell what Garden would see.
func (s Scope) Open(n *Node) *Node {
	switch {
	case n == nil || n.final:
		return n
	case n.shape == patches:
		return s.patch(n)
	case n.shape == mapping:
		return s.expand(n)
	}
	text, _ := n.value.(string)
	switch {
	case !template.IsTemplate(text):
		return n
	case slices.Contains(s.waiting, n):
		return n.failed(errCircular)
	case len(s.waiting) >= maxChain || !s.spend(1+len(text)/bytesPerStep):
		return n.failed(fmt.Errorf("it %w", errBudget))
	}
	s.waiting = append(s.waiting, n)
	value, err := template.Evaluate(text, s.dialect, s.lookup)
	s.waiting = s.waiting[:len(s.waiting)-1]
	switch {
	case errors.Is(err, template.ErrOmitted):
		return nil
	case err != nil:
		return n.failed(err)
	}
	return fromValue(value, n.line, true)
}

// expand applies $if and $merge.
func (s Scope) expand(n *Node) *Node {
	switch {
	case n.fields["$forEach"] != nil || isConcat(n):
		return n.failed(errStructure)
	case n.fields["$if"] != nil:
		return s.choose(n)
	case n.fields["$merge"] != nil:
		return s.merge(n)
	default:
		return n
	}
}

func (s Scope) choose(n *Node) *Node {
	switch condition, err := s.Value(n.fields["$if"]); {
	case err != nil:
		return n.failed(err)
	case condition == true:
		return s.Open(n.fields["$then"])
	case condition == false:
		return s.Open(n.fields["$else"])
	default:
		return n.failed(errStructure)
	}
}

func (s Scope) merge(n *Node) *Node {
	merged := &Node{line: n.line, shape: mapping}
	s.spend(len(n.keys))
	for _, key := range n.keys {
		if key != "$merge" {
			merged.set(key, n.fields[key])
			continue
		}
		source := s.Open(n.fields[key])
		if source != nil && source.err == nil && source.shape != mapping {
			source = n.failed(errStructure)
		}
		if source != nil && source.err != nil {
			merged = merged.Doubted(source.err)
			merged.err = source.err
		}
		for _, k := range source.Keys() {
			merged.set(k, source.fields[k])
		}
	}
	return merged
}

func (s Scope) patch(n *Node) *Node {
	var versions []*Node
	for _, item := range slices.Backward(n.items) {
		opened := s.Open(item)
		// A null takes the key out, so that its default applies. Garden keeps it if the first version is null too.
		if opened.IsNull() && item != n.items[0] && (!item.IsNull() || !n.items[0].IsNull()) {
			return nil
		}
		if !opened.IsMapping() {
			return opened
		}
		versions = append(versions, opened)
	}
	slices.Reverse(versions)
	merged := &Node{line: n.line, shape: mapping}
	for _, version := range versions {
		if version.err != nil {
			merged.err = version.err
		}
		for _, key := range version.keys {
			var values []*Node
			for _, v := range versions {
				if value := v.Field(key); value != nil {
					values = append(values, value)
				}
			}
			merged.set(key, Patched(values))
		}
	}
	return merged
}

// Get returns the opened Node at path below n; nil if there is none.
func (s Scope) Get(n *Node, path ...string) *Node {
	n = s.Open(n)
	for _, key := range path {
		if n == nil {
			return nil
		}
		switch i, err := strconv.Atoi(key); {
		case n.shape == scalar:
			return n.failed(errType)
		case n.shape != list:
			n = s.Open(n.Field(key))
		case key == "length" || slices.ContainsFunc(n.items, isConcat):
			return n.failed(errStructure)
		case err != nil || i < 0 || i >= len(n.items):
			return nil
		default:
			n = s.Open(n.items[i])
		}
	}
	return n
}

func isConcat(item *Node) bool { return item.fields["$concat"] != nil }

// Err returns why an opened Node is unknown, or why a mapping may have keys beyond its Keys.
func (n *Node) Err() error {
	if n == nil {
		return nil
	}
	return n.err
}

// Value evaluates all of n to a value of encoding/json, which the caller owns.
func (s Scope) Value(n *Node) (any, error) {
	n = s.Open(n)
	if n == nil || n.err != nil {
		return nil, n.Err()
	}
	if text, _ := n.value.(string); !s.spend(1 + len(text)/bytesPerStep) {
		return nil, fmt.Errorf("it %w", errBudget)
	}
	var err error
	switch n.shape {
	case list:
		items := make([]any, len(n.items))
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = s.Value(n.items[i])
		}
		return items, err
	case mapping:
		fields := map[string]any{}
		for i := 0; i < len(n.keys) && err == nil; i++ {
			if field := s.Open(n.fields[n.keys[i]]); field != nil {
				fields[n.keys[i]], err = s.Value(field)
			}
		}
		return fields, err
	default:
		return n.value, nil
	}
}

// Text evaluates n to a string; "" if it is null or not there.
func (s Scope) Text(n *Node) (string, error) {
	value, err := s.Value(n)
	if err != nil || value == nil {
		return "", err
	}
	if text, ok := template.Text(value); ok && value != true && value != false {
		return text, nil
	}
	return "", errType
}

// Texts evaluates n to a list of strings; nil if it is null or not there.
func (s Scope) Texts(n *Node) ([]string, error) {
	n = s.Open(n)
	if n.IsNull() || n.err != nil {
		return nil, n.Err()
	}
	if n.shape != list {
		return nil, errType
	}
	texts := []string{}
	for _, item := range n.items {
		text, err := s.Text(item)
		if err != nil {
			return nil, err
		}
		if text != "" {
			texts = append(texts, text)
		}
	}
	return texts, nil
}

// Bool evaluates n to a boolean; false if it is null or not there. Garden's schemas take "true" for true.
func (s Scope) Bool(n *Node) (bool, error) {
	value, err := s.Value(n)
	if err != nil || value == nil {
		return false, err
	}
	text, _ := template.Text(value)
	text = strings.ToLower(text)
	if text != "true" && text != "false" {
		return false, errType
	}
	return text == "true", nil
}

// At returns what is at path inside a JSON value, for a Scope's context.
func At(value any, path []string) (any, error) {
	s := NewScope(nil, template.Current, nil)
	n := s.Get(fromValue(value, 0, true), path...)
	if n == nil {
		return nil, template.ErrAbsent
	}
	value, err := s.Value(n)
	if err != nil {
		return nil, errVariable
	}
	return value, nil
}
