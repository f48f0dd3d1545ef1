package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/system/daemon"
)

func (a *app) credential() *cobra.Command {
	var request lease.Request
	var files, user string
	var forGateway bool
	cmd := &cobra.Command{
		Use:   "credential",
		Short: "Print a context's credential, as an exec plugin",
		Long: `Print a context's token or certificate as an ExecCredential, renewing it first if it has run out. The live
kubeconfig calls this for you. It is the one command that prints a secret.`,
		Example: `  unwilt credential --context dev | jq -r .status.token`,
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			for _, file := range filepath.SplitList(files) {
				path, err := filepath.Abs(file)
				if err != nil {
					return err
				}
				request.Files = append(request.Files, path)
			}
			version, err := kube.RequestedVersion(p.Getenv(kube.ExecVariable))
			if err != nil {
				return err
			}
			var granted sidecar.Grant
			if forGateway {
				granted, err = gatewaySecret(ctx, p)
			} else {
				granted, err = newClient(p).Credential(ctx, request, user)
			}
			if err != nil {
				return err
			}
			if len(granted.PluginArgs) > 0 {
				return handOver(granted.PluginArgs, slices.Concat(p.Environ, granted.PluginEnv))
			}
			if granted.Warning != "" {
				a.errOut.Block("", term.Plain, "unwilt: "+granted.Warning)
			}
			answer, err := kube.EncodeExecCredential(version, granted.Credential(), granted.Until)
			if err != nil {
				return err
			}
			_, err = os.Stdout.Write(append(answer, '\n'))
			return err
		}),
	}
	cmd.Flags().StringVar(&request.Context, "context", "", "the context (default: the one in use)")
	cmd.Flags().StringVar(&user, "user", "", "pick the context by its user")
	cmd.Flags().StringVar(&files, "kubeconfig", "",
		"the `FILES` that define it, as in KUBECONFIG (default: search the project)")
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "refuse unless the context's cluster still has this identity")
	cmd.Flags().BoolVar(&forGateway, "gateway", false,
		"print the gateway's local secret instead, and start the service if it is down")
	return cmd
}

// gatewayTerm is how long a client keeps the local secret, and so how soon it starts a service that has stopped.
const gatewayTerm = 10 * time.Second

func gatewaySecret(ctx context.Context, p *project.Project) (granted sidecar.Grant, err error) {
	if err := awaitGateway(ctx, p); err != nil {
		return granted, err
	}
	table, err := routes.Read(routes.Path(p.State))
	if err != nil {
		return granted, err
	}
	if table.Secret.Empty() {
		return granted, errors.New("the gateway has not been set up here; run `unwilt kubeconfig`, then restart the client")
	}
	granted.Token.Value, granted.Until = table.Secret, p.Now().Add(gatewayTerm)
	return granted, nil
}

// awaitGateway starts the service if it is down, with the flags that it last had.
func awaitGateway(ctx context.Context, p *project.Project) error {
	if err := newClient(p).AwaitRoutes(ctx); !errors.Is(err, daemon.ErrGone) {
		return err
	}
	err := p.State.Prepare()
	if err == nil {
		_, _, err = daemon.Up(ctx, servicePlace(p), serviceArgv(p, "supervise", sidecar.LastSettings(p).Flags))
	}
	if err != nil {
		return fmt.Errorf("cannot start the service, which the gateway is a part of: %w", err)
	}
	return nil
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
