package terraform

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/unwilt/unwilt/internal/system/secret"
)

// difference is how a resource or an output would change.
type difference struct {
	fresh freshValues
	// replacing says that a new object is planned, in which what the code does not set is null.
	replacing bool

	// renewed says that a fresh token takes an old one's place somewhere.
	renewed bool
	// edits are all other changes, each as its path, its value before and its value after, with no tokens.
	edits []any
	// unknown are the paths of the values that are known only after the apply.
	unknown [][]string
}

// compare notes the differences under path. unknown is the plan's after_unknown there.
func (d *difference) compare(path []string, before, after, unknown any) {
	if unknown == true {
		d.unknown = append(d.unknown, slices.Clone(path))
		return
	}
	if steps, ok := comparableSteps(before, after, unknown); ok {
		for _, step := range steps {
			d.compare(append(path, step), child(before, step), child(after, step), child(unknown, step))
		}
		return
	}
	switch {
	case anyUnknown(unknown):
	case reflect.DeepEqual(before, after), d.replacing && after == nil && isZero(before):
		return
	case d.renews(before, after):
		d.renewed = true
		return
	}
	d.edits = append(d.edits, []any{slices.Clone(path), d.fresh.mask(before), d.fresh.mask(after)})
}

func (d *difference) renews(before, after any) bool {
	switch after := after.(type) {
	case string:
		before, ok := before.(string)
		return ok && d.fresh.renews(before, after)
	case json.Number:
		before, ok := before.(json.Number)
		return ok && d.fresh.renews(string(before), string(after))
	default:
		return false
	}
}

// comparableSteps returns all the keys of two objects, or the indexes of two lists of one length. A plan leaves a key
// out of after if its value is unknown.
func comparableSteps(before, after, unknown any) (steps []string, ok bool) {
	_, wasObject := before.(map[string]any)
	if _, isObject := after.(map[string]any); !wasObject || !isObject {
		return commonSteps(before, after)
	}
	steps = slices.Concat(stepsOf(before), stepsOf(after), stepsOf(unknown))
	slices.Sort(steps)
	return slices.Compact(steps), true
}

func anyUnknown(unknown any) bool {
	return unknown == true ||
		slices.ContainsFunc(stepsOf(unknown), func(step string) bool { return anyUnknown(child(unknown, step)) })
}

// isZero reports whether value is what older providers store for an argument that is not set.
func isZero(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	default:
		return value == "" || value == false || value == json.Number("0")
	}
}

func (d *difference) digest(parts ...string) secret.Fingerprint {
	return secret.Digest(append(parts, string(encode(d.edits)), string(encode(d.unknown)))...)
}
