package daemon

// F_OFD_SETLK and F_OFD_GETLK of <sys/fcntl.h>, which package unix lacks for macOS.
const (
	setOpenFileLock = 90
	getOpenFileLock = 92
)
