package tfcode

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// Secrets collects the values of a root's secret variables, which a failing provider may echo. A variable is
// secret if the code declares it sensitive, or if its name or a key inside it sounds so.
type Secrets struct {
	sensitive map[string]bool
	Values    []secret.Value
}

// NewSecrets reads the declarations in a root's code files.
func NewSecrets(code []string) *Secrets {
	s := &Secrets{sensitive: map[string]bool{}}
	for _, path := range code {
		text, _ := textfile.ReadText(path, MaxFileBytes) // an unreadable file fails the plan before any provider runs
		file, bad := Parse(path, text, false)
		if bad != nil {
			continue
		}
		for _, b := range file.Blocks {
			if b.Kind != "variable" || len(b.Labels) != 1 {
				continue
			}
			name := b.Labels[0]
			s.sensitive[name] = constant(b.Attrs["sensitive"]).RawEquals(cty.True) ||
				constant(b.Attrs["ephemeral"]).RawEquals(cty.True)
			s.add(name, constant(b.Attrs["default"]))
		}
	}
	return s
}

// AddFile takes the values of a variables file, whose name says whether it is JSON.
func (s *Secrets) AddFile(name string, text []byte) {
	if file, bad := Parse(name, text, true); bad == nil {
		for variable, value := range file.Attrs {
			s.add(variable, constant(value))
		}
	}
}

// AddEnviron takes the values of TF_VAR_ variables.
func (s *Secrets) AddEnviron(environ []string) {
	for _, pair := range environ {
		if setting, ok := strings.CutPrefix(pair, "TF_VAR_"); ok {
			name, value, _ := strings.Cut(setting, "=")
			s.add(name, cty.StringVal(value))
		}
	}
}

func (s *Secrets) add(name string, value cty.Value) {
	hidden := s.sensitive[name] || secret.IsName(name)
	for path, leaf := range cty.DeepValues(value) {
		if leaf.IsKnown() && !leaf.IsNull() && leaf.Type() == cty.String && (hidden || hasSecretKey(path)) {
			s.Values = append(s.Values, secret.New(leaf.AsString()))
		}
	}
}

func hasSecretKey(path cty.Path) bool {
	for _, step := range path {
		if attribute, ok := step.(cty.GetAttrStep); ok && secret.IsName(attribute.Name) {
			return true
		}
	}
	return false
}

// constant returns the value of an expression that refers to nothing, else an unknown one.
func constant(e hclsyntax.Expression) cty.Value {
	if e == nil {
		return cty.DynamicVal
	}
	loops := false
	_ = hclsyntax.VisitAll(e, func(node hclsyntax.Node) hcl.Diagnostics {
		_, isLoop := node.(*hclsyntax.ForExpr) // nested loops could make a small file take any time
		loops = loops || isLoop
		return nil
	})
	if loops {
		return cty.DynamicVal
	}
	value, _ := e.Value(nil)
	return value
}
