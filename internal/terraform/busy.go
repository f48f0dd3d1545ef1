package terraform

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"
)

// Locked reports whether a process holds the lock on a local state file. Only the fcntl lock counts: the
// lock info file beside it outlives a killed Terraform.
func Locked(stateFile string) bool {
	f, err := os.OpenFile(stateFile, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK, Whence: io.SeekStart}
	return syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &lock) == nil && lock.Type != syscall.F_UNLCK
}

// LockInfo returns the file that appears and disappears with the lock, and so tells when to look again.
func LockInfo(stateFile string) string {
	return filepath.Join(filepath.Dir(stateFile), "."+filepath.Base(stateFile)+".lock.info")
}

// Applying returns the folders in which an apply or a destroy runs on this machine. It stands in for Locked
// with a remote backend, whose lock cannot be seen without taking it.
func Applying() []string {
	var dirs []string
	pids, _ := process.Pids()
	for _, pid := range pids {
		p := &process.Process{Pid: pid}
		args, _ := p.CmdlineSlice()
		if !isApply(args) {
			continue
		}
		if dir, err := p.Cwd(); err == nil { // -chdir has changed it too
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func isApply(args []string) bool {
	if len(args) < 2 {
		return false
	}
	name := filepath.Base(args[0])
	i := slices.IndexFunc(args[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	return (strings.HasPrefix(name, string(Terraform)) || strings.HasPrefix(name, string(OpenTofu))) &&
		i >= 0 && (args[i+1] == "apply" || args[i+1] == "destroy")
}

// Busy reports whether Terraform is at work on the root right now.
func (r Root) Busy() bool {
	if file := r.StateFile(r.Workspace); file != "" {
		return Locked(file)
	}
	return r.Among(Applying())
}

// Among reports whether the root is one of dirs, which have their symlinks resolved.
func (r Root) Among(dirs []string) bool {
	if len(dirs) == 0 {
		return false
	}
	dir, _ := filepath.EvalSymlinks(r.Dir)
	return slices.Contains(dirs, dir)
}
