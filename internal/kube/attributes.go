package kube

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxAttribute is Linux's limit for the value of an extended attribute, and for the list of their names.
const maxAttribute = 64 << 10

// makeAlike gives temp the owner, the ACL, the extended attributes and the mode of the file at path, and reports
// whether temp can now take its place.
func makeAlike(temp *os.File, path string, info fs.FileInfo) bool {
	stat := info.Sys().(*syscall.Stat_t)
	if stat.Nlink != 1 || hasHiddenACL(path) || hasHiddenACL(temp.Name()) {
		return false
	}
	// The mode comes last. With an ACL its group bits are the ACL's mask, and alone they would let the group in.
	return temp.Chown(int(stat.Uid), int(stat.Gid)) == nil && copyAttributes(path, temp.Name()) == nil &&
		temp.Chmod(info.Mode()) == nil
}

// copyAttributes also removes the attributes that only the copy has, such as an ACL inherited from the folder.
func copyAttributes(from, to string) error {
	wanted, err := attributesOf(from)
	if err != nil {
		return err
	}
	present, err := attributesOf(to)
	if err != nil {
		return err
	}
	for name := range present {
		// macOS marks each new file with the program that made it, for good.
		if _, keep := wanted[name]; !keep && name != "com.apple.provenance" {
			err = errors.Join(err, unix.Removexattr(to, name))
		}
	}
	for name, value := range wanted {
		if old, has := present[name]; !has || !bytes.Equal(old, value) {
			err = errors.Join(err, unix.Setxattr(to, name, value, 0))
		}
	}
	return err
}

func attributesOf(path string) (map[string][]byte, error) {
	buffer := make([]byte, maxAttribute)
	size, err := unix.Listxattr(path, buffer)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	attributes := map[string][]byte{}
	for name := range strings.FieldsFuncSeq(string(buffer[:size]), func(r rune) bool { return r == 0 }) {
		size, err := unix.Getxattr(path, name, buffer)
		if err != nil {
			return nil, err
		}
		attributes[name] = bytes.Clone(buffer[:size])
	}
	return attributes, nil
}
