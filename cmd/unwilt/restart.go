package main

import (
	"cmp"
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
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
			flags := sidecar.LastSettings(p).Flags
			flags.Environment = cmp.Or(p.Environment, flags.Environment)
			if err := checkStart(p, flags); err != nil {
				return fmt.Errorf("nothing was stopped, because the service would not start from this shell: %w", err)
			}
			if daemon.IsOlder(p.State.Path) && flags == (sidecar.Flags{}) {
				a.errOut.Say("The running service has recorded no flags, which the oldest release never does. " +
					"If it had any, such as --observe, run down and then up with them.")
			}
			if _, err := daemon.Down(ctx, servicePlace(p)); err != nil {
				return err
			}
			return a.start(ctx, p, flags)
		}),
	}
}

func checkStart(p *project.Project, flags sidecar.Flags) error {
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(flags.Listen, sidecar.DefaultAddress))
	if err == nil {
		_, err = sidecar.CheckStart(p.As(p.Paths.Project, flags.Environment, p.Executable, p.Environ), address)
	}
	return err
}
