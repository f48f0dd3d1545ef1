package tfcheck

import (
	"strconv"
	"strings"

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
		if p.cluster.kind == "kubernetes" {
			header = "kubernetes"
		}
		lines = []string{enclose(header, append(lines, restStays)...)}
	}
	if alias := literal(p.attrs["alias"]); alias != "" {
		lines = append([]string{set("alias", alias)}, lines...)
	}
	return p.edit(lines...)
}

func set(name, text string) string { return name + " = " + quote(text) }

func remove(names ...string) string { return "# remove " + strings.Join(names, ", ") }

// quote writes an HCL string.
func quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }

// spell writes a path into a resource's arguments as HCL.
func spell(path []string) string {
	var text strings.Builder
	for i, step := range path {
		if _, err := strconv.Atoi(step); err == nil {
			text.WriteString("[" + step + "]")
		} else if i == 0 {
			text.WriteString(step)
		} else if hclsyntax.ValidIdentifier(step) {
			text.WriteString("." + step)
		} else {
			text.WriteString("[" + quote(step) + "]")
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
