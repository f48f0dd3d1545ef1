package observe

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

const maxInputs = 1000

// inputReader reads the files that code reads through file(), templatefile() and their kin.
type inputReader struct {
	named   memo[tfcode.Files]
	digests memo[secret.Fingerprint]
}

func (in *inputReader) sweep() {
	in.named.sweep()
	in.digests.sweep()
}

// find returns those that exist, for code of this digest. What Terraform writes itself is no edit, and is left out.
func (in *inputReader) find(d draft, r *snapshot.Root, code secret.Fingerprint, varFiles []string) []string {
	key := r.Key() + string(code+r.Garden.JSON.Fingerprint())
	named := in.named.get(key, func() (tfcode.Files, []string, error) {
		return r.Files(varFiles, d.Paths.Home), nil, nil
	}).value
	found := map[string]bool{}
	for _, pattern := range named.Read {
		dir, below := doublestar.SplitPattern(pattern)
		first, _, _ := strings.Cut(below, "/")
		d.watch(filepath.Join(dir, first))
		// What cannot be listed, Terraform cannot read either.
		_ = doublestar.GlobWalk(os.DirFS(dir), below, func(name string, _ fs.DirEntry) error {
			if path := filepath.Join(dir, name); !isWritten(named, path) {
				found[path] = true
			}
			if len(found) > maxInputs {
				return fs.SkipAll
			}
			return nil
		}, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
	}
	if len(found) > maxInputs {
		d.fault(snapshot.TooManyInputs, d.Paths.Show(r.Dir), "", fmt.Sprint(maxInputs))
		return nil
	}
	paths := slices.Sorted(maps.Keys(found))
	d.watch(paths...)
	return paths
}

func isWritten(named tfcode.Files, path string) bool {
	name := filepath.Base(path)
	return name == terraform.GardenVarFile || strings.Contains(name, ".tfstate") ||
		slices.ContainsFunc(named.Written, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, path) })
}

// digest goes by a file's size and time where it is too large to read, or cannot be.
func (in *inputReader) digest(r *snapshot.Root, path string) secret.Fingerprint {
	read := in.digests.file(path, func(path string) (secret.Fingerprint, error) {
		data, err := textfile.Read(path, maxCodeSize)
		return secret.Digest(string(data)), err
	})
	written := read.stamps[0]
	noteWritten(r, path, written)
	if read.err != nil {
		return secret.Digest(fmt.Sprint(written.size, written.modified))
	}
	return read.value
}
