package tfcheck

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// value is what an expression comes to before any plan. Much is unknown.
type value struct {
	cty.Value
	// private says that a variable or the environment went into it, so it is never quoted.
	private bool
	// assumed says that it rests on something that a command line can change, such as a default.
	assumed bool
}

func unknown() value { return value{Value: cty.DynamicVal} }

// text returns a known string, number or boolean as a string.
func (v value) text() (string, bool) {
	if !v.IsKnown() || v.IsNull() || !v.Type().IsPrimitiveType() || !small(v.Value) {
		return "", false
	}
	s, err := convert.Convert(v.Value, cty.String)
	if err != nil {
		return "", false
	}
	return s.AsString(), true
}

func (v value) key() string {
	if text, known := v.text(); known {
		return text
	}
	return anyKey
}

func (v value) empty() bool {
	return v.IsKnown() && !v.IsNull() && v.CanIterateElements() && v.LengthInt() == 0
}

// value evaluates t. An argument that is not there is null.
func (t term) value() value {
	if t.expr == nil {
		return value{Value: cty.NullVal(cty.DynamicPseudoType)}
	}
	st := t.scope.st
	if v, done := st.values[t]; done {
		st.spend(1)
		return v
	}
	if st.chain >= maxChain || !st.affords(t.expr) {
		return unknown()
	}
	st.values[t] = unknown() // what a cycle sees
	st.chain++
	v := t.evaluate()
	st.chain--
	st.values[t] = v
	return v
}

// affords reports whether e is sure to be cheap: loops and arithmetic can make a short text explode.
func (st *stack) affords(e hclsyntax.Expression) bool {
	if !st.spend(10) {
		return false
	}
	nodes, cheap := 0, true
	_ = hclsyntax.VisitAll(e, func(n hclsyntax.Node) hcl.Diagnostics {
		nodes++
		switch n := n.(type) {
		case *hclsyntax.ForExpr, *hclsyntax.SplatExpr:
			cheap = false
		case *hclsyntax.BinaryOpExpr:
			cheap = cheap && n.Op.Type == cty.Bool
		case *hclsyntax.UnaryOpExpr:
			cheap = cheap && n.Op.Type == cty.Bool
		case *hclsyntax.LiteralValueExpr:
			cheap = cheap && small(n.Val)
		case *hclsyntax.ScopeTraversalExpr:
			cheap = cheap && smallKeys(n.Traversal)
		case *hclsyntax.RelativeTraversalExpr:
			cheap = cheap && smallKeys(n.Traversal)
		}
		return nil
	})
	return st.spend(nodes) && cheap && nodes <= maxValueNodes
}

func smallKeys(traversal hcl.Traversal) bool {
	for _, step := range traversal {
		if index, ok := step.(hcl.TraverseIndex); ok && !small(index.Key) {
			return false
		}
	}
	return true
}

// small stops locals that double at each step, and numbers that take minutes to print.
func small(v cty.Value) bool {
	nodes, size := 0, 0
	for _, part := range cty.DeepValues(v) {
		nodes++
		switch {
		case part.IsNull():
		case !part.IsKnown():
			if part.Type() == cty.String {
				size += len(part.Range().StringPrefix())
			}
		case part.Type() == cty.String:
			size += len(part.AsString())
		case part.Type() == cty.Number:
			if exponent := part.AsBigFloat().MantExp(nil); exponent > 64 || exponent < -64 {
				return false
			}
		}
		if nodes > maxValueNodes || size > maxValueBytes {
			return false
		}
	}
	return typeRoom(v.Type(), maxValueNodes) >= 0
}

// typeRoom takes the parts of a type from room. An unknown value has none, but its type can double too.
func typeRoom(t cty.Type, room int) int {
	var parts []cty.Type
	switch {
	case t.IsCollectionType():
		parts = []cty.Type{t.ElementType()}
	case t.IsTupleType():
		parts = t.TupleElementTypes()
	case t.IsObjectType():
		parts = slices.Collect(maps.Values(t.AttributeTypes()))
	}
	room--
	for i := 0; i < len(parts) && room >= 0; i++ {
		room = typeRoom(parts[i], room)
	}
	return room
}

func (t term) evaluate() (result value) {
	// cty panics on some odd mixes of types. One odd expression must not end the service.
	defer func() {
		if recover() != nil {
			result = unknown()
		}
	}()
	ctx := &hcl.EvalContext{Functions: map[string]function.Function{}}
	ctx.Variables, result = t.variables()
	_ = hclsyntax.VisitAll(t.expr, func(n hclsyntax.Node) hcl.Diagnostics {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok {
			ctx.Functions[call.Name] = t.scope.st.function(call.Name)
		}
		return nil
	})
	v, diags := t.expr.Value(ctx)
	if diags.HasErrors() || !small(v) {
		return unknown()
	}
	result.Value = v
	return result
}

