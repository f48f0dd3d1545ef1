package gardenbridge

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
)

const logTail = 64 << 10

// A bare 401 may be a line number, a port or the milliseconds of a stamp.
var unauthorized = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\bUnauthorized\b|(?i:code|status)["':= ]+401\b`)
})

// ErrorLog returns the path of the file to which Garden writes its failures.
func ErrorLog(project string) string { return filepath.Join(project, gardenDir, "error.log") }

// LastUnauthorized returns when Garden last logged a 401, or the log's time if that entry has no stamp.
// It reads only the last 64 KiB, and returns the zero time if there is none.
func LastUnauthorized(project string) time.Time {
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	f, err := os.OpenFile(ErrorLog(project), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return time.Time{}
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return time.Time{}
	}
	tail := make([]byte, min(info.Size(), logTail))
	n, _ := f.ReadAt(tail, info.Size()-int64(len(tail))) // short if the log was just truncated
	var last time.Time
	entry := info.ModTime()
	for line := range strings.Lines(string(tail[:n])) {
		if stamp, _, found := strings.Cut(line, "]"); found && strings.HasPrefix(stamp, "[") {
			if t, err := time.Parse(time.RFC3339, stamp[1:]); err == nil {
				entry = t
			}
		}
		if isUnauthorized(line) {
			last = entry
		}
	}
	return last
}

// isUnauthorized looks for the words first, which is much faster than the pattern.
func isUnauthorized(line string) bool {
	return (strings.Contains(line, "401") || strings.Contains(line, "Unauthorized")) && unauthorized().MatchString(line)
}
