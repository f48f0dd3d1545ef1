package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// headroom is how much longer a new credential may make a file.
const headroom = 16 << 10

var (
	errReadOnlyMount = errors.New("it is on a read-only mount")
	errDiskFull      = errors.New("there is no room on its disk")
)

// ErrProtected is a file that could be replaced, and whose mode alone says that it is not to be written.
var ErrProtected = errors.New("it is read-only")

// ReadOnly says why the file should not or cannot be written, as far as that shows without trying. A file whose
// mode is read-only counts, also for root, as ErrProtected. For a missing file, only its folder counts.
func ReadOnly(path string) error {
	var protected error
	if info, err := os.Stat(path); err == nil {
		protected = readOnlyFile(path, info)
	}
	if protected != nil && !errors.Is(protected, ErrProtected) {
		return protected
	}
	// The locks and the new copy are made beside it.
	for _, name := range namesOf(path) {
		switch err := unix.Access(filepath.Dir(name), unix.W_OK); {
		case errors.Is(err, syscall.EROFS):
			return errors.New("its folder is on a read-only mount, so its lock cannot be made")
		case errors.Is(err, fs.ErrPermission):
			return errors.New("its folder is read-only for you, so its lock cannot be made")
		}
	}
	return protected
}

func readOnlyFile(path string, info fs.FileInfo) error {
	denied := unix.Access(path, unix.W_OK)
	owner := info.Sys().(*syscall.Stat_t).Uid
	switch {
	case errors.Is(denied, syscall.EROFS):
		return errReadOnlyMount
	case denied != nil && int(owner) != os.Getuid():
		return fmt.Errorf("it belongs to %s, and is read-only for you", userName(owner))
	case info.Mode().Perm()&0o222 == 0:
		return fmt.Errorf("%w (mode %04o)", ErrProtected, info.Mode().Perm())
	case denied != nil:
		return fmt.Errorf("it is read-only for you (%w)", denied)
	case !hasRoom(path, info.Size()+headroom):
		return errDiskFull
	}
	return nil
}

func userName(uid uint32) string {
	id := strconv.FormatUint(uint64(uid), 10)
	if account, err := user.LookupId(id); err == nil {
		return account.Username
	}
	return "user " + id
}

// hasRoom is true where the file system does not tell.
func hasRoom(path string, size int64) bool {
	var disk unix.Statfs_t
	if unix.Statfs(path, &disk) != nil || disk.Blocks == 0 || disk.Bsize == 0 {
		return true
	}
	free := disk.Bavail
	if os.Getuid() == 0 {
		free = disk.Bfree
	}
	return free > uint64(size)/uint64(disk.Bsize)
}

// CheckWritable proves that Update could save a slightly longer file now, or says why not. It takes the lock and
// writes a temporary file beside the kubeconfig, as Update would, but does not open the kubeconfig.
func CheckWritable(path string) error {
	target := RealPath(path)
	info, err := os.Stat(target)
	if err != nil {
		return textfile.Cause(err)
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if err := ReadOnly(path); err != nil {
		return err
	}
	unlock, err := lockAll(context.Background(), path)
	if err != nil {
		return inPlainWords(err)
	}
	defer unlock()
	temp, err := createTemp(target)
	if err != nil {
		return inPlainWords(err)
	}
	defer discard(temp)
	// Random bytes, because a file system that compresses finds room for any number of zeros.
	if _, err := io.CopyN(temp, rand.Reader, min(info.Size(), maxSize)+headroom); err != nil {
		return inPlainWords(err)
	}
	return inPlainWords(temp.Sync())
}

func inPlainWords(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return errDiskFull
	case errors.Is(err, syscall.EROFS):
		return errReadOnlyMount
	default:
		return textfile.Cause(err)
	}
}
