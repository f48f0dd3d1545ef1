package tfcode

import (
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// Limits on working out one value. Past them it is unknown.
const (
	maxValueNodes = 200
	maxValueDepth = 20
	maxValueSize  = 64 << 10
)

// Variables are what a plan of a root is given.
type Variables struct {
	// Values has the last word on each variable.
	Values map[string]Given
	// Unsure says that any variable may have another value, and Damaged that a file of them does not parse.
	Unsure, Damaged bool
	Workspace, Home string
}

// Given is a variable's value: an expression from a file, or else a shell's text.
type Given struct {
	Expression hclsyntax.Expression
	Text       string
}

// known is a value, which may be unknown in part, and whether a shell or a sensitive variable went into it.
type known struct {
	cty.Value
	private bool
}

var unknown = known{Value: cty.DynamicVal}

// evaluator works out the values in a root that follow from its variables and locals alone.
type evaluator struct {
	module   *Module
	dir      string
	given    Variables
	locals   map[string]known
	depth    int
	settings Settings
	// damaged says that something was needed which may be in a file that does not parse.
	damaged bool
}

func (e *evaluator) evaluate(expression hclsyntax.Expression) known {
	e.depth++
	defer func() { e.depth-- }()
	if expression == nil || e.depth > maxValueDepth || !isSimple(expression) {
		return unknown
	}
	scopes, private := map[string]map[string]cty.Value{}, false
	for _, traversal := range expression.Variables() {
		names := stepNames(traversal)
		if len(names) < 2 {
			return unknown
		}
		if scopes[names[0]] == nil {
			scopes[names[0]] = map[string]cty.Value{}
		}
		value := e.reference(names[0], names[1])
		scopes[names[0]][names[1]], private = value.Value, private || value.private
	}
	context := &hcl.EvalContext{
		Variables: map[string]cty.Value{}, Functions: map[string]function.Function{"pathexpand": e.pathexpand()},
	}
	for name, values := range scopes {
		context.Variables[name] = cty.ObjectVal(values)
	}
	value, diags := expression.Value(context)
	if diags.HasErrors() || sizeOf(value) > maxValueSize {
		return unknown
	}
	return known{value, private}
}

// isSimple refuses what could take long to work out.
func isSimple(expression hclsyntax.Expression) bool {
	nodes := 0
	_ = hclsyntax.VisitAll(expression, func(node hclsyntax.Node) hcl.Diagnostics {
		if _, loops := node.(*hclsyntax.ForExpr); loops {
			nodes += maxValueNodes
		}
		nodes++
		return nil
	})
	return nodes <= maxValueNodes
}

func sizeOf(value cty.Value) (size int) {
	_ = cty.Walk(value, func(_ cty.Path, part cty.Value) (bool, error) {
		if size++; part.Type() == cty.String && part.IsKnown() && !part.IsNull() {
			size += len(part.AsString())
		}
		return size <= maxValueSize, nil
	})
	return size
}

func (e *evaluator) reference(scope, name string) known {
	switch {
	case scope == "var":
		return e.variable(name)
	case scope == "local":
		if _, done := e.locals[name]; !done {
			e.damaged = e.damaged || e.module.Locals[name] == nil && e.module.Damaged
			e.locals[name] = unknown // for one that refers to itself
			e.locals[name] = e.evaluate(e.module.Locals[name])
		}
		return e.locals[name]
	case scope == "path" && name == "cwd":
		return known{Value: cty.StringVal(e.dir)}
	case scope == "path":
		return known{Value: cty.StringVal(".")}
	case scope == "terraform" && name == "workspace":
		return known{Value: cty.StringVal(e.given.Workspace)}
	default:
		return unknown
	}
}

func (e *evaluator) variable(name string) known {
	declared := e.module.Named["variable."+name]
	e.damaged = e.damaged || e.given.Damaged || declared == nil && e.module.Damaged
	if declared == nil || e.given.Unsure {
		return unknown
	}
	var value known
	switch given, isGiven := e.given.Values[name]; {
	case !isGiven:
		value = e.evaluate(declared.Attrs["default"])
	case given.Expression != nil:
		value = e.evaluate(given.Expression)
	case declared.Attrs["type"] == nil || hcl.ExprAsKeyword(declared.Attrs["type"]) == "string":
		value = known{cty.StringVal(given.Text), true}
	default:
		value = known{e.evaluate(ParseExpression(given.Text, hcl.Range{Start: hcl.InitialPos})).Value, true}
	}
	if value.IsNull() && declared.Attrs["nullable"] != nil {
		return unknown
	}
	value.private = value.private || declared.Attrs["sensitive"] != nil
	return value
}

func (e *evaluator) pathexpand() function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.String}},
		Type:   function.StaticReturnType(cty.String),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if rest, inHome := strings.CutPrefix(args[0].AsString(), "~/"); inHome {
				return cty.StringVal(filepath.Join(e.given.Home, rest)), nil
			}
			return args[0], nil
		},
	})
}
