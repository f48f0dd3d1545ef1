package textfile

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Resolver follows symlinks, and looks at each folder on the way only once. It is for one round of work on many
// paths, since it does not see later changes.
type Resolver map[string]resolved

type resolved struct {
	path string
	err  error
}

// Resolve is filepath.EvalSymlinks.
func (r Resolver) Resolve(path string) (string, error) {
	known, ok := r[path]
	if !ok {
		known.path, known.err = r.follow(path)
		r[path] = known
	}
	return known.path, known.err
}

func (r Resolver) follow(path string) (string, error) {
	parent := filepath.Dir(path)
	if parent == path || !filepath.IsAbs(path) || path != filepath.Clean(path) {
		return filepath.EvalSymlinks(path)
	}
	parent, err := r.Resolve(parent)
	if err != nil {
		return "", err
	}
	path = filepath.Join(parent, filepath.Base(path))
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		return filepath.EvalSymlinks(path)
	}
	return path, nil
}
