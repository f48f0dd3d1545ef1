package gardenbridge

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

const (
	cacheMode = 0o600
	// draftPattern does not end in .json, so nothing takes a draft for a provider's status.
	draftPattern = ".unwilt-*.tmp"
)

// ErrOvertaken says that a cache file was written or deleted after it was last read. Nothing was changed.
var ErrOvertaken = errors.New("another program changed it first")

var errUnknownShape = errors.New("it has a shape that unwilt cannot write back")

// Correct replaces the file in one step, if it still holds the bytes that were read; else it returns
// ErrOvertaken. It refuses a file that is not Writable. The file keeps its owner, and only the owner can read it.
// Where s has its ResolvedAt, it keeps its own time too.
//
// c goes on describing the old file. Errors give the cause without the path.
func (c *Cache) Correct(s Status) error {
	if !c.Writable {
		return errUnknownShape
	}
	data, err := s.Encode()
	if err != nil {
		return err
	}
	err = c.replace(data, s.ResolvedAt.Equal(c.ResolvedAt))
	if errors.Is(err, fs.ErrNotExist) {
		return ErrOvertaken
	}
	return textfile.Cause(err)
}

func (c *Cache) replace(data []byte, keepTime bool) error {
	path, err := filepath.EvalSymlinks(c.Path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	draft, err := writeDraft(filepath.Dir(path), data, info.Mode()&cacheMode, ownerOf(info))
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	if keepTime {
		_ = os.Chtimes(draft, time.Time{}, info.ModTime()) // Garden goes by the time inside, and some mounts set none
	}
	current, err := textfile.Read(path, maxCacheSize)
	if err != nil {
		return err
	}
	if sha256.Sum256(current) != c.digest {
		return ErrOvertaken
	}
	// Garden takes no lock, so a write of its own in this instant is lost.
	return os.Rename(draft, path)
}

// CreateCache writes the missing cache file at path, which CachePath gives, or returns ErrOvertaken if there is
// one. It makes Garden's folders, but never the project's. Errors give the cause without the path.
func CreateCache(path string, s Status) error {
	return createCache(path, s, os.Link)
}

func createCache(path string, s Status, link func(draft, path string) error) error {
	data, err := s.Encode()
	if err != nil {
		return err
	}
	user, err := makeCacheDir(filepath.Dir(path))
	if err != nil {
		return textfile.Cause(err)
	}
	draft, err := writeDraft(filepath.Dir(path), data, cacheMode, user)
	if err != nil {
		return textfile.Cause(err)
	}
	defer os.Remove(draft)
	// Unlike a rename, a link fails if the name is taken.
	err = link(draft, path)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		err = createInPlace(path, data, user)
	}
	if errors.Is(err, fs.ErrExist) {
		return ErrOvertaken
	}
	return textfile.Cause(err)
}

// createInPlace is for file systems without hard links. To Garden, a half-written file is the same as none.
func createInPlace(path string, data []byte, user owner) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, cacheMode)
	if err != nil {
		return err
	}
	return fill(f, data, cacheMode, user)
}

// makeCacheDir makes what is missing of .garden/cache/provider-statuses, and returns who should own a file in it.
// For root, that is the user who owns the nearest of those folders, or else the project's.
func makeCacheDir(dir string) (owner, error) {
	cache := filepath.Dir(dir)
	garden := filepath.Dir(cache)
	user := owner{os.Geteuid(), os.Getegid()}
	for i, folder := range []string{filepath.Dir(garden), garden, cache, dir} {
		if i > 0 {
			if err := makeDir(folder, user); err != nil {
				return user, err
			}
		}
		info, err := os.Stat(folder)
		if err != nil {
			return user, err
		}
		if found := ownerOf(info); os.Geteuid() == 0 && found.uid != 0 {
			user = found
		}
	}
	return user, nil
}

func makeDir(path string, user owner) error {
	err := os.Mkdir(path, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return user.take(f)
}

func writeDraft(dir string, data []byte, mode fs.FileMode, user owner) (path string, err error) {
	f, err := os.CreateTemp(dir, draftPattern)
	if err != nil {
		return "", err
	}
	return f.Name(), fill(f, data, mode, user)
}

// fill writes and closes a new file, and deletes it if that fails.
func fill(f *os.File, data []byte, mode fs.FileMode, user owner) error {
	if mode != cacheMode {
		_ = f.Chmod(mode) // it is private already, and some mounts have no modes
	}
	err := user.take(f)
	if err == nil {
		_, err = f.Write(data)
	}
	if err == nil {
		err = f.Sync() // an empty file after a crash would be a cache miss, and so perhaps an apply
	}
	err = cmp.Or(err, f.Close())
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

type owner struct{ uid, gid int }

func ownerOf(info fs.FileInfo) owner {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return owner{int(stat.Uid), int(stat.Gid)}
	}
	return owner{os.Geteuid(), os.Getegid()}
}

// take gives f to o. It fails only where o would be locked out, since that user's Garden would then miss its cache.
func (o owner) take(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	current := ownerOf(info)
	if current == o {
		return nil
	}
	err = f.Chown(o.uid, o.gid)
	if err == nil || o.uid == current.uid || o.uid == 0 || o.uid == os.Geteuid() {
		return nil
	}
	return fmt.Errorf("it must belong to user %d, and cannot be given to that user: %w", o.uid, textfile.Cause(err))
}
