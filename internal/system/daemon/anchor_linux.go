package daemon

import "golang.org/x/sys/unix"

const (
	setOpenFileLock = unix.F_OFD_SETLK
	getOpenFileLock = unix.F_OFD_GETLK
)
