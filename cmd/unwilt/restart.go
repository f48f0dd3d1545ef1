package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/system/daemon"
)

func (a *app) restart() *cobra.Command {
	return &cobra.Command{
		Use:   "restart",
		Short: "Stop the service, and start it again with the same flags",
		Long: `Stop the service if it runs, and start it in the background with the flags that it had. It takes this
shell's variables, and this binary, so use it after an upgrade. To change its flags, run down and then up.`,
		Example: "  unwilt restart",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			before, _ := daemon.Running(p.State.Path)
			if _, err := daemon.Down(ctx, servicePlace(p)); err != nil {
				return err
			}
			if p.Environment == "" {
				p.Environment = before.Flags.Environment
			}
			return a.start(ctx, p, serviceFlags{before.Flags.Listen, before.Flags.Poll, before.Flags.Observe})
		}),
	}
}
