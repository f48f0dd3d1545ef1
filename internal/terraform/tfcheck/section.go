package tfcheck

import (
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// term is an expression in its scope. Its expr is nil for an argument that is not there.
type term struct {
	scope *scope
	expr  hclsyntax.Expression
}

func (t term) with(e hclsyntax.Expression) term { return term{t.scope, e} }

// section is a block, or an object written in its place, in its scope.
type section struct {
	scope *scope
	*tfcode.Block
}

func (s section) get(name string) term { return term{s.scope, s.Attrs[name]} }

func (s section) names() []string { return slices.Sorted(maps.Keys(s.Attrs)) }

// has reports whether the argument or nested block may be set to something.
func (s section) has(name string) bool {
	if v := s.get(name).value(); !v.IsNull() && !v.RawEquals(cty.StringVal("")) && !v.empty() {
		return true
	}
	return slices.ContainsFunc(s.Blocks, func(b *tfcode.Block) bool { return b.Makes() == name })
}

// nested returns the blocks of a type, or the objects that an argument of that name holds. If there may
// be others, as with a dynamic block, all is false.
func (s section) nested(name string) (found []section, all bool) {
	all = true
	for _, b := range s.Blocks {
		if b.Kind == name {
			found = append(found, section{s.scope, b})
		} else if b.Makes() == name {
			all = false
		}
	}
	t := s.get(name).definition()
	if t.expr == nil {
		return found, all
	}
	items := []hclsyntax.Expression{t.expr}
	if tuple, ok := t.expr.(*hclsyntax.TupleConsExpr); ok {
		items = tuple.Exprs
	}
	for _, item := range items {
		if object, ok := t.with(item).object(); ok {
			found = append(found, object)
		} else {
			all = false
		}
	}
	return found, all
}

// object returns the object that t spells out, if all its keys are known.
func (t term) object() (section, bool) {
	t = t.definition()
	cons, ok := t.expr.(*hclsyntax.ObjectConsExpr)
	if !ok || !t.scope.st.spend(len(cons.Items)) {
		return section{}, false
	}
	b := &tfcode.Block{At: cons.SrcRange, Attrs: map[string]hclsyntax.Expression{}}
	for _, item := range cons.Items {
		key, known := t.with(item.KeyExpr).value().text()
		if !known {
			return section{}, false
		}
		b.Attrs[key] = item.ValueExpr
	}
	return section{t.scope, b}, true
}

// definition follows t while it is nothing but the name of a local, an argument or a module's output.
func (t term) definition() term {
	for range maxChain {
		switch e := t.expr.(type) {
		case *hclsyntax.ParenthesesExpr:
			t.expr = e.Expression
		case *hclsyntax.TemplateWrapExpr:
			t.expr = e.Wrapped
		case *hclsyntax.ScopeTraversalExpr:
			next, rest := t.scope.lookup(steps(e.Traversal))
			if next.expr == nil || len(rest) > 0 {
				return t
			}
			t = next
		default:
			return t
		}
	}
	return t
}

// lookup finds the code behind a local, a module's variable or a module's output, and the steps that
// lead on into its value.
func (s *scope) lookup(path []string) (term, []string) {
	if len(path) < 2 {
		return term{}, nil
	}
	name, rest := path[1], path[2:]
	switch child := s.children[name]; {
	case path[0] == "local":
		return term{s, s.Locals[name]}, rest
	case path[0] == "var" && s.parent != nil:
		return term{s.parent, s.call.Attrs[name]}, rest
	case path[0] == "module" && child != nil:
		rest = child.call.AfterKey(rest)
		if len(rest) > 0 && child.Named["output."+rest[0]] != nil {
			return term{child, child.Named["output."+rest[0]].Attrs["value"]}, rest[1:]
		}
	}
	return term{}, nil
}

// active reports whether count and for_each may leave an instance.
func (s section) active() bool {
	for _, name := range []string{"count", "for_each"} {
		v := s.get(name).value()
		if n, _ := v.text(); n == "0" || v.empty() || !v.IsKnown() && s.scope.st.damaged {
			return false
		}
	}
	return true
}

// anyKey is a step whose key is not known.
const anyKey = "*"

// steps spells a traversal as names and keys.
func steps(traversal hcl.Traversal) []string {
	path := make([]string, len(traversal))
	for i, step := range traversal {
		switch step := step.(type) {
		case hcl.TraverseRoot:
			path[i] = step.Name
		case hcl.TraverseAttr:
			path[i] = step.Name
		case hcl.TraverseIndex:
			path[i] = value{Value: step.Key}.key()
		default:
			path[i] = anyKey
		}
	}
	return path
}

// reference spells an expression that is only a reference, or was one in quotes before Terraform 0.12.
func reference(e hclsyntax.Expression) []string {
	if text := tfcode.Literal(e); text != "" {
		e = tfcode.ParseExpression(text, e.Range())
	}
	if e == nil {
		return nil
	}
	traversal, _ := hcl.AbsTraversalForExpr(e)
	return steps(traversal)
}

// references spells a list such as depends_on or ignore_changes.
func references(e hclsyntax.Expression) [][]string {
	items := []hclsyntax.Expression{e}
	if tuple, ok := e.(*hclsyntax.TupleConsExpr); ok {
		items = tuple.Exprs
	}
	var list [][]string
	for _, item := range items {
		if path := reference(item); len(path) > 0 {
			list = append(list, path)
		}
	}
	return list
}

func isIndex(step string) bool {
	_, err := strconv.Atoi(step)
	return err == nil || step == anyKey
}

// overlaps reports whether one path starts with the other, so that one value holds the other.
func overlaps(a, b []string) bool {
	n := min(len(a), len(b))
	return slices.Equal(a[:n], b[:n])
}