// variables returns the values that t refers to. marks says whether any is private or assumed.
func (t term) variables() (variables map[string]cty.Value, marks value) {
	variables = map[string]cty.Value{}
	members := map[string]map[string]cty.Value{}
	outputs := map[string]map[string]cty.Value{}
	for _, traversal := range t.expr.Variables() {
		path := steps(traversal)
		variables[path[0]] = cty.DynamicVal
		if len(path) < 2 {
			continue
		}
		v, into, key := unknown(), members, path
		child := t.scope.children[path[1]]
		if path[0] == "module" && child != nil && !child.call.Repeats() && len(path) > 2 {
			if output, _ := t.scope.lookup(path); output.expr != nil {
				v = output.value()
			}
			into, key = outputs, path[1:]
		} else {
			v = t.scope.member(path[0], path[1])
		}
		put(into, key[0], key[1], v.Value)
		marks.private, marks.assumed = marks.private || v.private, marks.assumed || v.assumed
	}
	for name, values := range outputs {
		if _, whole := members["module"][name]; !whole {
			put(members, "module", name, cty.ObjectVal(values))
		}
	}
	for root, values := range members {
		variables[root] = cty.ObjectVal(values)
	}
	return variables, marks
}

func put(into map[string]map[string]cty.Value, object, name string, v cty.Value) {
	if into[object] == nil {
		into[object] = map[string]cty.Value{}
	}
	into[object][name] = v
}

// member is the value of ROOT.NAME.
func (s *scope) member(root, name string) value {
	switch {
	case root == "local" && s.Locals[name] != nil:
		return term{s, s.Locals[name]}.value()
	case root == "var":
		return s.variable(name)
	}
	switch root + "." + name {
	case "path.module":
		if rel, err := filepath.Rel(s.st.in.Dir, s.dir); err == nil {
			return value{Value: cty.StringVal(rel)}
		}
	case "path.root":
		return value{Value: cty.StringVal(".")}
	case "path.cwd":
		return value{Value: cty.StringVal(s.st.in.Dir), assumed: true}
	case "terraform.workspace", "tofu.workspace":
		return value{Value: cty.StringVal(cmp.Or(s.st.in.Workspace, "default"))}
	}
	return unknown()
}

func (s *scope) variable(name string) value {
	declaration := s.Named["variable."+name]
	if declaration == nil {
		return unknown()
	}
	declared := section{s, declaration}
	want, defaults := cty.DynamicPseudoType, (*typeexpr.Defaults)(nil)
	if e := declared.Attrs["type"]; e != nil {
		if !s.st.affords(e) {
			return unknown()
		}
		if t, d, diags := typeexpr.TypeConstraintWithDefaults(e); !diags.HasErrors() {
			want, defaults = t, d
		}
	}
	v, given := s.argument(name, want)
	if nullable, _ := declared.get("nullable").value().text(); !given || v.IsNull() && nullable == "false" {
		if declared.Attrs["default"] == nil {
			return unknown()
		}
		v = declared.get("default").value()
		v.assumed = s.parent == nil
	}
	if defaults != nil && !v.IsNull() {
		v.Value = defaults.Apply(v.Value)
	}
	converted, err := convert.Convert(v.Value, want)
	if err != nil || !small(converted) {
		return unknown()
	}
	return value{Value: converted, private: true, assumed: v.assumed}
}

// argument is what the caller, a variable file or the environment gives a variable.
func (s *scope) argument(name string, want cty.Type) (v value, given bool) {
	st := s.st
	text := st.in.Getenv("TF_VAR_" + name)
	switch {
	case s.parent != nil:
		return term{s.parent, s.call.Attrs[name]}.value(), s.call.Attrs[name] != nil
	case st.assigned[name] != nil:
		return term{s, st.assigned[name]}.value(), true
	case st.varFileDamaged:
		return unknown(), true
	case text == "":
		return unknown(), false
	case want.IsPrimitiveType() || want == cty.DynamicPseudoType:
		return value{Value: cty.StringVal(text)}, true
	}
	if e := tfcode.ParseExpression(text, hcl.Range{Start: hcl.InitialPos}); e != nil && len(e.Variables()) == 0 {
		return term{s, e}.value(), true
	}
	return unknown(), true
}
