package document

import (
	"errors"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge/internal/template"
)

var errVariable = errors.New("comes from something that is not known here")

// Variables are layers of variables, weakest first. They are immutable.
type Variables []layer

type layer struct {
	values *Node
	// below and above are what the layer's own templates see, apart from the layer itself.
	below, above Variables
}

// With returns v and then one level (project, environment or action), given as its `variables` and varfiles.
//
// Garden lets a template in a layer see its neighbours, but prefers the layer before it: in an environment's
// variables, ${var.x} is the project's x even where the environment sets x too.
func (v Variables) With(level ...*Node) Variables {
	all, previous := slices.Clone(v), v
	var outer Variables
	for _, values := range level {
		if values.IsNull() || values.IsMapping() && len(values.keys) == 0 {
			continue
		}
		l := layer{values, outer, previous}
		all, previous, outer = append(all, l), Variables{l}, v
	}
	return all
}

// variable returns the strongest layer's value. Mappings and lists are merged through all layers.
func (s Scope) variable(path []string) (any, error) {
	var found []any
	for _, l := range slices.Backward(s.variables) {
		inner := Scope{slices.Concat(l.below, Variables{l}, l.above), s.run}
		n := inner.Get(l.values, path...)
		if n == nil {
			continue
		}
		value, err := inner.Value(n)
		if errors.Is(err, errCircular) {
			continue
		}
		if errors.Is(err, errBudget) {
			return nil, errBudget
		}
		if err != nil {
			// The cause stays behind: it would quote a reference from inside what may be a password.
			return nil, errVariable
		}
		if _, plain := template.Text(value); plain {
			return value, nil
		}
		found = append(found, value)
	}
	if len(found) == 0 {
		return nil, template.ErrAbsent
	}
	var merged any
	for _, value := range slices.Backward(found) {
		merged = overlay(merged, value)
	}
	return merged, nil
}

// overlay is lodash's merge, which joins lists item by item. It reuses base.
func overlay(base, top any) any {
	switch t := top.(type) {
	case map[string]any:
		if b, ok := base.(map[string]any); ok {
			for key, value := range t {
				b[key] = overlay(b[key], value)
			}
			return b
		}
	case []any:
		if b, ok := base.([]any); ok {
			shared := min(len(b), len(t))
			for i := range shared {
				b[i] = overlay(b[i], t[i])
			}
			return append(b, t[shared:]...)
		}
	}
	return top
}
