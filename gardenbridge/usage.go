package gardenbridge

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A command says early in its log which environment it runs in, and a session says so for each of its commands.
// So the start and the end of a long log are enough.
const commandLogPart = 1 << 20

var commandMark = []byte("] Starting command run in environment ")

// CommandLogs returns the pattern that matches the log of each of Garden's commands.
func CommandLogs(project string) string {
	return filepath.Join(project, gardenDir, "logs", "*.debug.*.log")
}

// EnvironmentsIn returns when a command last started in each environment that one of CommandLogs names.
func EnvironmentsIn(log string) (map[string]time.Time, error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	f, err := os.OpenFile(log, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	used := map[string]time.Time{}
	part := make([]byte, min(info.Size(), commandLogPart))
	for _, offset := range slices.Compact([]int64{0, info.Size() - int64(len(part))}) {
		n, _ := f.ReadAt(part, offset) // short if the log was just truncated
		for line := range bytes.Lines(part[:n]) {
			if name, at := commandStart(line); name != "" && at.After(used[name]) {
				used[name] = at
			}
		}
	}
	return used, nil
}

// commandStart returns the environment that a line names, and its stamp. The log also has what actions print, after
// their own name, so only a line that has the mark right after its stamp counts.
func commandStart(line []byte) (environment string, at time.Time) {
	stamp, rest, found := bytes.Cut(line, commandMark)
	if !found {
		return "", time.Time{}
	}
	environment, _, whole := strings.Cut(string(rest), ".")
	at, err := time.Parse("["+time.RFC3339, string(stamp))
	if err != nil || !whole {
		return "", time.Time{}
	}
	return environment, at
}
