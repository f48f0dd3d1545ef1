package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/system/daemon"
)

func (a *app) credential() *cobra.Command {
	var wish sidecar.Wish
	var files string
	cmd := &cobra.Command{
		Use:   "credential",
		Short: "Print a context's credential, as an exec plugin",
		Long: `Print a context's token or certificate as an ExecCredential, renewing it first if it has run out. The live
kubeconfig calls this for you. It is the one command that prints a secret.`,
		Example: `  unwilt credential --context dev | jq -r .status.token`,
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) (err error) {
			for _, file := range filepath.SplitList(files) {
				path, err := filepath.Abs(file)
				if err != nil {
					return err
				}
				wish.Files = append(wish.Files, path)
			}
			if wish.Call, err = kube.ParseCall(p.Getenv(kube.ExecVariable)); err != nil {
				return err
			}
			wish.StartService = func(ctx context.Context) error { return startAsBefore(ctx, p) }
			granted, err := newClient(p).Credential(ctx, wish)
			if err != nil {
				return err
			}
			if len(granted.PluginArgs) > 0 {
				return handOver(granted.PluginArgs, slices.Concat(p.Environ, granted.PluginEnv))
			}
			return a.printGrant(granted, wish.Call)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&wish.Context, "context", "", "the context (default: the one in use)")
	flags.StringVar(&wish.User, "user", "", "pick the context by its user")
	flags.StringVar(&files, "kubeconfig", "", "the `FILES` that define it, as in KUBECONFIG (default: search the project)")
	flags.StringVar(&wish.Cluster, "cluster", "", "refuse unless the context's cluster still has this identity")
	flags.BoolVar(&wish.Gateway, "gateway", false,
		"print a local secret for the gateway instead, and start the service if it is down")
	flags.StringVar(&wish.Who, "who", "", "refuse unless the user is still the one that the live kubeconfig has copied")
	flags.StringVar((*string)(&wish.ForShell), "for-shell", "", "refuse unless KUBECONFIG stands for the same files")
	for _, name := range []string{"who", "for-shell"} { // only a live kubeconfig gives them
		_ = flags.MarkHidden(name)
	}
	return cmd
}

func (a *app) printGrant(granted sidecar.Grant, call kube.Call) error {
	if granted.Warning != "" && !sameStream(os.Stdout, os.Stderr) {
		a.errOut.Block("", term.Plain, "unwilt: "+granted.Warning)
	}
	answer, err := kube.EncodeExecCredential(call.Version, granted.Credential(), granted.Expiry(call.Early))
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(append(answer, '\n'))
	return err
}

// sameStream reports whether a program reads both as one, as fabric8's client does. A warning would spoil its answer.
func sameStream(a, b *os.File) bool {
	first, firstErr := a.Stat()
	second, secondErr := b.Stat()
	return firstErr == nil && secondErr == nil && os.SameFile(first, second) && first.Mode()&os.ModeCharDevice == 0
}

// startAsBefore starts the service with the flags that it last had.
func startAsBefore(ctx context.Context, p *project.Project) error {
	if err := p.State.Prepare(); err != nil {
		return err
	}
	_, _, err := daemon.Up(ctx, servicePlace(p), serviceArgv(p, "supervise", sidecar.LastSettings(p).Flags))
	return err
}

// handOver becomes the user's own plugin, which the client then talks to directly.
func handOver(args, environ []string) error {
	cmd := exec.Command(args[0])
	cmd.Env = environ
	err := cmd.Err
	if err == nil {
		err = syscall.Exec(cmd.Path, args, cmd.Environ())
	}
	return fmt.Errorf("cannot run the exec plugin %s: %w", args[0], err)
}
