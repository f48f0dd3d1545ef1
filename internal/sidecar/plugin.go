package sidecar

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/term"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/proxy"
)

// This file runs a user's plugin for a client of the gateway, as that client would have run it itself.

// pluginRun is what came of that.
type pluginRun struct {
	given credential.Credential
	// until is zero if the plugin gives no expiry.
	until time.Time
	// said is what it printed on standard error, unless that is a terminal.
	said string
	err  error
}

func (a *asking) callerOf(plugin *kube.Plugin) login.Caller {
	return login.Caller{Args: plugin.Args(), Environ: a.Project.Environ, Env: plugin.Env(), Paths: a.Project.Paths}
}

// runHere runs it in the client's folder, with the client's terminal, and for as long as it takes.
func (a *asking) runHere(ctx context.Context, user *kube.User, cluster *kube.Cluster) (run pluginRun) {
	var printed, said bytes.Buffer
	args := user.Plugin.Args()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = slices.Concat(a.Project.Environ, a.pluginEnv(user.Plugin, cluster))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, &printed, os.Stderr
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		cmd.Stderr = io.MultiWriter(os.Stderr, &said)
	}
	cmd.WaitDelay = time.Second // a browser that it has opened may keep its output
	if run.err = cmd.Run(); run.err == nil || errors.Is(run.err, exec.ErrWaitDelay) {
		run.given, run.until, run.err = kube.DecodeExecCredential(printed.Bytes())
	}
	if run.said = said.String(); run.err != nil {
		run.err = fmt.Errorf("the exec plugin of user %s gives no credential: %w", user.Name, run.err)
	}
	return run
}

// noteRun lets the report know of a run, and returns its error with the login that would mend it.
func (a *asking) noteRun(ctx context.Context, target kube.Target, run pluginRun) error {
	caller := a.callerOf(target.User.Plugin)
	noted := memory.PluginRun{
		Config: snapshot.PluginConfig(target.User.Plugin), LoginFiles: login.Stamp(caller.Session().Files),
		ExpiresAt: run.until,
	}
	if run.err == nil {
		if a.isRouted(target.Cluster) { // after a move that is refused, the new server gets nothing
			a.source.NotePlugin(proxy.With(ctx, proxy.In(a.Project.Getenv)), target, run.given, noted)
		}
		return nil
	}
	advice, ended := caller.Recognise(run.said)
	if !ended {
		return run.err
	}
	// Advice that depends on this shell's variables is not the project's, and must not reach the disk.
	caller.Environ = nil
	if noted.Login, _ = caller.Recognise(run.said); noted.Login == advice {
		a.source.NoteEndedLogin(target, noted)
	}
	return fmt.Errorf("%w. %s", run.err, advice)
}
