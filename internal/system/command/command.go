// Package command runs other programs the way an unattended service must: with a timeout, with no terminal
// or input to prompt on, and leaving no child behind.
package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// NestedVariable is set for every program that unwilt runs. An `unwilt credential` that finds it was called
// from inside a renewal, and must neither renew nor wait.
const NestedVariable = "UNWILT_RENEWING"

const (
	defaultMaxOutput = 1 * textfile.MiB
	maxShown         = 4000
	// Terraform needs a moment after SIGTERM to stop its providers.
	stopGrace = 2 * time.Second
)

// Spec describes one run.
type Spec struct {
	Args    []string
	Dir     string
	Env     []string
	Timeout time.Duration
	// Grace is how long it may take to stop after SIGTERM, if it needs more than two seconds.
	Grace time.Duration
	// MaxOutput bounds standard output; the default is 1 MiB.
	MaxOutput int
	// Known returns secrets to keep out of errors, beside those that Env and the patterns reveal. It is called only
	// after a failure, and may be nil.
	Known func() []secret.Value
	// Filter knows more secrets to keep out of errors. It may be nil.
	Filter *secret.Filter
}

// Error is a failed run. Its texts are redacted.
type Error struct {
	Cause string
	// Output is the end of what the program printed on standard error.
	Output string
	// TimedOut says that it was stopped, so that what it printed last is a result and not the cause.
	TimedOut bool
}

func (e *Error) Error() string { return e.Cause }

// Run returns the program's standard output, also when it fails. Any error is an *Error.
func Run(ctx context.Context, s Spec) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	if s.MaxOutput == 0 {
		s.MaxOutput = defaultMaxOutput
	}
	stdout, stderr := capped{room: s.MaxOutput, full: cancel}, capped{room: defaultMaxOutput, full: func() {}}
	cmd := exec.CommandContext(ctx, s.Args[0], s.Args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, &stdout, &stderr
	cmd.Env = slices.Concat(s.Env, []string{NestedVariable + "=1", "PWD=" + s.Dir})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // no terminal, and a group of its own
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = max(s.Grace, stopGrace)
	guard, dismiss := startWatchdog()
	defer dismiss()
	err := cmd.Start()
	if err == nil {
		guard(cmd.Process.Pid)
		err = cmd.Wait()
	}
	if ctx.Err() != nil && cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // whatever in its group ignored SIGTERM
	}

	name := filepath.Base(s.Args[0])
	var cause string
	switch {
	case stdout.room < 0:
		cause = fmt.Sprintf("%s printed more than the limit of %d MiB", name, s.MaxOutput/textfile.MiB)
	case err == nil || errors.Is(err, exec.ErrWaitDelay): // it succeeded, and left a helper holding its output
		return stdout.data.Bytes(), nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		cause = fmt.Sprintf("%s did not finish within %s and was stopped (commandTimeout in unwilt.yaml)", name, s.Timeout)
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		cause = s.Args[0] + " is not installed, or not on PATH"
	default:
		cause = fmt.Sprintf("%s failed (%s)", name, textfile.Cause(err))
	}
	// A token on standard output is often echoed on standard error, as by `set -x`.
	output := stderr.data.String()
	if stdout.data.Len() < maxShown {
		output = secret.Hide(output, secret.New(strings.TrimSpace(stdout.data.String())))
	}
	return stdout.data.Bytes(), &Error{Cause: cause, Output: s.Redact(output), TimedOut: errors.Is(ctx.Err(), context.DeadlineExceeded)}
}

// Redact makes text that the program printed fit to show.
func (s Spec) Redact(text string) string {
	known := secret.FromEnviron(s.Env)
	if s.Known != nil {
		known = append(known, s.Known()...)
	}
	text = strings.TrimSpace(s.Filter.With(known...).Redact(text))
	if len(text) > maxShown {
		text = "…" + text[len(text)-maxShown:]
	}
	return strings.ToValidUTF8(text, "")
}

// capped keeps writes until its room is used up.
type capped struct {
	data bytes.Buffer
	room int
	full func()
}

func (c *capped) Write(p []byte) (int, error) {
	if c.room -= len(p); c.room < 0 {
		c.full()
		return len(p), nil
	}
	return c.data.Write(p)
}
