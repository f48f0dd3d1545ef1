package tfcheck

import (
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/unwilt/unwilt/internal/terraform/tfcode"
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
func edit(b *tfcode.Block, lines ...string) string {
	header := []string{b.Kind}
	for _, label := range b.Labels {
		header = append(header, quote(label))
	}
	return enclose(strings.Join(header, " "), append(lines, restStays)...)
}

// editSettings shows changes to the connection settings, in the syntax that the provider is written in.
func (p provider) editSettings(lines ...string) string {
	if p.product == "helm" {
		header := "kubernetes"
		if p.settingsAreObject() {
			header += " ="
		}
		lines = []string{enclose(header, append(lines, restStays)...)}
	}
	if alias := tfcode.Literal(p.Attrs["alias"]); alias != "" {
		lines = append([]string{set("alias", alias)}, lines...)
	}
	return edit(p.Block, lines...)
}

// settingsAreObject reports whether the provider is helm from version 3 on, which has objects in place of blocks.
func (p provider) settingsAreObject() bool {
	return p.product == "helm" && p.cluster.Kind != "kubernetes" &&
		(p.cluster.Block != p.Block || !p.scope.st.lockedBefore(3, "helm"))
}

// ignoring shows b with more in its ignore_changes.
func ignoring(b *tfcode.Block, more []string) string {
	var list []string
	if old, ok := ignoreChanges(b).(*hclsyntax.TupleConsExpr); ok {
		for _, item := range old.Exprs {
			if traversal, diags := hcl.AbsTraversalForExpr(item); !diags.HasErrors() && smallKeys(traversal) {
				list = append(list, string(hclwrite.TokensForTraversal(traversal).Bytes()))
			} else if text := tfcode.Literal(item); text != "" {
				list = append(list, text)
			}
		}
	}
	return edit(b, enclose("lifecycle", "ignore_changes = ["+strings.Join(append(list, more...), ", ")+"]"))
}

func set(name, text string) string { return name + " = " + quote(text) }

func remove(names ...string) string { return "# remove " + strings.Join(names, ", ") }

// quote writes an HCL string.
func quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }

// freeName returns base, numbered if the module already has a block of that name after the prefix.
func (s *scope) freeName(prefix, base string) string {
	name := base
	for n := 2; s.Named[prefix+name] != nil; n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	return name
}
