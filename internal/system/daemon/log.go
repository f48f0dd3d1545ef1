package daemon

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"
)

const (
	logName        = "unwilt.log"
	rotatedPrefix  = "unwilt-"
	logMegabytes   = 5
	logBackups     = 3
	longestLine    = 256 << 10
	lastWordsLines = 20
	followInterval = 200 * time.Millisecond
)

// logFile returns the path of the background service's log, which has one JSON object a line.
func logFile(stateDir string) string { return filepath.Join(stateDir, logName) }

type serviceLog struct {
	file *lumberjack.Logger
	// own is for the supervisor's messages.
	own *slog.Logger
}

func openLog(stateDir string) *serviceLog {
	file := &lumberjack.Logger{Filename: logFile(stateDir), MaxSize: logMegabytes, MaxBackups: logBackups}
	return &serviceLog{file: file, own: slog.New(slog.NewJSONHandler(file, nil))}
}

func (l *serviceLog) close() { l.file.Close() }

// stream returns a writer for one stream of the service. Lines that are not JSON are logged at level.
func (l *serviceLog) stream(level slog.Level) *logStream { return &logStream{log: l, level: level} }

type logStream struct {
	log     *serviceLog
	level   slog.Level
	partial []byte
	// lastWords are the first of the plain lines since the last JSON line, or that line if it was an error.
	lastWords []string
}

// Write never fails: a full disk must cost the service its log, not its life.
func (s *logStream) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		s.partial = append(s.partial, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) || len(s.partial) > longestLine {
			s.flush()
		}
	}
	return len(data), nil
}

func (s *logStream) flush() {
	line := bytes.TrimRight(s.partial, "\r\n")
	s.partial = s.partial[:0]
	switch {
	case len(line) == 0:
	case line[0] == '{' && json.Valid(line):
		_, _ = s.log.file.Write(append(line, '\n'))
		var record struct{ Level, Msg, Error string }
		s.lastWords = nil
		if json.Unmarshal(line, &record) == nil && record.Level == slog.LevelError.String() {
			s.lastWords = []string{strings.TrimSuffix(record.Msg+": "+record.Error, ": ")}
		}
	default:
		s.log.own.Log(context.Background(), s.level, string(line))
		if len(s.lastWords) < lastWordsLines {
			s.lastWords = append(s.lastWords, string(line))
		}
	}
}

// finish logs an unfinished line, and returns the last words.
func (s *logStream) finish() string {
	s.flush()
	return strings.Join(s.lastWords, "\n")
}

// CopyLog writes the last lines of the log to w, one whole line per Write: all that is kept if lines is
// negative. With follow it goes on, across rotations, until ctx ends. A log that does not exist is empty.
func CopyLog(ctx context.Context, w io.Writer, stateDir string, lines int, follow bool) error {
	current := &logReader{path: logFile(stateDir)}
	defer current.close()
	tail, err := current.next()
	if err != nil {
		return err
	}
	tail, err = current.withOlder(tail, lines)
	if err != nil {
		return err
	}
	for {
		for _, line := range tail {
			if _, err := w.Write(line); err != nil {
				return err
			}
		}
		if !follow || pause(ctx, followInterval) != nil {
			return nil
		}
		if tail, err = current.next(); err != nil {
			return err
		}
	}
}

// withOlder returns the last lines of the rotated files and tail: all of them if lines is negative.
func (r *logReader) withOlder(tail [][]byte, lines int) ([][]byte, error) {
	folder := filepath.Dir(r.path)
	entries, _ := os.ReadDir(folder) // sorted by name, which is by age
	for _, entry := range slices.Backward(entries) {
		if lines >= 0 && len(tail) >= lines {
			break
		}
		if !strings.HasPrefix(entry.Name(), rotatedPrefix) || !strings.HasSuffix(entry.Name(), ".log") {
			continue
		}
		rotated := &logReader{path: filepath.Join(folder, entry.Name())}
		if r.file != nil && stillAt(r.file, rotated.path) {
			continue // rotated since it was opened
		}
		older, err := rotated.next()
		rotated.close()
		if err != nil {
			return nil, err
		}
		tail = append(older, tail...)
	}
	if lines >= 0 {
		tail = tail[max(0, len(tail)-lines):]
	}
	return tail, nil
}

// logReader reads the whole lines of whichever file has a path.
type logReader struct {
	path    string
	file    *os.File
	partial []byte
}

// next returns the lines that were finished since the last call.
func (r *logReader) next() (lines [][]byte, err error) {
	if r.file == nil {
		r.file, err = os.Open(r.path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
	}
	// Asking before reading loses nothing, since a file gets no more lines once it has been rotated.
	rotated := !stillAt(r.file, r.path)
	for reader := bufio.NewReader(r.file); err == nil; {
		var piece []byte
		piece, err = reader.ReadBytes('\n')
		r.partial = append(r.partial, piece...)
		if err == nil {
			lines, r.partial = append(lines, r.partial), nil
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	if rotated {
		r.close()
	}
	return lines, nil
}

func (r *logReader) close() {
	if r.file != nil {
		r.file.Close()
	}
	r.file, r.partial = nil, nil
}

// HasLog reports whether a background service has ever logged in this state folder.
func HasLog(stateDir string) bool {
	_, err := os.Stat(logFile(stateDir))
	return !errors.Is(err, fs.ErrNotExist)
}
