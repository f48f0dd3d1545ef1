package watcher

// Opens would tell when a program opens a file. macOS has no such event.
type Opens struct{}

// Watch reports that the files are not watched.
func (*Opens) Watch(paths []string, _ func()) (all bool) { return len(paths) == 0 }

// Close does nothing.
func (*Opens) Close() {}
