package tfcode

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Limits on working out paths. Past them, a part of a path may be anything.
const (
	maxPathSteps   = 20_000
	maxPathDepth   = 20
	maxPathChoices = 32
	// anything stands for a part of a path that only a plan knows.
	anything = "*"
)

// readers are the functions whose first argument is a file that they read.
var readers = []string{
	"file", "filebase64", "fileexists", "templatefile",
	"filemd5", "filesha1", "filesha256", "filesha512", "filebase64sha256", "filebase64sha512",
}

// readingArguments and writingArguments name a file, by the kind and type of their block.
var (
	readingArguments = map[string]string{
		"data.local_file": "filename", "data.local_sensitive_file": "filename", "data.archive_file": "source_file",
	}
	writingArguments = map[string]string{
		"resource.local_file": "filename", "resource.local_sensitive_file": "filename",
		"data.archive_file": "output_path",
	}
)

// Files are the files that code names, as absolute glob patterns in which ** spans folders.
type Files struct {
	// Read decide a plan, and Written are those that Terraform makes itself.
	Read, Written []string
}

// Files finds the files that the root and its local modules read. given has the texts that variable files give to
// the root's variables, and home is what pathexpand puts for ~.
func (r *Root) Files(given map[string][]string, home string) Files {
	f := fileFinder{given: given, home: home}
	f.module(r.top())
	slices.Sort(f.Read)
	f.Read = slices.Compact(f.Read)
	return f.Files
}

type fileFinder struct {
	Files
	given        map[string][]string
	home         string
	steps, depth int
}

func (f *fileFinder) module(s *scope) {
	if f.steps++; s == nil || f.steps > maxPathSteps {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.Locals)) {
		f.calls(s, s.Locals[name])
	}
	for _, b := range s.Blocks {
		f.block(s, b)
		if len(b.Labels) == 2 {
			f.arguments(s, b)
		}
		if b.Kind == "module" && isLocalSource(Literal(b.Attrs["source"])) {
			f.module(s.child(b.Name()))
		}
	}
}

func (f *fileFinder) arguments(s *scope, b *Block) {
	kind := b.Kind + "." + b.Labels[0]
	f.Read = append(f.Read, s.absolute(f.paths(s, b.Attrs[readingArguments[kind]]))...)
	f.Written = append(f.Written, s.absolute(f.paths(s, b.Attrs[writingArguments[kind]]))...)
	if kind == "data.archive_file" {
		f.Read = append(f.Read, s.absolute(joined(f.paths(s, b.Attrs["source_dir"]), []string{"/**"}))...)
	}
}

func (f *fileFinder) block(s *scope, b *Block) {
	for _, name := range slices.Sorted(maps.Keys(b.Attrs)) {
		f.calls(s, b.Attrs[name])
	}
	for _, child := range b.Blocks {
		f.block(s, child)
	}
}

