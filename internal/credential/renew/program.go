package renew

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/words"
)

const (
	// An output's command is likely to be an apply, which must save its state before it stops.
	applyGrace   = 30 * time.Second
	longestCause = 200
)

// RefreshOutput runs the user's command for an output.
func (j Job) RefreshOutput(ctx context.Context, t *snapshot.OutputCopy) error {
	_, err := j.run(ctx, command.Spec{Args: t.Rule.Command, Grace: applyGrace})
	return err
}

// run runs a program in the project's folder and within its limit on runs, with spec's variables added, and returns
// what it printed.
func (j Job) run(ctx context.Context, spec command.Spec) ([]byte, error) {
	release, err := j.Project.Admit(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	caller := j.Snapshot.Caller(j.Project.Environ, spec.Args, spec.Env)
	spec.Args = slices.Clone(spec.Args)
	if strings.Contains(spec.Args[0], "/") {
		spec.Args[0] = j.Project.Paths.Abs(spec.Args[0])
	}
	spec.Dir, spec.Env = j.Project.Paths.Project, slices.Concat(j.Project.Environ, spec.Env)
	spec.Filter, spec.Timeout = j.Snapshot.Filter, cmp.Or(spec.Timeout, j.Snapshot.Config.Timeout())
	printed, err := j.Project.Run(ctx, spec)
	if failure, ok := errors.AsType[*command.Error](err); ok && failure.Output != "" && !failure.TimedOut {
		failure.Cause += ": " + tellingLine(failure.Output)
	}
	return printed, asLogin(caller, err)
}

// tellingLine returns the line that says that a login has ended, else the first that names an error, else the last.
func tellingLine(output string) string {
	if line := login.Quote(output, longestCause); line != "" {
		return strings.TrimRight(line, ". ")
	}
	lines := strings.Split(output, "\n")
	i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(strings.ToLower(line), "error") })
	if i < 0 {
		i = len(lines) - 1
	}
	return strings.TrimRight(words.Clip(lines[i], longestCause), ". \r")
}
