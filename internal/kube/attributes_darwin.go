package kube

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// hasHiddenACL reports whether the file has, or may have, an ACL. macOS does not list one among the extended
// attributes.
func hasHiddenACL(path string) bool {
	name, err := syscall.BytePtrFromString(path)
	if err != nil {
		return true
	}
	request := unix.Attrlist{Bitmapcount: unix.ATTR_BIT_MAP_COUNT, Commonattr: unix.ATTR_CMN_EXTENDED_SECURITY}
	var answer struct {
		size, offset, length uint32
		acl                  [4096]byte
	}
	_, _, errno := syscall.Syscall6(syscall.SYS_GETATTRLIST, uintptr(unsafe.Pointer(name)),
		uintptr(unsafe.Pointer(&request)), uintptr(unsafe.Pointer(&answer)), unsafe.Sizeof(answer), 0, 0)
	return errno != 0 || answer.length > 0
}
