package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/unwilt/unwilt/internal/rig"
)

// confinement is a namespace to run a program in. The test binary enters it, sets it up and then becomes the
// program, since Go can run no code between fork and exec.
type confinement string

const (
	confinementVariable = "UNWILT_TEST_CONFINEMENT"
	// emptyNetwork has only a loopback interface, on which nothing listens.
	emptyNetwork confinement = "network"
)

// smallDisk moves what is in dir onto a tmpfs of 1 MiB.
func smallDisk(dir string) confinement { return confinement("disk " + dir) }

func confined(t *testing.T, s *rig.Sandbox, c confinement, program ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := s.With(confinementVariable+"="+string(c)).Command(self, program...)
	attr := cmd.SysProcAttr
	if attr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS; c == emptyNetwork {
		attr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET
	}
	if os.Getuid() == 0 {
		attr.Cloneflags &^= syscall.CLONE_NEWUSER
	} else {
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	return cmd
}

func needNamespace(t *testing.T, c confinement) {
	t.Helper()
	if out, err := confined(t, rig.New(t), c, "/bin/true").CombinedOutput(); err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") == "true" {
			giveUp = t.Fatalf // CI skips nothing
		}
		giveUp("this machine lets the test make no namespace (%s) of its own: %v %s", c, err, out)
	}
}

func init() {
	c := confinement(os.Getenv(confinementVariable))
	if c == "" {
		return
	}
	var err error
	if dir, ok := strings.CutPrefix(string(c), "disk "); ok {
		err = mountSmallDisk(dir)
	} else {
		err = raiseLoopback()
	}
	if err = errors.Join(err, os.Unsetenv(confinementVariable)); err == nil {
		err = syscall.Exec(os.Args[1], os.Args[1:], os.Environ())
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(125)
}

func raiseLoopback() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return fmt.Errorf("this is no new network: %s is up", i.Name)
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func mountSmallDisk(dir string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	covered, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
		return err
	}
	return os.CopyFS(dir, covered.FS())
}
