package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/project"
)

func (a *app) kubeconfig() *cobra.Command {
	var keepClusters bool
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Write the live kubeconfig, and print its path",
		Long: `Write .unwilt/kubeconfig, and print its path. It has every environment's contexts, your other ones, and no
secrets: its users ask "unwilt credential", so a client that runs for hours never holds a dead token. Beside it,
.unwilt/ENVIRONMENT.kubeconfig has the contexts of one Garden environment.

With the gateway, this also accepts a context's move to a cluster that is not known to be a rebuilt one.`,
		Example: `  export UNWILT_KUBECONFIG="$(unwilt kubeconfig)"
  k9s --kubeconfig "$(unwilt kubeconfig)"`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			client, done := a.client(p, "Reading state")
			live, err := client.WriteLive(ctx, !keepClusters)
			done()
			if err != nil {
				return err
			}
			for _, note := range live.Notes {
				a.errOut.Say(note)
			}
			a.out.Say(live.Path)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&keepClusters, "keep-clusters", false, "accept no move to another cluster; for scripts")
	return cmd
}
