package rig

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// Result is what a program left when it ended.
type Result struct {
	Stdout, Stderr string
	// Code is the exit code, or -1 after a signal.
	Code int

	t       testing.TB
	command string
}

// Output returns both streams.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// String shows the whole run, for failure messages.
func (r Result) String() string {
	return fmt.Sprintf("$ %s\n%s(exit %d)", r.command, r.Output(), r.Code)
}

// OK ends the test unless the program succeeded.
func (r Result) OK() Result {
	r.t.Helper()
	return r.Exits(0)
}

// Exits ends the test unless the program exited with code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("want exit %d:\n%s", code, r)
	}
	return r
}

// Says fails the test unless the output holds each of texts.
func (r Result) Says(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Output(), text) {
			r.t.Errorf("want %q in:\n%s", text, r)
		}
	}
	return r
}

// Process is a program that runs beside the test. It is stopped at clean-up, and what it printed is logged
// if the test has failed.
type Process struct {
	PID int

	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr capture
	done           chan struct{}
}

// Command returns a command that would run in the sandbox, for what Run and Start cannot do, such as a
// terminal or another user. A bare name is looked for on the sandbox's PATH.
func (s *Sandbox) Command(name string, args ...string) *exec.Cmd {
	s.t.Helper()
	if name == "unwilt" {
		name = Binary(s.t)
	} else if strings.Contains(strings.Join(args, " "), "unwilt ") {
		Binary(s.t) // a script is about to run it
	}
	for _, dir := range filepath.SplitList(s.Env["PATH"]) {
		if !strings.Contains(name, "/") && exists(filepath.Join(dir, name)) {
			name = filepath.Join(dir, name)
		}
	}
	cmd := leashed(exec.Command(name, args...))
	cmd.Dir, cmd.Env = s.dir, s.environ()
	if s.stdin != "" {
		cmd.Stdin = strings.NewReader(s.stdin)
	}
	return cmd
}

// Start starts a program in the sandbox.
func (s *Sandbox) Start(name string, args ...string) *Process {
	s.t.Helper()
	return Launch(s.t, s.Command(name, args...))
}

// Launch starts a command from [Sandbox.Command].
func Launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, &p.stderr, 5*time.Second
	check(t, cmd.Start())
	p.PID = cmd.Process.Pid
	go func() {
		defer close(p.done)
		// A killed program may leave children behind; one that exits may not leave them its streams.
		if err := cmd.Wait(); errors.Is(err, exec.ErrWaitDelay) {
			t.Errorf("%s ended, but a child kept its stdout or stderr open", cmd)
		}
	}()
	t.Cleanup(func() {
		result := p.Stop()
		if strings.Contains(result.Stderr, "WARNING: DATA RACE") {
			t.Errorf("the race detector found a race:\n%s", result)
		} else if t.Failed() && loggedRuns.admit(t, result.command) {
			t.Log(result)
		}
	})
	return p
}

// runsLogged is how many runs of one command a failed test logs. A wait that gives up has run its command hundreds of
// times, and the last runs say it all.
const runsLogged = 3

var loggedRuns = runCounter{counts: map[testCommand]int{}}

// runCounter counts the runs that have been logged. Clean-ups go backwards, so the latest runs come first.
type runCounter struct {
	mu     sync.Mutex
	counts map[testCommand]int
}

type testCommand struct {
	t       testing.TB
	command string
}

func (c *runCounter) admit(t testing.TB, command string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := testCommand{t, command}
	c.counts[key]++
	return c.counts[key] <= runsLogged
}

// Run runs a program to its end, whatever its exit code. Like the other ways to run one, it may be called only
// from the test's own goroutine: to run several at once, Start them all and then Wait for each.
func (s *Sandbox) Run(name string, args ...string) Result {
	s.t.Helper()
	return s.Start(name, args...).Wait()
}

// Sh runs a shell script, with unwilt on its PATH.
func (s *Sandbox) Sh(script string) Result {
	s.t.Helper()
	Binary(s.t)
	return s.Run("/bin/sh", "-c", script)
}

// Tool runs a real tool, around the log of TerraformCalls.
func (s *Sandbox) Tool(tool Tool, args ...string) Result {
	s.t.Helper()
	return s.Run(Need(s.t, tool), args...)
}

// Kubectl runs kubectl.
func (s *Sandbox) Kubectl(args ...string) Result {
	s.t.Helper()
	return s.Tool(Kubectl, args...)
}

// Stdout returns what the program has printed there so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Output returns what the program has printed so far, on both streams.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Ended says whether the program has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// WaitFor waits until the program has printed text.
func (p *Process) WaitFor(text string) {
	p.t.Helper()
	says := func() bool { return strings.Contains(p.Output(), text) }
	Eventually(p.t, fmt.Sprintf("%s to print %q", p.cmd, text), func() bool { return says() || p.Ended() })
	if !says() {
		p.t.Fatalf("%s ended without printing %q", p.cmd, text)
	}
}

// Signal sends a signal, unless the program has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends SIGTERM and waits.
func (p *Process) Stop() Result {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait waits for the program to end, for at most [Patience].
func (p *Process) Wait() Result {
	p.t.Helper()
	return p.WaitUpTo(Patience)
}

// WaitUpTo is Wait for slow programs, such as a compiler.
func (p *Process) WaitUpTo(limit time.Duration) Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(limit):
		p.t.Errorf("%s did not end within %s", p.cmd, limit)
		// SIGQUIT makes a Go program show where it hangs.
		p.Signal(syscall.SIGQUIT)
		kill := time.AfterFunc(5*time.Second, func() { p.Signal(syscall.SIGKILL) })
		<-p.done
		kill.Stop()
	}
	return Result{
		Stdout: p.stdout.String(), Stderr: p.stderr.String(), Code: p.cmd.ProcessState.ExitCode(),
		t: p.t, command: strings.Join(append([]string{filepath.Base(p.cmd.Path)}, p.cmd.Args[1:]...), " "),
	}
}

// Processes returns the command lines, by pid, of all live processes that work in the sandbox or have its home.
func (s *Sandbox) Processes() map[int]string {
	s.t.Helper()
	all, err := process.Processes()
	check(s.t, err)
	found := map[int]string{}
	for _, p := range all {
		// These fail for a zombie, and for another user's process.
		dir, _ := p.Cwd()
		environ, _ := p.Environ()
		if strings.HasPrefix(dir, s.Root+"/") || slices.Contains(environ, "HOME="+s.Home) {
			found[int(p.Pid)], _ = p.Cmdline()
		}
	}
	return found
}

// capture is a buffer that can be read while a program writes to it.
type capture struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.buffer.Write(data)
}

func (c *capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.buffer.String()
}
