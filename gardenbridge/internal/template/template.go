// Package template evaluates the part of Garden's ${...} language that settings commonly use: references,
// literals, !, ||, &&, ==, !=, +, ? :, and contains on text. Anything else is an error, never a guess.
//
// Values are those of encoding/json. An error may name a reference as written, but holds no value.
package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Limits on one template.
const (
	maxDepth  = 64
	maxTerms  = 10_000
	maxResult = 1 << 20 // bytes of a string, or items of a list
)

// Dialect is a version of the language.
type Dialect int

// The dialects.
const (
	// Current is that of apiVersion garden.io/v2, where a ? after the closing brace is plain text.
	Current Dialect = iota
	// Legacy is that of earlier projects, where ${...}? may be absent.
	Legacy
)

var (
	// ErrAbsent is what a Lookup returns for a key that is known not to exist. Operators fall through it,
	// while any other error means "unknown" and spreads to the result.
	ErrAbsent = errors.New("is not set")
	// ErrOmitted is the result of a lone ${...}? whose key is absent: the setting counts as not written.
	ErrOmitted = errors.New("it is optional and not set")

	errUnsupported = errors.New("it uses a function, block or operator that unwilt does not evaluate")
	errOperands    = errors.New("it combines values of types that do not go together")
	errLong        = fmt.Errorf("its result passes the limit of %d MiB", maxResult>>20)
)

// Lookup returns the value at a path such as var, region. Its errors continue a sentence that begins with the
// reference.
type Lookup func(path []string) (any, error)

// IsTemplate reports whether text needs evaluating.
func IsTemplate(text string) bool { return strings.Contains(text, "${") }

// Evaluate returns the value of text. A lone ${...} keeps its type; anything else is a string.
func Evaluate(text string, dialect Dialect, lookup Lookup) (any, error) {
	p := parser{rest: text, dialect: dialect}
	e := p.template()
	if p.err != nil {
		return nil, p.err
	}
	return e.evaluate(lookup)
}

// References returns the paths that text mentions in any branch, each up to its first computed key.
func References(text string) [][]string {
	p := parser{rest: text}
	p.template()
	var paths [][]string
	for _, e := range p.references {
		paths = append(paths, e.writtenPath())
	}
	return paths
}

func (e *expr) writtenPath() []string {
	var path []string
	for _, key := range e.operands {
		name, ok := Text(key.value)
		if key.op != literal || !ok {
			break
		}
		path = append(path, name)
	}
	return path
}

// Text returns a string, number, boolean or null as JavaScript prints it.
func Text(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case nil, bool, float64:
		text, err := json.Marshal(v)
		return string(text), err == nil
	default:
		return "", false
	}
}

// truthy is JavaScript's notion: empty lists and maps are true, and so is the text "false".
func truthy(value any) bool {
	return value != nil && value != false && value != "" && value != 0.0
}

func (e *expr) evaluate(lookup Lookup) (any, error) {
	switch e.op {
	case literal:
		return e.value, nil
	case not, choice, optional, "||", "&&":
		return e.branch(lookup)
	case reference, join, "==", "!=", "+", "contains":
	default:
		return nil, errUnsupported
	}
	values, err := e.evaluateOperands(lookup)
	if err != nil {
		return nil, err
	}
	switch e.op {
	case reference:
		return e.look(values, lookup)
	case join:
		return concatenate(values)
	case "+":
		return add(values[0], values[1])
	case "contains":
		return contains(values[0], values[1])
	default:
		_, leftPlain := Text(values[0])
		if _, rightPlain := Text(values[1]); !leftPlain && !rightPlain {
			return nil, errOperands
		}
		return (values[0] == values[1]) == (e.op == "=="), nil
	}
}

// evaluateOperands returns the first error, but goes on after it so that lookup learns all that is read.
func (e *expr) evaluateOperands(lookup Lookup) (values []any, first error) {
	for _, operand := range e.operands {
		value, err := operand.evaluate(lookup)
		if e.op == join && errors.Is(err, ErrOmitted) {
			continue
		}
		if first == nil {
			first = err
		}
		values = append(values, value)
	}
	return values, first
}

// branch evaluates the operators that forgive an absent first operand.
func (e *expr) branch(lookup Lookup) (any, error) {
	first, err := e.operands[0].evaluate(lookup)
	absent := errors.Is(err, ErrAbsent)
	if err != nil && !absent {
		for _, operand := range e.operands[1:] {
			_, _ = operand.evaluate(lookup) // only so that lookup learns what may be read
		}
		return nil, err
	}
	holds := !absent && truthy(first)
	switch {
	case e.op == not:
		return !holds, nil
	case e.op == optional && absent:
		return nil, ErrOmitted
	case e.op == choice && !holds:
		return e.operands[2].evaluate(lookup)
	case e.op == choice, e.op == "||" && !holds:
		return e.operands[1].evaluate(lookup)
	case e.op == "&&" && holds:
		first, err = e.operands[1].evaluate(lookup)
	}
	if errors.Is(err, ErrAbsent) { // on either side of &&
		return false, nil
	}
	return first, err
}

func (e *expr) look(keys []any, lookup Lookup) (any, error) {
	path := make([]string, len(keys))
	for i, key := range keys {
		switch key.(type) {
		case string, float64:
			path[i], _ = Text(key)
		default:
			return nil, errOperands
		}
	}
	value, err := lookup(path)
	if err != nil {
		return nil, fmt.Errorf("%s %w", strings.Join(e.writtenPath(), "."), err)
	}
	return value, nil
}

func concatenate(values []any) (any, error) {
	var all strings.Builder
	for _, value := range values {
		text, ok := Text(value)
		if !ok {
			return nil, errOperands
		}
		if all.Len()+len(text) > maxResult {
			return nil, errLong
		}
		all.WriteString(text)
	}
	return all.String(), nil
}

func add(left, right any) (any, error) {
	switch l := left.(type) {
	case string:
		return concatenate([]any{l, right})
	case float64:
		if r, ok := right.(float64); ok {
			return l + r, nil
		}
	case []any:
		if r, ok := right.([]any); ok && len(l)+len(r) <= maxResult {
			return append(slices.Clip(l), r...), nil
		}
	}
	return nil, errOperands
}

func contains(whole, part any) (any, error) {
	text, isText := whole.(string)
	wanted, isPlain := Text(part)
	if !isText || !isPlain {
		return nil, errUnsupported
	}
	return strings.Contains(text, wanted), nil
}
