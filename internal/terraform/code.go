package terraform

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// GardenVarFile is where Garden writes its `variables` before it runs Terraform.
const GardenVarFile = "garden.tfvars.json"

var (
	codePatterns     = []string{"*.tf", "*.tf.json", "*.tofu", "*.tofu.json"}
	variablePatterns = []string{"terraform.tfvars", "terraform.tfvars.json", "*.auto.tfvars", "*.auto.tfvars.json"}
)

// Sources are the files that decide what a plan of a root does.
type Sources struct {
	Code []string
	// Variables are the files that Terraform loads unasked, in rising precedence.
	Variables []string
	// Patterns match these files and any that may be added.
	Patterns []string
}

// Sources lists the root's code, its local modules' code, and its variable files.
func (f *Folder) Sources() Sources {
	var s Sources
	for i, dir := range append([]string{f.Dir}, f.Modules...) {
		entries, _ := os.ReadDir(dir) // a missing root has no code
		for _, entry := range entries {
			name := entry.Name()
			switch {
			case strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#"): // editors' files, as Terraform sees it
			case IsCode(name):
				s.Code = append(s.Code, filepath.Join(dir, name))
			case i == 0 && matches(variablePatterns, name):
				s.Variables = append(s.Variables, filepath.Join(dir, name))
			}
		}
		s.Patterns = append(s.Patterns, under(dir, codePatterns)...)
	}
	s.Patterns = append(s.Patterns, under(f.Dir, variablePatterns)...)
	auto := func(path string) int { return strings.Count(filepath.Base(path), ".auto.") }
	slices.SortStableFunc(s.Variables, func(a, b string) int { return auto(a) - auto(b) })
	return s
}

// IsCode reports whether a file of this name is Terraform code.
func IsCode(name string) bool { return matches(codePatterns, name) }

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool {
		suffix, glob := strings.CutPrefix(p, "*")
		return name == p || glob && strings.HasSuffix(name, suffix)
	})
}

func under(dir string, names []string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(dir, name)
	}
	return paths
}

// Declares reports whether the code still has the resource at address. It is true if that cannot be told.
func (f *Folder) Declares(address string) bool {
	return tfcode.Open(f.Dir, f.installed, f.Tool == OpenTofu).Declares(address)
}

func (r Root) code() *tfcode.Root { return tfcode.Open(r.Dir, r.installed, r.usesTofu()) }

// Files returns the patterns of the files that the code reads and writes. varFiles are those that may name one.
func (r Root) Files(varFiles []string, home string) tfcode.Files {
	given := map[string][]string{}
	note := func(path string, text []byte) {
		if file, flaw := tfcode.Parse(path, text, true); flaw == nil {
			for name, value := range file.Attrs {
				if text := tfcode.Literal(value); text != "" {
					given[name] = append(given[name], text)
				}
			}
		}
	}
	note(GardenVarFile, []byte(r.Garden.JSON.Reveal()))
	for _, path := range varFiles {
		text, _ := textfile.ReadText(path, tfcode.MaxFileBytes) // one that cannot be read has a finding of its own
		note(path, text)
	}
	return r.code().Files(given, home)
}
