package kube

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// ErrChanged says that someone else wrote the file first, and their write was left alone.
var ErrChanged = errors.New("someone else changed it in the meantime")

// Update rereads the file under kubectl's lock and sets the fields that change returns for it.
func Update(ctx context.Context, path string, change func(*File) ([]Field, error)) error {
	return rewrite(ctx, path, func(data []byte) ([]byte, error) {
		f, err := Parse(path, data)
		if err != nil {
			return nil, ErrChanged
		}
		fields, err := change(f)
		if err != nil {
			return nil, err
		}
		return Apply(data, fields)
	})
}

// CreateIn writes a file that is missing or empty. It makes missing folders only below base, which must exist, and
// none if base is "". It calls check once it holds kubectl's lock, and writes only if that passes.
func CreateIn(ctx context.Context, base, path string, content []byte, check func() error) error {
	if err := makeFolder(base, filepath.Dir(path)); err != nil {
		return err
	}
	return rewrite(ctx, path, func(data []byte) ([]byte, error) {
		if len(bytes.TrimSpace(data)) > 0 {
			return nil, ErrChanged
		}
		return content, check()
	})
}

// ErrNoFolder says that a file's folder is missing, and is not unwilt's to make.
var ErrNoFolder = errors.New("its folder does not exist")

func makeFolder(base, folder string) error {
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
		return textfile.Cause(err)
	}
	below, err := filepath.Rel(base, folder)
	if base == "" || err != nil || !filepath.IsLocal(below) {
		return ErrNoFolder
	}
	// A Root follows no symlink out of base, and does not bring back a base that has just been moved.
	root, err := os.OpenRoot(base)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNoFolder
	}
	if err != nil {
		return textfile.Cause(err)
	}
	defer root.Close()
	return textfile.Cause(root.MkdirAll(below, 0o700))
}

func rewrite(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	unlock, err := lockAll(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()
	target := RealPath(path)
	before, err := textfile.Read(target, maxSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	after, err := change(before)
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	return textfile.Cause(replace(target, before, after))
}

// RealPath follows symlinks, also one whose target is missing.
func RealPath(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(dir, filepath.Base(path))
	}
	target, err := os.Readlink(path)
	switch {
	case err != nil:
		return path
	case filepath.IsAbs(target):
		return target
	default:
		return filepath.Join(filepath.Dir(path), target)
	}
}

// namesOf returns path and, if it is a symlink, its target: kubectl locks the name that it was given.
func namesOf(path string) []string {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return []string{path, RealPath(path)}
	}
	return []string{path}
}

// tempName is fixed, which the lock makes safe, so that a copy left by a killed process can be found.
func tempName(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".unwilt-tmp")
}

// createTemp needs the file's lock.
func createTemp(path string) (*os.File, error) {
	_ = os.Remove(tempName(path))
	return os.OpenFile(tempName(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func discard(temp *os.File) {
	_ = temp.Close()
	_ = os.Remove(temp.Name())
}

// replace swaps the file in one step. Where that would break a mount or a hard link, or change who may read the
// file, it writes in place instead.
func replace(path string, before, after []byte) error {
	f, err := createTemp(path)
	if err != nil {
		return err
	}
	defer discard(f)
	if _, err := f.Write(after); err != nil {
		return err
	}
	swappable := true
	if info, err := os.Stat(path); err == nil {
		swappable = makeAlike(f, path, info)
	}
	if err := f.Sync(); err != nil {
		return err
	}
	// Terraform and editors ignore the lock, so look once more at the last moment.
	if now, _ := textfile.Read(path, maxSize); !bytes.Equal(now, before) {
		return ErrChanged
	}
	if swappable {
		if err := os.Rename(f.Name(), path); !errors.Is(err, syscall.EBUSY) && !errors.Is(err, syscall.EXDEV) {
			return err
		}
	}
	return overwrite(path, before, after)
}

// overwrite writes without truncating first, so that the file is never empty. A shorter text is padded with
// newlines until it is cut, so that it is whole at every step.
func overwrite(path string, before, after []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	padded := append(bytes.Clone(after), bytes.Repeat([]byte("\n"), max(0, len(before)-len(after)))...)
	if _, err := f.WriteAt(padded, 0); err != nil {
		_, _ = f.WriteAt(before, 0) // the old blocks are still there, even on a full disk
		_ = f.Truncate(int64(len(before)))
		return err
	}
	return errors.Join(f.Truncate(int64(len(after))), f.Sync())
}
