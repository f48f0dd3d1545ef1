package tfcheck

import (
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// A snippet shows only the lines of a block that change. The others may hold a secret, so they are not
// copied.

const restStays = "# the rest stays as it is"

func snippet(blocks ...string) string {
	return string(hclwrite.Format([]byte(strings.Join(blocks, "\n\n"))))
}

func enclose(header string, lines ...string) string {
	return header + " {\n" + strings.Join(lines, "\n") + "\n}"
}

// edit shows changes to b.
func (b *block) edit(lines ...string) string {
	header := []string{b.kind}
	for _, label := range b.labels {
		header = append(header, quote(label))
	}
	return enclose(strings.Join(header, " "), append(lines, restStays)...)
}

// editSettings shows changes to the connection settings, in the syntax that the provider is written in.
func (p provider) editSettings(lines ...string) string {
	if p.product == "helm" {
		header := "kubernetes ="
		if p.cluster.kind == "kubernetes" || p.cluster.block == p.block && p.scope.st.lockedBefore(3, "helm") {
			header = "kubernetes"
		}
		lines = []string{enclose(header, append(lines, restStays)...)}
	}
	if alias := literal(p.attrs["alias"]); alias != "" {
		lines = append([]string{set("alias", alias)}, lines...)
	}
	return p.edit(lines...)
}

// ignoring shows b with more in its ignore_changes.
func (b *block) ignoring(more []string) string {
	var list []string
	if old, ok := b.ignoreChanges().(*hclsyntax.TupleConsExpr); ok {
		for _, item := range old.Exprs {
			if traversal, diags := hcl.AbsTraversalForExpr(item); !diags.HasErrors() && smallKeys(traversal) {
				list = append(list, string(hclwrite.TokensForTraversal(traversal).Bytes()))
			} else if text := literal(item); text != "" {
				list = append(list, text)
			}
		}
	}
	return b.edit(enclose("lifecycle", "ignore_changes = ["+strings.Join(append(list, more...), ", ")+"]"))
}

// subscript writes a key for ignore_changes, which silently passes over a map's key written with a dot.
func subscript(key string) string {
	if _, err := strconv.Atoi(key); err == nil {
		return "[" + key + "]"
	}
	if key == "" {
		return ""
	}
	return "[" + quote(key) + "]"
}

func set(name, text string) string { return name + " = " + quote(text) }

func remove(names ...string) string { return "# remove " + strings.Join(names, ", ") }

// quote writes an HCL string.
func quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }

// spell writes a path into a resource's arguments as HCL.
func spell(path []string) string {
	var text strings.Builder
	for i, step := range path {
		switch {
		case i == 0:
			text.WriteString(step)
		case hclsyntax.ValidIdentifier(step):
			text.WriteString("." + step)
		default:
			text.WriteString(subscript(step))
		}
	}
	return text.String()
}

// freeName returns base, numbered if the module already has a block of that name after the prefix.
func (m *module) freeName(prefix, base string) string {
	name := base
	for n := 2; m.named[prefix+name] != nil; n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	return name
}
