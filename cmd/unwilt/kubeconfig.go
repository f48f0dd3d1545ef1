package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/repair"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
)

func (a *app) kubeconfig() *cobra.Command {
	return &cobra.Command{
		Use:   "kubeconfig",
		Short: "Write the live kubeconfig, and print its path",
		Long: `Write .unwilt/kubeconfig, and print its path. It has every environment's contexts and no secrets: its users
ask "unwilt credential" at least once a minute, so a client that runs for hours never holds a dead token.`,
		Example: `  export UNWILT_KUBECONFIG="$(unwilt kubeconfig)"
  k9s --kubeconfig "$(unwilt kubeconfig)"`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			// It must have the right server and CA, so its sources are brought up to date first.
			sources := func(spec *action.Spec) bool { return spec.Kind == action.KindRestore || spec.Kind == action.KindCopy }
			options := sidecar.Options{Options: observe.Options{Live: true}, Record: sidecar.Changes}
			pass, err := a.drive(ctx, p, "Reading state", options, diagnose.Ask{}, sources)
			if err != nil {
				return err
			}
			live := pass.Snapshot.Live
			if live == nil {
				return errors.New("the project's contexts cannot be written as a kubeconfig")
			}
			if !live.Exists || !pass.Snapshot.Unsettled() {
				if err := repair.WriteLive(live); err != nil {
					return err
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
		}),
	}
}
