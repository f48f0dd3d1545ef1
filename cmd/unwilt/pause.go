package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/pass/pause"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
)

func (a *app) pause() *cobra.Command {
	return &cobra.Command{
		Use:   "pause [DURATION]",
		Short: "Stop the service's repairs",
		Long: `Stop the service's repairs, for a while or until resume. It goes on watching and reporting, and the pause
outlives a restart. What is asked for still happens: fix, and a client's call of credential.`,
		Example: `  unwilt pause 30m
  unwilt pause`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.inProject(func(ctx context.Context, p *project.Project, args []string) error {
			if len(args) == 0 {
				return a.setPause(ctx, p, pause.For(0, p.Now()), "Repairs are paused. Restart them with: unwilt resume")
			}
			d, err := parseDuration(args[0])
			if err != nil {
				return err
			}
			wanted := pause.For(d, p.Now())
			return a.setPause(ctx, p, wanted, "Repairs are paused until "+wanted.Until.Local().Format(time.DateTime)+".")
		}),
	}
}

func (a *app) resume() *cobra.Command {
	return &cobra.Command{
		Use:     "resume",
		Short:   "Restart the service's repairs",
		Example: "  unwilt resume",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			return a.setPause(ctx, p, nil, "Repairs are on.")
		}),
	}
}

func (a *app) setPause(ctx context.Context, p *project.Project, wanted *report.Pause, message string) error {
	if err := newClient(p).SetPause(ctx, wanted); err != nil {
		return err
	}
	a.out.Say(message)
	return nil
}
