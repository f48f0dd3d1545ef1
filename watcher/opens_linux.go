package watcher

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Opens tells when any program opens one of some files. fsnotify has no such event.
type Opens struct {
	queue *os.File
	fd    int
	// watches are by path.
	watches map[string]int
}

// Watch replaces the files, and calls opened from another goroutine. A file that is replaced must be given again. It is
// not safe for concurrent use, and reports whether every file is watched.
func (o *Opens) Watch(paths []string, opened func()) (all bool) {
	if o.queue == nil && len(paths) > 0 {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return false
		}
		o.queue, o.fd, o.watches = os.NewFile(uintptr(fd), "inotify"), fd, map[string]int{}
		go func(queue *os.File) {
			for events := make([]byte, 4096); ; opened() {
				if _, err := queue.Read(events); err != nil {
					return
				}
			}
		}(o.queue)
	}
	for path, watch := range o.watches {
		if !slices.Contains(paths, path) {
			_, _ = unix.InotifyRmWatch(o.fd, uint32(watch)) // it has gone with its file
			delete(o.watches, path)
		}
	}
	all = true
	for _, path := range paths {
		watch, err := unix.InotifyAddWatch(o.fd, path, unix.IN_OPEN)
		o.watches[path], all = watch, all && err == nil
	}
	return all
}

// Close stops watching.
func (o *Opens) Close() {
	if o.queue != nil {
		_ = o.queue.Close() // nothing was written
	}
}
