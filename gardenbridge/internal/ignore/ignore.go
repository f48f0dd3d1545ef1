// Package ignore answers whether files in the format of .gitignore, one in any folder, exclude a path.
package ignore

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

const maxFileSize = textfile.MiB

// Tree reads ignore files as they are needed, each once. It is for one goroutine.
type Tree struct {
	top   string
	names []string
	rules map[string][]rule
	// Consulted has every ignore file looked for, with the reason if it exists and could not be read.
	Consulted map[string]error
}

type rule struct {
	glob                 string
	negated, foldersOnly bool
}

// New returns a Tree for the ignore files of these names in top and below.
func New(top string, names []string) *Tree {
	return &Tree{top, names, map[string][]rule{}, map[string]error{}}
}

// Ignores reports whether the file at path is excluded. Nothing outside the top folder is.
func (t *Tree) Ignores(path string) bool {
	rel, err := filepath.Rel(t.top, path)
	if err != nil || !filepath.IsLocal(rel) {
		return false
	}
	elements := strings.Split(rel, "/")
	// As in git, nothing brings back a file whose folder is excluded.
	for end := 1; end <= len(elements); end++ {
		ignored, dir := false, t.top
		for start := range end {
			below := strings.Join(elements[start:end], "/")
			for _, r := range t.rulesIn(dir) {
				if (end < len(elements) || !r.foldersOnly) && doublestar.MatchUnvalidated(r.glob, below) {
					ignored = !r.negated
				}
			}
			dir = filepath.Join(dir, elements[start])
		}
		if ignored {
			return true
		}
	}
	return false
}

func (t *Tree) rulesIn(dir string) []rule {
	rules, known := t.rules[dir]
	if known {
		return rules
	}
	for _, name := range t.names {
		path := filepath.Join(dir, name)
		text, err := textfile.ReadText(path, maxFileSize)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			err = nil
		}
		t.Consulted[path] = err
		for line := range strings.Lines(string(text)) {
			if r, ok := parse(line); ok {
				rules = append(rules, r)
			}
		}
	}
	t.rules[dir] = rules
	return rules
}

func parse(line string) (r rule, ok bool) {
	line = strings.TrimRight(line, "\r\n")
	glob := strings.TrimRight(line, " ")
	if strings.HasSuffix(glob, `\`) && glob != line {
		glob += " "
	}
	if glob == "" || glob[0] == '#' {
		return r, false
	}
	glob, r.negated = strings.CutPrefix(glob, "!")
	glob, r.foldersOnly = strings.CutSuffix(glob, "/")
	if !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	if strings.HasSuffix(glob, "/**") {
		glob += "/*" // the content, not the folder itself
	}
	r.glob = strings.ReplaceAll(strings.ReplaceAll(strings.TrimPrefix(glob, "/"), "{", `\{`), "}", `\}`)
	return r, doublestar.ValidatePattern(r.glob)
}

// Line returns the line that excludes exactly this path, given relative to the ignore file.
func Line(rel string) string {
	return "/" + strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `).Replace(rel)
}
