package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar"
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
			// It must have the right server and CA, so its sources are brought up to date first.
			kinds := []action.Kind{action.KindRestore, action.KindCopy, action.KindRoute, action.KindWriteLive}
			options := sidecar.Options{Options: observe.Options{Live: true}, Record: sidecar.Changes}
			ask := diagnose.Ask{Since: p.Now(), AcceptMoves: !keepClusters}
			pass, err := a.drive(ctx, p, "Reading state", options, ask, func(spec *action.Spec) bool {
				return slices.Contains(kinds, spec.Kind)
			})
			if err != nil {
				return err
			}
			if pass.Snapshot.Gateway != nil && len(pass.Report.Repairs) > 0 {
				sidecar.AwaitService(ctx, p)
			}
			return a.printLive(pass)
		}),
	}
	cmd.Flags().BoolVar(&keepClusters, "keep-clusters", false, "accept no move to another cluster; for scripts")
	return cmd
}

func (a *app) printLive(pass sidecar.Pass) error {
	live := pass.Snapshot.Live
	for _, e := range pass.Report.Repairs {
		if e.Severity == report.Error && (!live.Exists || live.Unrouted || e.Subject == pass.Snapshot.Paths.Show(live.Path)) {
			return errors.New(e.Message)
		}
	}
	for _, why := range live.Omitted {
		a.errOut.Say(why)
	}
	if live.Contexts == 0 && !pass.Snapshot.Unsettled() {
		a.errOut.Say("It has no context yet. `unwilt status` says what was found.")
	}
	a.out.Say(live.Path)
	return nil
}
