// Package command runs other programs the way an unattended service must: with a timeout, with no terminal
// or input to prompt on, and leaving no child behind.
package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/system/words"
)

// NestedVariable is set for the programs that unwilt runs. An `unwilt credential` that finds it was called
// from inside a renewal, and must neither renew nor wait.
const NestedVariable = "UNWILT_RENEWING"

const (
	defaultMaxOutput = 1 * textfile.MiB
	maxShown         = 4000
	// keptErrors is far more than is shown, so that a long secret is whole when it is redacted.
	keptErrors   = 128 << 10
	longestToken = 16 << 10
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
	// MayRenew leaves NestedVariable unset, for a run that is no part of a renewal and holds none of its locks.
	MayRenew bool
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

// Run returns the program's standard output, also when it fails. Any error is an *Error. After a failure nothing is
// left of the program's process group; after a success its helpers, such as a tunnel, may stay.
func Run(ctx context.Context, s Spec) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	limit := cmp.Or(s.MaxOutput, defaultMaxOutput)
	stdout, stderr := capped{room: limit, full: cancel}, tail{}
	cmd := exec.CommandContext(ctx, s.program(), s.Args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, &stdout, &stderr
	cmd.Env = slices.Concat(s.Env, []string{"PWD=" + s.Dir})
	if !s.MayRenew {
		cmd.Env = append(cmd.Env, NestedVariable+"=1")
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // no terminal, and a group of its own
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = max(s.Grace, stopGrace)
	err := runGuarded(ctx, cmd)

	name := filepath.Base(s.Args[0])
	failure := &Error{TimedOut: errors.Is(ctx.Err(), context.DeadlineExceeded)}
	switch {
	case stdout.room < 0:
		failure.Cause = fmt.Sprintf("%s printed more than the limit of %d MiB", name, limit/textfile.MiB)
	case err == nil:
		return stdout.data.Bytes(), nil
	case failure.TimedOut:
		failure.Cause = fmt.Sprintf("%s did not finish within %s and was stopped (commandTimeout in unwilt.yaml)",
			name, s.Timeout)
	case ctx.Err() != nil:
		failure.Cause = fmt.Sprintf("%s failed (%s)", name, textfile.Cause(err))
	case cmd.Process == nil:
		failure.Cause = whyNotStarted(cmd, err)
	default:
		failure.Cause = whyFailed(cmd, err)
	}
	// A token on standard output is often echoed on standard error, as by `set -x`.
	var printed secret.Value
	if stdout.data.Len() <= longestToken {
		printed = secret.New(strings.TrimSpace(stdout.data.String()))
	}
	filter := s.filter(printed)
	failure.Cause, failure.Output = s.Filter.Hide(failure.Cause), fitToShow(filter, stderr.text())
	return stdout.data.Bytes(), failure
}

// runGuarded is cmd.Run, and ends the program's whole group if it fails, if ctx ends or if unwilt dies.
func runGuarded(ctx context.Context, cmd *exec.Cmd) error {
	guard, dismiss := startWatchdog()
	defer dismiss()
	if err := cmd.Start(); err != nil {
		return err
	}
	guard(cmd.Process.Pid)
	err := cmd.Wait()
	if errors.Is(err, exec.ErrWaitDelay) { // it succeeded, and left a helper holding its output
		err = nil
	}
	if err != nil || ctx.Err() != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	}
	return err
}

// Redact makes text that the program printed fit to show.
func (s Spec) Redact(text string) string { return fitToShow(s.filter(), text) }

func (s Spec) filter(more ...secret.Value) *secret.Filter {
	known := append(secret.FromEnviron(s.Env), more...)
	if s.Known != nil {
		known = append(known, s.Known()...)
	}
	return s.Filter.With(known...)
}

// fitToShow cuts last, because the filter does not know half of a secret.
func fitToShow(filter *secret.Filter, text string) string {
	return words.ClipStart(strings.ToValidUTF8(strings.TrimSpace(filter.Redact(text)), ""), maxShown)
}

// tail keeps the end of what is written to it: at least keptErrors bytes, and at most twice that.
type tail struct {
	data []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	if len(t.data) > 2*keptErrors {
		t.data = slices.Delete(t.data, 0, len(t.data)-keptErrors)
		t.cut = true
	}
	return len(p), nil
}

// text leaves out the line at the cut, or else the word, since it may be the rest of a secret.
func (t *tail) text() string {
	text := strings.TrimSpace(string(t.data))
	if !t.cut {
		return text
	}
	_, rest, found := strings.Cut(text, "\n")
	if !found {
		_, rest, _ = strings.Cut(text, " ")
	}
	return "…" + rest
}

// capped keeps writes until its room is used up.
type capped struct {
	data bytes.Buffer
	room int
	full func()
}

func (c *capped) Write(p []byte) (int, error) {
	c.room -= len(p)
	if c.room < 0 {
		c.full()
		return len(p), nil
	}
	return c.data.Write(p)
}
