package terraform

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// decode returns JSON as a tree whose numbers are json.Number, or nil.
func decode(text string) any {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var tree any
	_ = decoder.Decode(&tree) // what is absent is null
	return tree
}

func encode(tree any) []byte {
	text, _ := json.Marshal(tree) // cannot fail: the tree came from JSON
	return text
}

// mapLeaves returns a copy of tree in which change has been applied to each string and number.
func mapLeaves(tree any, change func(string) string) any {
	switch tree := tree.(type) {
	case map[string]any:
		changed := make(map[string]any, len(tree))
		for key, value := range tree {
			changed[key] = mapLeaves(value, change)
		}
		return changed
	case []any:
		changed := make([]any, len(tree))
		for i, value := range tree {
			changed[i] = mapLeaves(value, change)
		}
		return changed
	case string:
		return change(tree)
	case json.Number:
		text := change(string(tree))
		if number, ok := decode(text).(json.Number); ok && string(number) == text {
			return number
		}
		return text
	default:
		return tree
	}
}

// stepsOf returns the keys of an object, in order, or the indexes of a list.
func stepsOf(tree any) []string {
	switch tree := tree.(type) {
	case map[string]any:
		return slices.Sorted(maps.Keys(tree))
	case []any:
		steps := make([]string, len(tree))
		for i := range steps {
			steps[i] = strconv.Itoa(i)
		}
		return steps
	default:
		return nil
	}
}

// commonSteps returns the steps of two objects with the same keys, or of two lists of one length.
func commonSteps(a, b any) (steps []string, ok bool) {
	steps = stepsOf(a)
	return steps, len(steps) > 0 && reflect.TypeOf(a) == reflect.TypeOf(b) && slices.Equal(steps, stepsOf(b))
}

// child returns nil if tree has nothing at step.
func child(tree any, step string) any {
	switch tree := tree.(type) {
	case map[string]any:
		return tree[step]
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(tree) {
			return tree[i]
		}
	}
	return nil
}

// setChild takes one of the tree's own steps.
func setChild(tree any, step string, value any) {
	switch tree := tree.(type) {
	case map[string]any:
		tree[step] = value
	case []any:
		i, _ := strconv.Atoi(step)
		tree[i] = value
	}
}
