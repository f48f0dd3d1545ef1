package daemon

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// F_OFD_SETLK and F_OFD_GETLK of <sys/fcntl.h>, which package unix lacks for macOS.
const (
	setOpenFileLock = 90
	getOpenFileLock = 92
)

// peerOf returns the process at the other end of a socket.
func peerOf(socket int) (pid, uid int, err error) {
	peer, err := unix.GetsockoptXucred(socket, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, 0, err
	}
	pid, err = unix.GetsockoptInt(socket, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	return pid, int(peer.Uid), err
}

// shortName returns a name for a folder that leaves room in a socket's address, until done is called.
func shortName(dir string) (name string, done func(), err error) {
	private, err := os.MkdirTemp("/tmp", "unwilt")
	if err != nil {
		return "", nil, err
	}
	name = filepath.Join(private, "state")
	if err := os.Symlink(dir, name); err != nil {
		_ = os.Remove(private)
		return "", nil, err
	}
	return name, func() { _ = os.RemoveAll(private) }, nil
}
