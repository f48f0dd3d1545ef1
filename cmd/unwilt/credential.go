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

	"github.com/unwilt/unwilt/internal/credential"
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
			var granted lease.Lease
			if forGateway {
				granted, err = gatewaySecret(ctx, p)
			} else {
				granted, err = sidecar.Credential(ctx, p, request, user)
			}
			if err != nil {
				return err
			}
			if granted.Plugin != nil {
				return handOver(granted.Plugin, p.Environ)
			}
			if granted.Warning != nil {
				a.errOut.Block("", term.Plain, "unwilt: "+granted.Warning.Error())
			}
			answer, err := kube.EncodeExecCredential(version, granted.Credential, granted.Until)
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

func gatewaySecret(ctx context.Context, p *project.Project) (lease.Lease, error) {
	if sidecar.Dashboard(p) == "" {
		if err := p.State.Prepare(); err != nil {
			return lease.Lease{}, err
		}
		if _, _, err := daemon.Up(ctx, servicePlace(p), new(serviceFlags).argv(p, "supervise")); err != nil {
			return lease.Lease{}, fmt.Errorf("cannot start the service, which the gateway is a part of: %w", err)
		}
	}
	table, err := routes.Read(routes.Path(p.State))
	if err != nil {
		return lease.Lease{}, err
	}
	if table.Secret.Empty() {
		return lease.Lease{}, errors.New(
			"the gateway has not been set up here; run `unwilt kubeconfig`, then restart the client")
	}
	sidecar.AwaitRoutes(ctx, p, table)
	return lease.Lease{Credential: credential.Credential{Token: table.Secret}, Until: p.Now().Add(gatewayTerm)}, nil
}

// handOver becomes the user's own plugin, which the client then talks to directly.
func handOver(plugin *kube.Plugin, environ []string) error {
	cmd := exec.Command(plugin.Command)
	cmd.Env = slices.Concat(environ, plugin.Env())
	err := cmd.Err
	if err == nil {
		err = syscall.Exec(cmd.Path, plugin.Args(), cmd.Environ())
	}
	return fmt.Errorf("cannot run the exec plugin %s: %w", plugin.Command, err)
}
