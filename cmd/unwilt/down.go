package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/system/daemon"
)

func (a *app) down() *cobra.Command {
	return &cobra.Command{
		Use:     "down",
		Short:   "Stop the service",
		Example: "  unwilt down",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			spinner := a.errOut.Spin("Stopping")
			stopped, err := daemon.Down(ctx, servicePlace(p))
			spinner.Stop()
			if err != nil {
				return err
			}
			sidecar.EndSettings(p.State)
			if stopped {
				a.out.Say("unwilt has stopped.")
			} else {
				a.out.Say("unwilt is not running.")
			}
			return nil
		}),
	}
}
