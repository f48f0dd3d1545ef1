package renew

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	pluginTimeout = 20 * time.Second
	// An output's command is likely to be an apply, which must save its state before it stops.
	applyGrace = 30 * time.Second
)

// RefreshOutput runs the user's command for an output.
func (r Renewer) RefreshOutput(ctx context.Context, o *snapshot.Output) error {
	_, err := r.run(ctx, command.Spec{Args: o.Renewal.Command, Grace: applyGrace})
	return err
}

// run runs a program in the project's folder, with spec's variables added, and returns what it printed.
func (r Renewer) run(ctx context.Context, spec command.Spec) ([]byte, error) {
	if spec.Args = slices.Clone(spec.Args); strings.Contains(spec.Args[0], "/") {
		spec.Args[0] = r.Project.Paths.Abs(spec.Args[0])
	}
	spec.Dir, spec.Env, spec.Known = r.Project.Paths.Project, slices.Concat(r.Project.Environ, spec.Env), r.Snapshot.Secrets
	spec.Timeout = cmp.Or(spec.Timeout, r.Snapshot.Config.Timeout())
	printed, err := command.Run(ctx, spec)
	if failure, ok := errors.AsType[*command.Error](err); ok && failure.Output != "" && !failure.TimedOut {
		lines := strings.Split(failure.Output, "\n")
		i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(strings.ToLower(line), "error") })
		if i < 0 {
			i = len(lines) - 1
		}
		const longest = 200
		failure.Cause += ": " + strings.TrimRight(strings.ToValidUTF8(lines[i][:min(len(lines[i]), longest)], ""), ". \r")
	}
	return printed, asLogin(err)
}

// runCommand runs a command that rewrites the file, or prints a token or an ExecCredential.
func (r Renewer) runCommand(ctx context.Context, e *snapshot.Entry) (Result, error) {
	// KUBECONFIG points get-credentials commands at the right file.
	printed, err := r.run(ctx, command.Spec{Args: e.Renewal.Command, Env: []string{"KUBECONFIG=" + e.File.Path, "UNWILT_USER=" + e.User.Name}})
	if err != nil {
		return Result{}, err
	}
	if file, err := kube.Load(e.File.Path); err == nil {
		if u := file.Users[e.User.Name]; u != nil && (u.Plugin != nil || !u.Credential.Equal(e.User.Credential)) {
			return Result{Credential: u.Credential, Written: true, Plugin: u.Plugin != nil}, nil
		}
	}
	return parsePrinted(printed)
}

// parsePrinted never quotes what it was given.
func parsePrinted(printed []byte) (Result, error) {
	printed = bytes.TrimSpace(printed)
	if !bytes.HasPrefix(printed, []byte("{")) {
		return Result{Credential: credential.Credential{Token: secret.New(string(printed))}}, nil
	}
	if gjson.GetBytes(printed, "status").IsObject() {
		c, until, err := kube.DecodeExecCredential(printed)
		if err != nil {
			return Result{}, fmt.Errorf("what the command printed cannot be used: %w", err)
		}
		return Result{Credential: c, ExpiresAt: until}, nil
	}
	names := gjson.GetManyBytes(printed, "token", "id_token", "access_token", "accessToken")
	token := cmp.Or(names[0].Str, names[1].Str, names[2].Str, names[3].Str)
	if token == "" {
		return Result{}, errors.New("the command printed JSON with no token in it")
	}
	return Result{Credential: credential.Credential{Token: secret.New(token)}}, nil
}

// TryPlugin runs someone else's exec plugin once, with no input, and returns what it gave.
func (r Renewer) TryPlugin(ctx context.Context, c *snapshot.Context) (credential.Credential, error) {
	plugin := c.User.Plugin
	printed, err := r.run(ctx, command.Spec{
		Args: plugin.Args(), Env: append(plugin.Env(), plugin.Request(c.Cluster)), Timeout: min(pluginTimeout, r.Snapshot.Config.Timeout()),
	})
	if err != nil {
		return credential.Credential{}, err
	}
	given, _, err := kube.DecodeExecCredential(printed)
	if err != nil {
		return credential.Credential{}, fmt.Errorf("what it printed cannot be used: %w", err)
	}
	return given, nil
}
