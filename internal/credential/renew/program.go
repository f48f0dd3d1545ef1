package renew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/words"
)

const (
	pluginTimeout = 20 * time.Second
	// An output's command is likely to be an apply, which must save its state before it stops.
	applyGrace   = 30 * time.Second
	longestCause = 200
)

// RefreshOutput runs the user's command for an output.
func (j Job) RefreshOutput(ctx context.Context, t *snapshot.OutputToken) error {
	_, err := j.run(ctx, command.Spec{Args: t.Rule.Command, Grace: applyGrace})
	return err
}

// TryPlugin runs someone else's exec plugin once, with no input, and returns what it gave.
func (j Job) TryPlugin(ctx context.Context, c *snapshot.Context) (credential.Credential, error) {
	given, _, err := j.RunPlugin(ctx, c.User.Plugin, c.Cluster, min(pluginTimeout, j.Snapshot.Config.Timeout()))
	return given, err
}

// RunPlugin is TryPlugin with a timeout of the caller's. It also returns the expiry that the plugin gave, if any.
func (j Job) RunPlugin(
	ctx context.Context, plugin *kube.Plugin, cluster *kube.Cluster, timeout time.Duration,
) (credential.Credential, time.Time, error) {
	env := append(plugin.Env(), plugin.Request(cluster))
	printed, err := j.run(ctx, command.Spec{Args: plugin.Args(), Env: env, Timeout: timeout})
	if err != nil {
		return credential.Credential{}, time.Time{}, err
	}
	given, until, err := kube.DecodeExecCredential(printed)
	if err != nil {
		return credential.Credential{}, time.Time{}, fmt.Errorf("what it printed cannot be used: %w", err)
	}
	return given, until, nil
}

// run runs a program in the project's folder and within its budget, with spec's variables added, and returns what
// it printed.
func (j Job) run(ctx context.Context, spec command.Spec) ([]byte, error) {
	release, err := j.Project.Admit(ctx, j.Snapshot.Config)
	if err != nil {
		return nil, err
	}
	defer release()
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
	return printed, asLogin(err)
}

// tellingLine returns the first line that names an error, or else the last.
func tellingLine(output string) string {
	lines := strings.Split(output, "\n")
	i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(strings.ToLower(line), "error") })
	if i < 0 {
		i = len(lines) - 1
	}
	return strings.TrimRight(words.Clip(lines[i], longestCause), ". \r")
}
