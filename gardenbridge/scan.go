package gardenbridge

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/unwilt/unwilt/gardenbridge/internal/ignore"
)

var errGlob = errors.New("it uses a kind of glob that unwilt does not match")

// scan adopts the project document and returns the files that belong to the project, its own folder's first.
func (p *Project) scan(paths []string) []configFile {
	var files []configFile
	for _, path := range paths {
		if filepath.Dir(path) == filepath.Clean(p.paths.Project) {
			files = append(files, readConfig(path))
			p.Inputs = append(p.Inputs, path)
		}
	}
	p.adopt(files)
	inProject := slices.ContainsFunc(files, func(f configFile) bool { return f.marksProject })
	ignored, scanned := p.ignoreFiles(), p.scanFilter()
	counts := func(path string) bool {
		rel, inside := within(p.paths.Project, path)
		return inside && scanned(rel) && !ignored.Ignores(path)
	}
	files = slices.DeleteFunc(files, func(f configFile) bool { return !p.isDeclaredBy(f) && !counts(f.path) })
	for _, path := range paths {
		if filepath.Dir(path) != filepath.Clean(p.paths.Project) && counts(path) {
			files = append(files, readConfig(path))
			p.Inputs = append(p.Inputs, path)
		}
	}
	if !inProject {
		files = withoutProjects(files)
	}
	p.noteFaults(files, ignored)
	return files
}

func (p *Project) isDeclaredBy(f configFile) bool {
	return f.path == p.File || p.File == "" && f.marksProject
}

// withoutProjects is for a folder that is no Garden project itself, so that those below it stand alone.
func withoutProjects(files []configFile) []configFile {
	var projects []string
	for _, file := range files {
		if file.marksProject {
			projects = append(projects, filepath.Dir(file.path)+"/")
		}
	}
	return slices.DeleteFunc(files, func(f configFile) bool {
		return slices.ContainsFunc(projects, func(dir string) bool { return strings.HasPrefix(f.path, dir) })
	})
}

func (p *Project) noteFaults(files []configFile, ignored *ignore.Tree) {
	for path, err := range ignored.Consulted {
		p.Inputs = append(p.Inputs, path)
		if err != nil {
			p.unreadable(path, err)
		}
	}
	for _, file := range files {
		if file.err != nil && !wasDeleted(file) {
			p.unreadable(file.path, file.err)
		}
	}
}

// wasDeleted tells a file that went after it was listed from a link that dangles.
func wasDeleted(file configFile) bool {
	_, err := os.Lstat(file.path)
	return errors.Is(err, fs.ErrNotExist)
}

// scanFilter applies scan.include and scan.exclude, which Garden 0.12 has under `modules`. A list that cannot
// be evaluated keeps every file.
func (p *Project) scanFilter() func(rel string) bool {
	settings := p.config.Field("scan")
	if settings == nil {
		settings = p.config.Field("modules")
	}
	scope := p.scope(nil, p.lookup)
	include, _ := scope.Texts(settings.Field("include"))
	exclude, _ := scope.Texts(settings.Field("exclude"))
	for i, glob := range include {
		// Garden narrows a last ** to the config files of that one folder.
		if path.Base(glob) == "**" {
			include[i] = path.Join(path.Dir(glob), "*")
		}
	}
	return func(rel string) bool {
		included, err := matchesAny(include, rel)
		excluded, _ := matchesAny(exclude, rel)
		return (include == nil || included || err != nil) && !excluded && !isGardensOwn(rel)
	}
}

func isGardensOwn(rel string) bool {
	return strings.Contains("/"+rel, "/"+gardenDir+"/") || strings.HasPrefix(rel, ".git/") ||
		strings.HasPrefix(rel, "debug-info") && strings.Contains(rel, "/")
}

// matchesAny matches as Garden's include and exclude do: a folder's plain name stands for all that is in it.
func matchesAny(globs []string, rel string) (bool, error) {
	var err error
	for _, glob := range globs {
		glob = path.Clean(glob)
		switch {
		case glob == "." || glob == rel || strings.HasPrefix(rel, glob+"/"):
			return true, nil
		case strings.ContainsAny(glob, "(|") || glob[0] == '!' || !doublestar.ValidatePattern(glob):
			err = errGlob
		case doublestar.MatchUnvalidated(glob, rel):
			return true, nil
		}
	}
	return false, err
}

func (p *Project) ignoreNames() []string {
	scope := p.scope(nil, p.lookup)
	if name, _ := scope.Text(p.config.Field("dotIgnoreFile")); name != "" {
		return []string{name}
	}
	if names, _ := scope.Texts(p.config.Field("dotIgnoreFiles")); len(names) > 0 {
		return names
	}
	return []string{".gardenignore"}
}

// ignoreFiles starts at the top of the repository, because Garden leaves the ignoring to git.
func (p *Project) ignoreFiles() *ignore.Tree {
	for dir := p.paths.Project; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return ignore.New(dir, p.ignoreNames())
		}
	}
	return ignore.New(p.paths.Project, p.ignoreNames())
}
