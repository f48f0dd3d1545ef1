package tfcode

import (
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// WithoutKeys drops each [KEY] from an address.
func WithoutKeys(address string) string {
	var out strings.Builder
	inKey, quoted := false, false
	for i := 0; i < len(address); i++ {
		switch c := address[i]; {
		case quoted && c == '\\':
			i++
		case inKey && c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == ']':
			inKey = c == '['
		case !inKey:
			out.WriteByte(c)
		}
	}
	return out.String()
}

// step is a module call or a resource in an address, such as module.auth["eu"] or data.external.token.
type step struct {
	// name is as Block.Name gives it, and key is in its brackets, or "".
	name, key string
}

// address is module calls, and then at most one resource.
type address []step

func (a address) String() string {
	parts := make([]string, len(a))
	for i, s := range a {
		parts[i] = s.name + s.key
	}
	return strings.Join(parts, ".")
}

// parseAddress returns nil for what is no address.
func parseAddress(text string) address {
	return addressIn(ParseExpression(text, hcl.Range{Start: hcl.InitialPos}))
}

func addressIn(e hclsyntax.Expression) address {
	if text := Literal(e); text != "" { // as the JSON syntax has it
		e = ParseExpression(text, e.Range())
	}
	reference, ok := e.(*hclsyntax.ScopeTraversalExpr)
	if !ok {
		return nil
	}
	var a address
	var words []string
	for _, part := range reference.Traversal {
		if index, ok := part.(hcl.TraverseIndex); ok {
			if len(a) == 0 || len(words) > 0 {
				return nil
			}
			a[len(a)-1].key = "[" + spellKey(index.Key) + "]"
			continue
		}
		words = append(words, stepName(part))
		if len(words) == wordsIn(words[0]) {
			a, words = append(a, step{name: strings.Join(words, ".")}), nil
		}
	}
	if len(words) > 0 {
		return nil
	}
	return a
}

// wordsIn returns the length of a name that starts with this word.
func wordsIn(first string) int {
	if first == "data" || first == "ephemeral" {
		return 3
	}
	return 2
}

func spellKey(key cty.Value) string {
	if key.Type() == cty.String {
		return string(hclwrite.TokensForValue(key).Bytes())
	}
	return keyText(key)
}

// keyText returns "" for a key that is not a string or a whole number.
func keyText(key cty.Value) string {
	switch {
	case !key.IsKnown() || key.IsNull():
	case key.Type() == cty.String:
		return key.AsString()
	case key.Type() == cty.Number:
		n, _ := key.AsBigFloat().Int64()
		return strconv.FormatInt(n, 10)
	}
	return ""
}

func stepName(part hcl.Traverser) string {
	switch part := part.(type) {
	case hcl.TraverseRoot:
		return part.Name
	case hcl.TraverseAttr:
		return part.Name
	case hcl.TraverseIndex:
		return keyText(part.Key)
	default:
		return ""
	}
}

// Spell writes a path into a resource's arguments as HCL.
func Spell(path []string) string {
	var text strings.Builder
	for i, step := range path {
		switch {
		case i == 0:
			text.WriteString(step)
		case hclsyntax.ValidIdentifier(step):
			text.WriteString("." + step)
		default:
			text.WriteString(Subscript(step))
		}
	}
	return text.String()
}

// Subscript writes a key for ignore_changes, which silently passes over a map's key written with a dot.
func Subscript(key string) string {
	if _, err := strconv.Atoi(key); err == nil {
		return "[" + key + "]"
	}
	if key == "" {
		return ""
	}
	return "[" + spellKey(cty.StringVal(key)) + "]"
}
