package outputs

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// This file prints outputs as `terraform output` does.

// Typed is an output with all that printing it takes. It is in clear.
type Typed struct {
	Name      string `json:"name"`
	Sensitive bool   `json:"sensitive"`
	// Value and Type are JSON, as state has them. Where the type does not fit, it follows from the value.
	Value string `json:"value"`
	Type  string `json:"type"`
}

func (t Typed) decode() (cty.Value, error) {
	if kind, err := ctyjson.UnmarshalType([]byte(t.Type)); err == nil {
		if value, err := ctyjson.Unmarshal([]byte(t.Value), kind); err == nil {
			return value, nil
		}
	}
	var implied ctyjson.SimpleJSONValue
	if json.Unmarshal([]byte(t.Value), &implied) != nil {
		return cty.NilVal, fmt.Errorf("state's value of output %s cannot be read", t.Name)
	}
	return implied.Value, nil
}

// ErrNotText is an output that Raw cannot give.
var ErrNotText = errors.New("-raw takes only a string, a number or a bool; use -json")

// Raw returns a string, a number or a bool as text.
func (t Typed) Raw() (string, error) {
	value, err := t.decode()
	if err != nil {
		return "", err
	}
	text, err := convert.Convert(value, cty.String)
	if err != nil || text.IsNull() {
		return "", fmt.Errorf("output %s is of type %s, and %w", t.Name, value.Type().FriendlyName(), ErrNotText)
	}
	return text.AsString(), nil
}

// JSON returns the value on one line.
func (t Typed) JSON() (string, error) {
	value, err := t.decode()
	if err != nil {
		return "", err
	}
	text, err := ctyjson.Marshal(value, value.Type())
	return string(text), err
}

// HCL returns the value as it would be written in code, sensitive or not.
func (t Typed) HCL() (string, error) {
	value, err := t.decode()
	if err != nil {
		return "", err
	}
	var text strings.Builder
	writeHCL(&text, value, "")
	return text.String(), nil
}

// AllJSON returns an object with each output's value, type and sensitivity.
func AllJSON(all []Typed) (string, error) {
	type described struct {
		Sensitive bool            `json:"sensitive"`
		Type      cty.Type        `json:"type"`
		Value     json.RawMessage `json:"value"`
	}
	byName := map[string]described{}
	for _, t := range all {
		value, err := t.decode()
		if err != nil {
			return "", err
		}
		text, err := ctyjson.Marshal(value, value.Type())
		if err != nil {
			return "", err
		}
		byName[t.Name] = described{t.Sensitive, value.Type(), text}
	}
	text, err := json.MarshalIndent(byName, "", "  ")
	return string(text), err
}

// AllHCL returns a line, or several, for each output. Those that are sensitive are not shown.
func AllHCL(all []Typed) (string, error) {
	var lines []string
	for _, t := range all {
		text, err := "<sensitive>", error(nil)
		if !t.Sensitive {
			text, err = t.HCL()
		}
		if err != nil {
			return "", err
		}
		lines = append(lines, t.Name+" = "+text)
	}
	return strings.Join(lines, "\n"), nil
}

// conversion returns the function that makes a value of this type, or "" if none is needed.
func conversion(kind cty.Type) string {
	switch {
	case kind.IsListType():
		return "tolist"
	case kind.IsSetType():
		return "toset"
	case kind.IsMapType():
		return "tomap"
	default:
		return ""
	}
}

func writeHCL(out *strings.Builder, value cty.Value, indent string) {
	switch kind := value.Type(); {
	case value.IsNull():
		out.WriteString(nullOf(kind))
	case kind == cty.String:
		out.WriteString(quote(value.AsString(), indent))
	case kind == cty.Number:
		out.WriteString(value.AsBigFloat().Text('f', -1))
	case kind == cty.Bool:
		out.WriteString(strconv.FormatBool(value.True()))
	case conversion(kind) != "":
		out.WriteString(conversion(kind) + "(")
		writeItems(out, value, indent)
		out.WriteString(")")
	default:
		writeItems(out, value, indent)
	}
}

func nullOf(kind cty.Type) string {
	switch {
	case kind == cty.DynamicPseudoType:
		return "null"
	case kind.IsPrimitiveType():
		return "to" + kind.FriendlyName() + "(null)"
	case conversion(kind) != "":
		return conversion(kind) + "(null) /* of " + kind.ElementType().FriendlyName() + " */"
	default:
		return "null /* " + kind.FriendlyName() + " */"
	}
}

func writeItems(out *strings.Builder, value cty.Value, indent string) {
	named, brackets, inner := value.Type().IsMapType() || value.Type().IsObjectType(), "[]", indent+"  "
	if named {
		brackets = "{}"
	}
	out.WriteString(brackets[:1])
	for key, item := range value.Elements() {
		out.WriteString("\n" + inner)
		if named {
			out.WriteString(quote(key.AsString(), inner) + " = ")
		}
		if writeHCL(out, item, inner); !named {
			out.WriteString(",")
		}
	}
	if value.LengthInt() > 0 {
		out.WriteString("\n" + indent)
	}
	out.WriteString(brackets[1:])
}

// quote gives a text of several lines as a heredoc, whose end is none of them.
func quote(text, indent string) string {
	lines := strings.Split(text, "\n")
	if len(lines) == 1 {
		return strconv.Quote(text)
	}
	start, end := "<<", "EOT"
	if indent != "" {
		start = "<<-"
	}
	for slices.ContainsFunc(lines, func(line string) bool { return strings.TrimSpace(line) == end }) {
		end += "_"
	}
	return start + strings.Join(slices.Concat([]string{end}, lines, []string{end}), "\n"+indent)
}
