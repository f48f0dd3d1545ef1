// Package textfile reads the files that people bring: never past a size limit, never hanging on a pipe,
// and in the encodings that editors and PowerShell produce.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MiB is the unit of size limits.
const MiB = 1 << 20

// Read returns the bytes of a regular file of at most limit bytes. Its errors give the cause without the
// path, which the caller shows in its own form; a missing file matches fs.ErrNotExist.
func Read(path string, limit int64) ([]byte, error) {
	f, size, err := open(path, limit)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var data bytes.Buffer
	data.Grow(int(size) + bytes.MinRead)
	if _, err := data.ReadFrom(io.LimitReader(f, limit+1)); err != nil {
		return nil, Cause(err)
	}
	if int64(data.Len()) > limit {
		return nil, tooLarge(limit)
	}
	return data.Bytes(), nil
}

// OpenText is ReadText for a file too large to hold.
func OpenText(path string, limit int64) (io.ReadCloser, error) {
	f, _, err := open(path, limit)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReaderSize(io.LimitReader(f, limit), 64<<10)
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), f}, nil
}

func open(path string, limit int64) (f *os.File, size int64, err error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	f, err = os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, Cause(err)
	}
	info, err := f.Stat()
	switch {
	case err != nil:
		err = Cause(err)
	case !info.Mode().IsRegular():
		err = fmt.Errorf("it is %s, not a regular file", kind(info.Mode()))
	case info.Size() > limit:
		err = tooLarge(limit)
	default:
		return f, info.Size(), nil
	}
	_ = f.Close()
	return nil, 0, err
}

func tooLarge(limit int64) error {
	return fmt.Errorf("it is larger than the limit of %d MiB", limit/MiB)
}

// ReadText is Read followed by Decode.
func ReadText(path string, limit int64) ([]byte, error) {
	data, err := Read(path, limit)
	if err != nil {
		return nil, err
	}
	return Decode(data), nil
}

// Cause strips the operation and the path from a file error.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}

func kind(mode fs.FileMode) string {
	switch {
	case mode.IsDir():
		return "a folder"
	case mode&fs.ModeNamedPipe != 0:
		return "a named pipe"
	default:
		return "a device or socket"
	}
}
