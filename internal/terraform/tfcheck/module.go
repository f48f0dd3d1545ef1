package tfcheck

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// module is the code of one folder, with its override files merged in.
type module struct {
	// blocks are in the order of the files, and named holds them by blockName.
	blocks []*block
	named  map[string]*block
	locals map[string]hclsyntax.Expression
}

// blockName is "TYPE.NAME" for a resource, and else the kind, the labels and a provider's alias.
func blockName(b *block) string {
	parts := b.labels
	if b.kind != "resource" {
		parts = append([]string{b.kind}, parts...)
	}
	if alias := literal(b.attrs["alias"]); b.kind == "provider" && alias != "" {
		parts = append(parts, alias)
	}
	return strings.Join(parts, ".")
}

// literal returns the text of a plain string, or "".
func literal(e hclsyntax.Expression) string {
	if t, ok := e.(*hclsyntax.TemplateExpr); ok && len(t.Parts) == 1 {
		e = t.Parts[0]
	}
	if l, ok := e.(*hclsyntax.LiteralValueExpr); ok && l.Val.Type() == cty.String && l.Val.IsKnown() && !l.Val.IsNull() {
		return l.Val.AsString()
	}
	return ""
}

// readModule returns nil if nothing can be said about the folder.
func (st *stack) readModule(dir string) *module {
	if m, read := st.modules[dir]; read {
		return m
	}
	st.modules[dir] = nil
	ordinary, overrides, err := codeFiles(dir, st.in.Tofu)
	if err != nil {
		return nil
	}
	m := &module{named: map[string]*block{}, locals: map[string]hclsyntax.Expression{}}
	for i, path := range append(ordinary, overrides...) {
		override := i >= len(ordinary)
		file, err := st.readFile(path, false)
		if err != nil {
			st.damaged = true
			if override {
				return nil // it may change any block
			}
			continue
		}
		for _, b := range file.blocks {
			m.add(b, override)
		}
	}
	st.modules[dir] = m
	return m
}

func (st *stack) readFile(path string, variables bool) (*block, error) {
	text, err := textfile.ReadText(path, int64(min(maxFileBytes, max(maxStackBytes-st.bytesRead, 0))))
	if err != nil {
		return nil, err
	}
	st.bytesRead += len(text)
	file, bad := parse(path, text, variables)
	if bad != nil {
		return nil, os.ErrInvalid
	}
	return file, nil
}

// codeFiles lists the files that Terraform or OpenTofu would load.
func codeFiles(dir string, tofu bool) (ordinary, overrides []string, err error) {
	// With the separator, opening a named pipe fails instead of waiting.
	entries, err := os.ReadDir(dir + string(filepath.Separator))
	present := map[string]bool{}
	for _, entry := range entries {
		present[entry.Name()] = true
	}
	for _, entry := range entries {
		name := entry.Name()
		native := strings.TrimSuffix(name, ".json")
		ext := filepath.Ext(native)
		stem := strings.TrimSuffix(native, ext)
		loaded := ext == ".tofu" && tofu || ext == ".tf" && (!tofu || !present[stem+".tofu"+name[len(native):]])
		switch {
		case !loaded || entry.IsDir() || strings.HasPrefix(name, "."):
		case stem == "override" || strings.HasSuffix(stem, "_override"):
			overrides = append(overrides, filepath.Join(dir, name))
		default:
			ordinary = append(ordinary, filepath.Join(dir, name))
		}
	}
	return ordinary, overrides, err
}

func (m *module) add(b *block, override bool) {
	labels := 1
	switch b.kind {
	case "locals":
		maps.Copy(m.locals, b.attrs)
		return
	case "terraform":
		m.blocks = append(m.blocks, b)
		return
	case "resource", "data":
		labels = 2
	}
	if len(b.labels) != labels {
		return
	}
	name := blockName(b)
	if base := m.named[name]; base == nil {
		m.named[name] = b
		m.blocks = append(m.blocks, b)
	} else if override {
		base.override(b)
	}
}

// override applies Terraform's rules: arguments replace arguments, and nested blocks all those of their
// type, except that lifecycle merges.
func (b *block) override(with *block) {
	maps.Copy(b.attrs, with.attrs)
	replaced := map[string]bool{}
	for name := range with.attrs {
		replaced[name] = true
	}
	for _, child := range with.blocks {
		replaced[child.makes()] = true
		delete(b.attrs, child.makes())
	}
	var lifecycle map[string]hclsyntax.Expression
	b.blocks = slices.DeleteFunc(b.blocks, func(old *block) bool {
		if old.kind == "lifecycle" {
			lifecycle = old.attrs
		}
		return replaced[old.makes()]
	})
	for _, child := range with.blocks {
		if child.kind == "lifecycle" && lifecycle != nil {
			maps.Copy(lifecycle, child.attrs)
			child.attrs = lifecycle
		}
	}
	b.blocks = append(b.blocks, with.blocks...)
}

// makes is the type of nested block that b stands for.
func (b *block) makes() string {
	if b.kind == "dynamic" && len(b.labels) == 1 {
		return b.labels[0]
	}
	return b.kind
}
