package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
)

var doctorOptions = sidecar.Options{Options: observe.Options{Checks: observe.InFull}, Record: sidecar.Changes}

func (a *app) doctor() *cobra.Command {
	var asJSON, plan bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Also ask the servers and check the Terraform code",
		Long: `Do what status does, then ask each server in use who it takes you for, run each exec plugin in use once,
and check the Terraform code for the mistakes that look like an expired token. It repairs nothing.`,
		Example: `  unwilt doctor
  unwilt doctor --plan    # also say what the next apply would replace`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			ask := diagnose.Ask{Since: p.Now(), RunPlugins: true}
			pass, err := a.drive(ctx, p, "Checking", doctorOptions, ask, sidecar.Probes)
			if err != nil {
				return err
			}
			for _, root := range pass.Snapshot.Roots {
				if !plan || !root.Active || root.Code.Newest == "" {
					continue
				}
				a.errOut.Say("Planning " + root.Name + ", read-only…")
				spinner := a.errOut.Spin("Waiting for the plan")
				findings := sidecar.PlanFindings(ctx, p, pass.Snapshot, root)
				spinner.Stop()
				pass.Report.SetFindings(append(pass.Report.Findings, findings...))
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return a.print(pass.Report, asJSON)
		}),
	}
	jsonFlag(cmd, &asJSON)
	cmd.Flags().BoolVar(&plan, "plan", false, "add a full read-only plan of each root")
	return cmd
}
