package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
)

func (a *app) fix() *cobra.Command {
	var asJSON, dryRun, allowApply bool
	cmd := &cobra.Command{
		Use:   "fix",
		Short: "Repair what is stale, once, then report",
		Long: `Renew and copy credentials, refresh Garden and probe the servers, then report and exit as status does.
It works with or without the service, also during a pause, and does not wait out a backoff.`,
		Example: `  unwilt fix
  unwilt fix --dry-run
  unwilt fix && garden deploy`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			options, wanted := sidecar.Options{Record: sidecar.Everything}, sidecar.All
			if dryRun {
				options, wanted = sidecar.Options{}, sidecar.None
			}
			ask := diagnose.Ask{Since: p.Now(), ByPerson: true, AllowApply: allowApply}
			pass, err := a.drive(ctx, p, "Checking", options, ask, wanted)
			if err != nil {
				return err
			}
			if dryRun {
				pass.Report.Repairs = action.Intents(pass.Snapshot, pass.Actions)
			} else {
				sidecar.AwaitService(ctx, p)
			}
			return a.print(pass.Report, asJSON)
		}),
	}
	jsonFlag(cmd, &asJSON)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be done, and do nothing")
	cmd.Flags().BoolVar(&allowApply, "allow-apply", false,
		"let a held edit through to Garden, whatever its autoApply would then do")
	return cmd
}
