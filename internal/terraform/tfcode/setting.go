package tfcode

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Settings are what a provider block sets, by name. A nested block is there as "assume_role", with a value for each
// time that it stands, and its settings as "assume_role.0.role_arn".
type Settings map[string]Setting

// Setting is the text, or the list of texts, that a setting has.
type Setting struct {
	Values []string `json:"values,omitempty"`
	// Unknown says that only a plan can tell.
	Unknown bool `json:"unknown,omitempty"`
	// Private says that it comes from the shell or from a sensitive variable, and so may not be written to disk.
	Private bool `json:"-"`
}

// Text returns a setting's one value, or "".
func (s Settings) Text(name string) string { return strings.Join(s[name].Values, "") }

// Why the settings of a provider cannot be given.
var (
	ErrDamaged    = errors.New("they may be in a file that does not parse")
	ErrNoProvider = errors.New("the root does not configure that provider under its usual name")
)

// Provider returns the settings of one of the root's providers, such as "google" or "aws.eu".
func (r *Root) Provider(name string, given Variables) (Settings, error) {
	m := r.module(r.dir)
	if m == nil {
		return nil, ErrDamaged
	}
	kind, alias, _ := strings.Cut(name, ".")
	e := &evaluator{module: m, dir: r.dir, given: given, locals: map[string]known{}, settings: Settings{}}
	switch block := m.Named["provider."+name]; {
	case m.renames(kind):
		return nil, ErrNoProvider
	case block != nil:
		e.block("", block)
	case m.mayHide(kind):
		return nil, ErrDamaged
	case alias != "":
		return nil, ErrNoProvider
	}
	if e.damaged {
		return nil, ErrDamaged
	}
	return e.settings, nil
}

// renames reports whether required_providers gives a provider another name, or its name to another.
func (m *Module) renames(kind string) bool {
	for _, settings := range m.Blocks {
		for _, b := range settings.Blocks {
			if settings.Kind != "terraform" || b.Kind != "required_providers" {
				continue
			}
			for name, requirement := range b.Attrs {
				if source := sourceIn(requirement); source != "" && (name == kind) != (path.Base(source) == kind) {
					return true
				}
			}
		}
	}
	return false
}

func sourceIn(requirement hclsyntax.Expression) string {
	if object, ok := requirement.(*hclsyntax.ObjectConsExpr); ok {
		for _, item := range object.Items {
			if keyText(constant(item.KeyExpr)) == "source" {
				return Literal(item.ValueExpr)
			}
		}
	}
	return ""
}

func (e *evaluator) block(prefix string, b *Block) {
	for _, name := range slices.Sorted(maps.Keys(b.Attrs)) {
		if value := e.evaluate(keyFile(name, b.Attrs[name])); !value.IsNull() {
			e.settings[prefix+name] = settingOf(value)
		}
	}
	for _, child := range b.Blocks {
		name := prefix + child.Makes()
		all := e.settings[name]
		index := strconv.Itoa(len(all.Values))
		e.settings[name] = Setting{Values: append(all.Values, index), Unknown: all.Unknown || child.Kind == "dynamic"}
		if prefix == "" && child.Kind != "dynamic" {
			e.block(name+"."+index+".", child)
		}
	}
}

// keyFile takes the file() off Google's credentials, which may be a file's name as well as its content.
func keyFile(name string, e hclsyntax.Expression) hclsyntax.Expression {
	if wrapped, ok := e.(*hclsyntax.TemplateWrapExpr); ok {
		e = wrapped.Wrapped
	}
	call, ok := e.(*hclsyntax.FunctionCallExpr)
	if ok && name == "credentials" && call.Name == "file" && len(call.Args) == 1 {
		return call.Args[0]
	}
	return e
}

func settingOf(value known) Setting {
	if !value.IsWhollyKnown() {
		return Setting{Unknown: true}
	}
	items := []cty.Value{value.Value}
	if kind := value.Type(); kind.IsTupleType() || kind.IsListType() {
		items = value.AsValueSlice()
	}
	setting := Setting{Private: value.private}
	for _, item := range items {
		text, err := convert.Convert(item, cty.String)
		if err != nil || text.IsNull() {
			return Setting{Unknown: true}
		}
		setting.Values = append(setting.Values, text.AsString())
	}
	return setting
}
