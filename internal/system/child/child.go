// Package child runs the user's own program in the foreground, and starts it again with another environment. The
// program stays in this process's group, so that a terminal treats it as it would without unwilt.
package child

import (
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

const (
	// grace is how long a program has after SIGTERM.
	grace = 10 * time.Second
	// Only a parent is told of a process's end, so those further down are looked at this often.
	familyPoll = 10 * time.Millisecond
	// bySignal is what a shell adds to a signal's number, for the exit code.
	bySignal = 128
)

// Run returns the program's exit code once it ends by itself, or after a signal that it was passed. Each environment
// that is received has it stopped and started again.
func Run(args, environ []string, again <-chan []string) (code int, err error) {
	signals := make(chan os.Signal, 8)
	for _, s := range []os.Signal{
		syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2,
	} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	for {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = environ, os.Stdin, os.Stdout, os.Stderr
		if err := cmd.Start(); err != nil {
			return 0, err
		}
		ended := make(chan struct{})
		go func() {
			_ = cmd.Wait() // its state says how
			close(ended)
		}()
		if environ = await(cmd.Process, ended, signals, again); environ == nil {
			return exitCode(cmd.ProcessState), nil
		}
		if s, interrupted := stop(cmd.Process, ended, signals); interrupted {
			return bySignal + int(s), nil
		}
	}
}

// await passes signals on until the program ends, and then returns nil, or until there is a new environment.
func await(program *os.Process, ended <-chan struct{}, signals <-chan os.Signal, again <-chan []string) []string {
	for {
		select {
		case <-ended:
			return nil
		case environ := <-again:
			return environ
		case s := <-signals:
			if byKeyboard := s == syscall.SIGINT || s == syscall.SIGQUIT; !byKeyboard || !inForeground() {
				_ = program.Signal(s) // it may just have ended
			}
			if s == syscall.SIGTERM {
				again = nil // it is on its way out, and must not come back
			}
		}
	}
}

// inForeground reports whether a terminal sends Ctrl-C to this process's group, and so to the program too.
func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}

// stop ends the program and all that it has started, since any of them may hold its port. It reports a signal that came
// meanwhile, and asks for no restart.
func stop(program *os.Process, ended <-chan struct{}, signals <-chan os.Signal) (got syscall.Signal, interrupted bool) {
	family := familyOf(program.Pid)
	send := func(s syscall.Signal) {
		for _, p := range family {
			_ = p.SendSignal(s) // it may just have ended
		}
	}
	send(syscall.SIGTERM)
	for patience := time.After(grace); len(family) > 0; family = slices.DeleteFunc(family, hasEnded) {
		select {
		case <-patience:
			send(syscall.SIGKILL)
		case s := <-signals:
			if s != syscall.SIGUSR1 && s != syscall.SIGUSR2 {
				got, interrupted = s.(syscall.Signal), true
			}
		case <-time.After(familyPoll):
		}
	}
	<-ended
	return got, interrupted
}

// familyOf returns a process and its descendants, but for those with a session of their own, such as a daemon.
func familyOf(pid int) []*process.Process {
	all, _ := process.Processes() // without the list, it is the program alone
	children := map[int32][]*process.Process{}
	for _, p := range all {
		parent, err := p.Ppid()
		if session, _ := unix.Getsid(int(p.Pid)); err == nil && session != int(p.Pid) {
			children[parent] = append(children[parent], p)
		}
	}
	family := []*process.Process{{Pid: int32(pid)}}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i].Pid]...)
	}
	return family
}

func hasEnded(p *process.Process) bool {
	status, err := p.Status()
	return err != nil || slices.Contains(status, process.Zombie)
}

func exitCode(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return bySignal + int(status.Signal())
	}
	return state.ExitCode()
}
