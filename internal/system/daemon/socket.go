package daemon

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// ErrGone says that nobody listens, or that whoever did has hung up.
var ErrGone = errors.New("unwilt is not running")

// suspendedCheck is how often a process that keeps silent is looked at.
const suspendedCheck = 2 * time.Second

// Conn carries JSON values, one a line, between two processes of one user.
type Conn struct {
	socket *net.UnixConn
	lines  *bufio.Reader
	// PID is the other process, as the kernel names it. It is 0 for one in another container.
	PID int
	// Mine says that it runs as this process's user.
	Mine bool
	uid  int
}

func newConn(socket *net.UnixConn) (*Conn, error) {
	c := &Conn{socket: socket, lines: bufio.NewReader(socket)}
	raw, err := socket.SyscallConn()
	if err == nil {
		var peerErr error
		err = raw.Control(func(fd uintptr) { c.PID, c.uid, peerErr = peerOf(int(fd)) })
		err = cmp.Or(err, peerErr)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	c.Mine = c.uid == os.Geteuid()
	return c, nil
}

// listen makes a socket that only this user can connect to. The caller holds the lock that goes with it.
func listen(path string) (*net.UnixListener, error) {
	dir, done, err := shortName(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer done()
	_ = os.Remove(path) // a killed process leaves its socket behind
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, filepath.Base(path))})
	if cause, failed := errors.AsType[syscall.Errno](err); failed {
		return nil, cause
	} else if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // by then the short name may be another folder's
	if err := os.Chmod(path, 0o600); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// dial connects at once, also to a process that is busy or suspended.
func dial(path string) (*Conn, error) {
	dir, done, err := shortName(filepath.Dir(path))
	if err != nil {
		return nil, ErrGone
	}
	defer done()
	socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(dir, filepath.Base(path))})
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOTSOCK):
		return nil, ErrGone
	case err != nil:
		cause, _ := errors.AsType[syscall.Errno](err)
		return nil, fmt.Errorf("cannot connect to %s: %w", path, cause)
	}
	return newConn(socket)
}

// Send writes a value.
func Send[T any](c *Conn, value T) error {
	line, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if _, err := c.socket.Write(append(line, '\n')); err != nil {
		return ErrGone
	}
	return nil
}

// Receive waits for a value, but not for a process that is suspended.
func Receive[T any](ctx context.Context, c *Conn) (value T, err error) {
	defer context.AfterFunc(ctx, func() { _ = c.socket.SetReadDeadline(time.Now()) })()
	var line []byte
	for {
		_ = c.socket.SetReadDeadline(time.Now().Add(suspendedCheck)) // it fails only where the read will
		if ctx.Err() != nil {
			return value, context.Cause(ctx)
		}
		more, err := c.lines.ReadBytes('\n')
		line = append(line, more...)
		switch {
		case err == nil:
			return value, json.Unmarshal(line, &value)
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return value, ErrGone
		case ctx.Err() == nil && hasStatus(c.PID, process.Stop):
			return value, fmt.Errorf("unwilt (pid %d) holds its lock and is suspended; resume or end that process", c.PID)
		}
	}
}

// AwaitHangUp returns once the other process has closed the connection, or this one has.
func (c *Conn) AwaitHangUp() {
	_ = c.socket.SetReadDeadline(time.Time{}) // it fails only where the read will
	_, _ = c.lines.ReadByte()
}

// Close hangs up.
func (c *Conn) Close() { c.socket.Close() }

func hasStatus(pid int, status string) bool {
	all, _ := (&process.Process{Pid: int32(pid)}).Status()
	return pid > 0 && slices.Contains(all, status)
}
