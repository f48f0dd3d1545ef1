package tfcheck

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// Replacement is a resource that a plan destroys.
type Replacement struct {
	Address string
	// Delete says that nothing takes its place.
	Delete bool
	// Forcing are the attributes that force it, such as master_auth[0].client_certificate_config.
	Forcing []string
	// TokenOnly says that they differ in nothing but a token.
	TokenOnly bool
}

func changes(plan *tfjson.Plan) []*tfjson.ResourceChange {
	if plan == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(plan.ResourceChanges), func(c *tfjson.ResourceChange) bool {
		return c == nil || c.Change == nil
	})
}

// replacement returns what a change destroys, unless that is a data source or a local file.
func replacement(c *tfjson.ResourceChange, tokens []string) (Replacement, bool) {
	if c.Mode == tfjson.DataResourceMode || isLocalFile(c.Type) ||
		!slices.Contains(c.Change.Actions, tfjson.ActionDelete) {
		return Replacement{}, false
	}
	r := Replacement{Address: c.Address, Delete: !slices.Contains(c.Change.Actions, tfjson.ActionCreate)}
	for _, path := range forcingPaths(c) {
		r.Forcing = append(r.Forcing, tfcode.Spell(path))
	}
	r.TokenOnly = !r.Delete && forcedByToken(c, tokens)
	return r, true
}

func forcingPaths(c *tfjson.ResourceChange) [][]string {
	var paths [][]string
	for _, raw := range c.Change.ReplacePaths {
		list, _ := raw.([]any)
		path := make([]string, len(list))
		for i, step := range list {
			path[i] = fmt.Sprint(step)
		}
		paths = append(paths, path)
	}
	return paths
}

func forcedByToken(c *tfjson.ResourceChange, tokens []string) bool {
	paths := forcingPaths(c)
	otherReason := c.ActionReason != tfjson.ActionReasonNone &&
		c.ActionReason != tfjson.ActionReasonReplaceBecauseCannotUpdate
	if len(paths) == 0 || otherReason {
		return false
	}
	return !slices.ContainsFunc(paths, func(path []string) bool {
		before, after := dig(c.Change.Before, path), dig(c.Change.After, path)
		return anyUnknown(dig(c.Change.AfterUnknown, path)) || reflect.DeepEqual(before, after) ||
			!sameButForToken(before, after, tokens)
	})
}

// tokenArguments lists the arguments in which an update or a replacement changes a token, if it changes
// nothing else. What the plan leaves unknown counts as computed, unless the code sets it.
func tokenArguments(c *tfjson.ResourceChange, code *tfcode.Block, tokens []string) []string {
	mayBeByToken := c.Change.Actions.Update() || c.Change.Actions.Replace() && forcedByToken(c, tokens)
	if c.Mode == tfjson.DataResourceMode || !mayBeByToken {
		return nil
	}
	before, _ := c.Change.Before.(map[string]any)
	after, _ := c.Change.After.(map[string]any)
	var names []string
	for _, name := range slices.Sorted(maps.Keys(before)) {
		switch unknown := dig(c.Change.AfterUnknown, []string{name}); {
		case unknown == true && (code == nil || code.Attrs[name] == nil):
		case anyUnknown(unknown) || !sameButForToken(before[name], after[name], tokens):
			return nil
		case !reflect.DeepEqual(before[name], after[name]):
			names = append(names, name)
		}
	}
	return names
}

// dig returns the part of a JSON value at path. True, which after_unknown has for a whole subtree, is kept.
func dig(v any, path []string) any {
	for _, step := range path {
		switch parent := v.(type) {
		case map[string]any:
			v = parent[step]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			v = parent[i]
		}
	}
	return v
}

func anyUnknown(v any) bool {
	switch v := v.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(v)), anyUnknown)
	case []any:
		return slices.ContainsFunc(v, anyUnknown)
	default:
		return v == true
	}
}

func sameButForToken(before, after any, tokens []string) bool {
	same := func(b, a any) bool { return sameButForToken(b, a, tokens) }
	switch after := after.(type) {
	case map[string]any:
		before, ok := before.(map[string]any)
		return ok && maps.EqualFunc(before, after, same)
	case []any:
		before, ok := before.([]any)
		return ok && slices.EqualFunc(before, after, same)
	case string:
		before, ok := before.(string)
		swapped := func(token string) bool { return swaps(before, after, token) }
		return ok && (before == after || slices.ContainsFunc(tokens, swapped))
	default:
		return reflect.DeepEqual(before, after)
	}
}

// swaps reports whether after is before with the token in the place of another. The old one is in no data
// source any more, so it is known only by where it stands.
func swaps(before, after, token string) bool {
	around := strings.Split(after, token)
	places := len(around) - 1
	if places == 0 {
		return false
	}
	length := (len(before) - len(after) + places*len(token)) / places
	start := len(around[0])
	if length < minTokenLength || start+length > len(before) {
		return false
	}
	old := before[start : start+length]
	return !strings.ContainsAny(old, " \t\r\n\"',;") && strings.Join(around, old) == before
}

const minTokenLength = 8

// freshTokens returns the tokens that data sources gave during the plan, which shows them in prior_state.
func freshTokens(plan *tfjson.Plan) []string {
	if plan == nil || plan.PriorState == nil || plan.PriorState.Values == nil {
		return nil
	}
	var tokens []string
	for modules := []*tfjson.StateModule{plan.PriorState.Values.RootModule}; len(modules) > 0; modules = modules[1:] {
		if modules[0] == nil {
			continue
		}
		modules = append(modules, modules[0].ChildModules...)
		for _, r := range modules[0].Resources {
			if r != nil && r.Mode == tfjson.DataResourceMode {
				tokens = append(tokens, tokensOf(r)...)
			}
		}
	}
	return tokens
}

func tokensOf(data *tfjson.StateResource) []string {
	var values []any
	for _, attribute := range tfcode.TokenAttributes(data.Type) {
		path := strings.Split(strings.ReplaceAll(attribute, ".", ".0."), ".")
		values = append(values, dig(data.AttributeValues, path))
	}
	if result, ok := data.AttributeValues["result"].(map[string]any); ok && data.Type == "external" {
		for key, v := range result {
			if strings.HasSuffix(strings.ToLower(key), "token") {
				values = append(values, v)
			}
		}
	}
	var tokens []string
	for _, v := range values {
		if token, ok := v.(string); ok && len(token) >= minTokenLength {
			tokens = append(tokens, token)
		}
	}
	return tokens
}
