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

// logLag is how long before its cache file a command may have last written to its log.
const logLag = 5 * time.Second

var (
	commandMark = []byte("] Starting command run in environment ")
	rootMark    = []byte("] Using Terraform root config at path ")
)

// CommandLogs returns the pattern that matches the log of each of Garden's commands.
func CommandLogs(project string) string {
	return filepath.Join(project, gardenDir, "logs", "*.debug.*.log")
}

// EnvironmentsIn returns when a command last started in each environment that one of CommandLogs names.
func EnvironmentsIn(log string) (map[string]time.Time, error) {
	used := map[string]time.Time{}
	return used, eachLine(log, func(line []byte) {
		if name, at := commandStart(line); name != "" && at.After(used[name]) {
			used[name] = at
		}
	})
}

// Command is what Garden's logs say of one command. Either field may be unknown.
type Command struct {
	StartedAt time.Time
	// Root is where the terraform provider's initRoot was.
	Root string
}

// CommandBehind returns the command that wrote a cache file: the last one to start before it, and to log after it.
func CommandBehind(project string, c *Cache) Command {
	var last Command
	dir, pattern := filepath.Split(CommandLogs(project))
	entries, _ := os.ReadDir(dir) // without logs, nothing is known
	for _, entry := range entries {
		info, err := entry.Info()
		if isLog, _ := filepath.Match(pattern, entry.Name()); !isLog || err != nil ||
			info.ModTime().Before(c.ResolvedAt.Add(-logLag)) {
			continue
		}
		var found Command
		_ = eachLine(filepath.Join(dir, entry.Name()), func(line []byte) {
			if _, at := commandStart(line); at.After(found.StartedAt) && !at.After(c.ResolvedAt) {
				found.StartedAt = at
			}
			if _, root, ok := bytes.Cut(line, rootMark); ok {
				found.Root = strings.TrimSpace(string(root))
			}
		})
		if found.StartedAt.After(last.StartedAt) {
			last = found
		}
	}
	return last
}

func eachLine(log string, do func(line []byte)) error {
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	f, err := os.OpenFile(log, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	part := make([]byte, min(info.Size(), commandLogPart))
	for _, offset := range slices.Compact([]int64{0, info.Size() - int64(len(part))}) {
		n, _ := f.ReadAt(part, offset) // short if the log was just truncated
		for line := range bytes.Lines(part[:n]) {
			do(line)
		}
	}
	return nil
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
