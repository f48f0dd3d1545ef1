package fakegarden

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// jsTime is the layout of JavaScript's toISOString.
const jsTime = "2006-01-02T15:04:05.000Z"

// logFile is the path of one process's debug log.
type logFile string

func newLogFile(root, command string) logFile {
	name := command + ".debug." + time.Now().UTC().Format(jsTime) + ".log"
	return logFile(filepath.Join(root, ".garden", "logs", name))
}

func (l logFile) printf(format string, args ...any) error {
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(string(l), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "[%s] %s\n", time.Now().UTC().Format(jsTime), fmt.Sprintf(format, args...))
	return errors.Join(err, file.Close())
}
