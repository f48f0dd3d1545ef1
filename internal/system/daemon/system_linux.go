package daemon

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	setOpenFileLock = unix.F_OFD_SETLK
	getOpenFileLock = unix.F_OFD_GETLK
)

// peerOf returns the process at the other end of a socket. Its pid is 0 in another pid namespace.
func peerOf(socket int) (pid, uid int, err error) {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, 0, err
	}
	return int(peer.Pid), int(peer.Uid), nil
}

// shortName returns a name for a folder that leaves room in a socket's address, until done is called.
func shortName(dir string) (name string, done func(), err error) {
	folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return "", nil, err
	}
	return "/proc/self/fd/" + strconv.Itoa(int(folder.Fd())), func() { folder.Close() }, nil
}
