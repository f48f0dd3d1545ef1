package kube

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// aclFor returns the ACL that `setfacl -m u:UID:r` gives a file of mode 0600.
func aclFor(uid uint32) []byte {
	const owner, named, group, mask, other, nobody = 1, 2, 4, 16, 32, ^uint32(0)
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, e := range [][3]uint32{{owner, 6, nobody}, {named, 4, uid}, {group, 0, nobody}, {mask, 4, nobody}, {other, 0, nobody}} {
		acl = binary.LittleEndian.AppendUint32(acl, e[0]|e[1]<<16)
		acl = binary.LittleEndian.AppendUint32(acl, e[2])
	}
	return acl
}

func TestUpdateKeepsTheSameReaders(t *testing.T) {
	acl := aclFor(uint32(os.Getuid()))
	for name, prepare := range map[string]func(path string) error{
		"the file's ACL stays": func(path string) error { return unix.Setxattr(path, "system.posix_acl_access", acl, 0) },
		"the folder's default ACL is not taken on": func(path string) error {
			return unix.Setxattr(filepath.Dir(path), "system.posix_acl_default", acl, 0)
		},
		"another attribute stays": func(path string) error { return unix.Setxattr(path, "user.origin", []byte("host"), 0) },
	} {
		t.Run(name, func(t *testing.T) {
			path := newFile(t)
			if err := prepare(path); err != nil {
				t.Skipf("this file system cannot do that: %v", err)
			}
			before, err := attributesOf(path)
			must(t, err, Update(t.Context(), path, renew))
			after, err := attributesOf(path)
			info, statErr := os.Stat(path)
			must(t, err, statErr)
			if !maps.EqualFunc(before, after, bytes.Equal) || info.Mode() != 0o640 {
				t.Errorf("%q became %q, with mode %s", before, after, info.Mode())
			}
		})
	}
}

// ownDisk returns a file on a small disk that only this test's thread sees.
func ownDisk(t *testing.T) (path string) {
	t.Helper()
	dir := t.TempDir()
	runtime.LockOSThread() // never unlocked, so the thread and its mounts end with the test
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		t.Skipf("cannot make a mount namespace here: %v", err)
	}
	must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	path = filepath.Join(dir, "config")
	must(t, os.WriteFile(path, []byte(oneUser), 0o600))
	return path
}

func TestCheckWritableNamesTheCause(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(t *testing.T) (path string)
		cause   string
		// shows says that ReadOnly can tell too.
		shows bool
	}{
		"the mode is read-only": {func(t *testing.T) string {
			path := newFile(t)
			must(t, os.Chmod(path, 0o400))
			return path
		}, "read-only (mode 0400)", true},
		"the mount is read-only": {func(t *testing.T) string {
			path := ownDisk(t)
			must(t, unix.Mount("", filepath.Dir(path), "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
			return path
		}, "read-only mount", true},
		"the disk is full": {func(t *testing.T) string {
			path := ownDisk(t)
			if err := os.WriteFile(path+".filler", make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
				t.Fatal(err)
			}
			return path
		}, "no room", true},
		"it belongs to root": {func(t *testing.T) string {
			path := newFile(t)
			must(t, os.Chmod(filepath.Dir(filepath.Dir(path)), 0o755), os.Chmod(filepath.Dir(path), 0o755))
			runtime.LockOSThread() // never unlocked, since only this thread changes its user
			const nobody, same = 65534, ^uintptr(0)
			if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, nobody, same, same); errno != 0 {
				t.Skipf("cannot become another user here: %v", errno)
			}
			return path
		}, "belongs to root", true},
		"kubectl holds the lock": {func(t *testing.T) string {
			path := newFile(t)
			must(t, os.WriteFile(LockPath(path), nil, 0o600))
			return path
		}, "holds its lock", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := c.prepare(t)
			if err := CheckWritable(path); err == nil || !strings.Contains(err.Error(), c.cause) {
				t.Errorf("CheckWritable gave %v, want %q", err, c.cause)
			}
			if err := ReadOnly(path); (err != nil) != c.shows {
				t.Errorf("ReadOnly gave %v", err)
			}
		})
	}
}

func TestCheckWritableLeavesNoTrace(t *testing.T) {
	path := newFile(t)
	var before, after unix.Stat_t
	must(t, unix.Stat(path, &before), CheckWritable(path), unix.Stat(path, &after))
	if entries, _ := os.ReadDir(filepath.Dir(path)); before != after || len(entries) != 1 {
		t.Errorf("%+v became %+v, among %v", before, after, entries)
	}
}