func (f *fileFinder) calls(s *scope, e hclsyntax.Expression) {
	if e == nil {
		return
	}
	_ = hclsyntax.VisitAll(e, func(node hclsyntax.Node) hcl.Diagnostics {
		switch call, ok := node.(*hclsyntax.FunctionCallExpr); {
		case !ok || len(call.Args) == 0:
		case slices.Contains(readers, call.Name):
			f.Read = append(f.Read, s.absolute(f.paths(s, call.Args[0]))...)
		case call.Name == "fileset" && len(call.Args) == 2:
			patterns := joined([]string{"/"}, f.paths(s, call.Args[1]))
			for i := range patterns {
				patterns[i] = strings.ReplaceAll(patterns[i], `\`, "") // it is a pattern already
			}
			f.Read = append(f.Read, s.absolute(joined(f.paths(s, call.Args[0]), patterns))...)
		}
		return nil
	})
}

// absolute drops the patterns that say too little: those whose first folder is unknown, or that match all of a module.
func (s *scope) absolute(patterns []string) []string {
	var kept []string
	for _, pattern := range patterns {
		if strings.HasPrefix(pattern, anything) {
			continue
		}
		if !filepath.IsAbs(pattern) {
			pattern = escapeGlob(s.root.dir) + "/" + pattern
		}
		if pattern = filepath.Clean(pattern); pattern != escapeGlob(s.dir)+"/"+anything {
			kept = append(kept, pattern)
		}
	}
	return kept
}

// paths returns patterns for all the texts that an expression may be; none for a nil one.
func (f *fileFinder) paths(s *scope, e hclsyntax.Expression) []string {
	if e == nil {
		return nil
	}
	f.depth++
	defer func() { f.depth-- }()
	if f.steps++; f.steps > maxPathSteps || f.depth > maxPathDepth {
		return []string{anything}
	}
	switch e := e.(type) {
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() == cty.String {
			return []string{escapeGlob(Literal(e))}
		}
	case *hclsyntax.TemplateExpr:
		all := []string{""}
		for _, part := range e.Parts {
			all = joined(all, f.paths(s, part))
		}
		return all
	case *hclsyntax.TemplateWrapExpr:
		return f.paths(s, e.Wrapped)
	case *hclsyntax.ParenthesesExpr:
		return f.paths(s, e.Expression)
	case *hclsyntax.ConditionalExpr:
		return append(f.paths(s, e.TrueResult), f.paths(s, e.FalseResult)...)
	case *hclsyntax.ScopeTraversalExpr:
		return f.reference(s, stepNames(e.Traversal))
	case *hclsyntax.FunctionCallExpr:
		return f.result(s, e)
	}
	return []string{anything}
}

func (f *fileFinder) reference(s *scope, path []string) []string {
	if len(path) != 2 {
		return []string{anything}
	}
	var found []string
	switch name := path[1]; {
	case path[0] == "path" && name == "cwd":
		found = []string{escapeGlob(s.root.dir)}
	case path[0] == "path" && name == "root":
		found = []string{"."}
	case path[0] == "path":
		relative, _ := filepath.Rel(s.root.dir, s.dir) // both are absolute
		found = []string{escapeGlob(relative)}
	case path[0] == "local":
		found = f.paths(s, s.Locals[name])
	case path[0] == "var":
		found = f.variable(s, name)
	}
	if len(found) == 0 {
		return []string{anything}
	}
	return found
}

func (f *fileFinder) variable(s *scope, name string) []string {
	if s.parent != nil && s.call.Attrs[name] != nil {
		return f.paths(s.parent, s.call.Attrs[name])
	}
	var found []string
	if declared := s.Named["variable."+name]; declared != nil {
		found = f.paths(s, declared.Attrs["default"])
	}
	if s.parent == nil {
		found = append(found, anything) // a shell may set it
		for _, text := range f.given[name] {
			found = append(found, escapeGlob(text))
		}
	}
	return found
}

var formatVerb = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z]`) })

// result knows the functions with which paths are usually built.
func (f *fileFinder) result(s *scope, call *hclsyntax.FunctionCallExpr) []string {
	switch {
	case len(call.Args) == 0:
	case call.Name == "abspath":
		return f.paths(s, call.Args[0])
	case call.Name == "pathexpand":
		all := f.paths(s, call.Args[0])
		for i, path := range all {
			if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
				all[i] = escapeGlob(f.home) + "/" + rest
			}
		}
		return all
	case call.Name == "format" && Literal(call.Args[0]) != "":
		texts := formatVerb().Split(escapeGlob(Literal(call.Args[0])), len(call.Args))
		all := texts[:1]
		for i, text := range texts[1:] {
			all = joined(joined(all, f.paths(s, call.Args[i+1])), []string{text})
		}
		return all
	}
	return []string{anything}
}

// joined returns each start followed by each end.
func joined(starts, ends []string) []string {
	var all []string
	for _, start := range starts {
		for _, end := range ends {
			if strings.HasSuffix(start, anything) && end == anything {
				end = "" // ** would span folders
			}
			all = append(all, start+end)
		}
	}
	if len(all) > maxPathChoices {
		return []string{anything}
	}
	return all
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)

func escapeGlob(text string) string { return globEscaper.Replace(text) }
