package renew

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/command"
)

const pluginTimeout = 20 * time.Second

// TryPlugin is RunPlugin for a check, which does not wait for a person.
func (j Job) TryPlugin(ctx context.Context, c *snapshot.Context) (credential.Credential, memory.PluginRun, error) {
	return j.RunPlugin(ctx, c.User.Plugin, c.Cluster, min(pluginTimeout, j.Snapshot.Config.Timeout()))
}

// RunPlugin runs someone else's exec plugin once, with no input. It returns what that gave, and also after a failure
// what is to be remembered of the run.
func (j Job) RunPlugin(
	ctx context.Context, plugin *kube.Plugin, cluster *kube.Cluster, timeout time.Duration,
) (credential.Credential, memory.PluginRun, error) {
	env := append(plugin.Env(), plugin.Request(cluster, false))
	printed, err := j.run(ctx, command.Spec{Args: plugin.Args(), Env: env, Timeout: timeout})
	// The plugin may have refreshed its own login, so the files are taken after it.
	files := j.Snapshot.PluginCaller(j.Project.Environ, plugin).Session().Files
	run := memory.PluginRun{Config: snapshot.PluginConfig(plugin), LoginFiles: login.Stamp(files)}
	if ended, ok := errors.AsType[*login.Error](err); ok {
		run.Login = ended.Advice
	}
	if err != nil {
		return credential.Credential{}, run, err
	}
	given, until, err := kube.DecodeExecCredential(printed)
	if err != nil {
		return credential.Credential{}, run, fmt.Errorf("what it printed cannot be used: %w", err)
	}
	now := j.Project.Now()
	run.ExpiresAt = credential.Sooner(until, given.Inspect(credential.Hints{Appeared: now}, now).ExpiresAt)
	return given, run, nil
}
