package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/system/daemon"
)

func (a *app) up() *cobra.Command {
	var flags sidecar.Flags
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start the service in the background",
		Long: `Start the service in the background, and return once it answers. It is restarted if it crashes.
If it is running already, nothing changes; to change its flags or its environment, run down first.
With no flag, it gets those of the last service, unless down has stopped that.`,
		Example: `  unwilt up
  unwilt up --env staging --poll`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			flags.Environment = p.Environment
			if last := sidecar.LastSettings(p); flags == (sidecar.Flags{}) && !last.Ended {
				flags = last.Flags
			}
			return a.start(ctx, p, flags)
		}),
	}
	addServiceFlags(cmd, &flags)
	return cmd
}

func (a *app) start(ctx context.Context, p *project.Project, flags sidecar.Flags) error {
	if err := p.State.Prepare(); err != nil {
		return err
	}
	spinner := a.errOut.Spin("Starting")
	info, started, err := daemon.Up(ctx, servicePlace(p), serviceArgv(p, "supervise", flags))
	spinner.Stop()
	switch {
	case err != nil:
		return err
	case info.Project != p.Paths.Project:
		return fmt.Errorf("the state folder %s is in use by the service of %s; give each project its own",
			p.State.Path, info.Project)
	case p.Environment != "" && info.Environment != p.Environment:
		return fmt.Errorf("the service is already running for environment %s; run `unwilt down` first",
			info.Environment)
	case started && flags.Observe:
		a.out.Say("unwilt is running, and only observes. Dashboard: " + info.URL)
	case started:
		a.out.Say("unwilt is running. Dashboard: " + info.URL)
	default:
		a.out.Say("unwilt is already running. Dashboard: " + info.URL)
	}
	return nil
}

func servicePlace(p *project.Project) daemon.Place {
	return daemon.Place{Project: p.Paths.Project, StateDir: p.State.Path}
}

// supervise is the process that up leaves behind.
func (a *app) supervise() *cobra.Command {
	var flags sidecar.Flags
	cmd := &cobra.Command{
		Use: "supervise", Hidden: true, Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			flags.Environment = p.Environment
			return daemon.Supervise(ctx, servicePlace(p), serviceArgv(p, "watch", flags))
		}),
	}
	addServiceFlags(cmd, &flags)
	return cmd
}
