package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	xterm "golang.org/x/term"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
)

func (a *app) kubeconfig() *cobra.Command {
	var keepClusters, yes bool
	write := a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
		live, err := a.writeLive(ctx, p)
		var accepted []sidecar.Move
		for _, move := range live.Refused {
			if a.acceptsMove(ctx, move, yes, keepClusters) {
				accepted = append(accepted, move)
			}
		}
		if len(accepted) > 0 {
			live, err = a.writeLive(ctx, p, accepted...)
		}
		if err != nil {
			return err
		}
		for _, note := range live.Notes {
			a.errOut.Say(note)
		}
		a.out.Say(live.Path)
		return nil
	})
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Write the live kubeconfig, and print its path",
		Long: `Write the live kubeconfig for this shell, and print its path. It has the project's contexts and those of your
KUBECONFIG, and no secrets: its users ask "unwilt credential", so a client that runs for hours never holds a dead token.
Beside it, .unwilt/ENVIRONMENT.kubeconfig has the contexts of one Garden environment.

If the gateway has refused a context's move to another cluster, this shows both, and asks on a terminal.`,
		Example: `  export KUBECONFIG="$(unwilt kubeconfig)"
  k9s --kubeconfig "$(unwilt kubeconfig)"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := write(cmd, args)
			// `export` ignores the failure, and an empty KUBECONFIG would put the shell on ~/.kube/config.
			if now := os.Getenv("KUBECONFIG"); err != nil && now != "" && !xterm.IsTerminal(int(os.Stdout.Fd())) {
				a.out.Say(now)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&keepClusters, "keep-clusters", false, "accept no move to another cluster, and do not ask")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "accept each move to another cluster, and do not ask")
	cmd.MarkFlagsMutuallyExclusive("keep-clusters", "yes")
	return cmd
}

func (a *app) writeLive(ctx context.Context, p *project.Project, accepted ...sidecar.Move) (sidecar.Live, error) {
	client, done := a.client(p, "Reading state")
	defer done()
	return client.WriteLive(ctx, accepted...)
}

func (a *app) acceptsMove(ctx context.Context, move sidecar.Move, yes, keepClusters bool) bool {
	a.errOut.Block("", term.Plain, fmt.Sprintf("Context %s in %s has another cluster.\n  was: %s\n  now: %s",
		move.Context, move.Where, describeCluster(move.From), describeCluster(move.To)))
	mayAsk := !keepClusters && xterm.IsTerminal(int(os.Stdin.Fd())) && xterm.IsTerminal(int(os.Stderr.Fd()))
	if yes || mayAsk && a.confirm(ctx, "Send its clients, running ones too, to the new one? [y/N]") {
		return true
	}
	a.errOut.Say("The gateway still refuses its requests. To accept the new cluster, run: unwilt kubeconfig --yes")
	return false
}

func describeCluster(id kube.Identity) string {
	if id.CA == "" {
		return id.Server
	}
	return id.Server + " (CA " + id.CA + ")"
}
