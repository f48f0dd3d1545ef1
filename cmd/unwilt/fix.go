package main

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	xterm "golang.org/x/term"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
)

func (a *app) fix() *cobra.Command {
	var asJSON, dryRun, allowApply, skipApply, acceptIdentity bool
	cmd := &cobra.Command{
		Use:   "fix",
		Short: "Repair what is stale, once, then report",
		Long: `Renew and copy credentials, refresh Garden and probe the servers, then report and exit as status does.
It works with or without the service, also during a pause, and does not wait out a backoff.

Under autoApply it moves no apply of Garden's, unless you give --allow-apply or --skip-apply. Each is for one
environment: the one that --env names, or else the default.`,
		Example: `  unwilt fix
  unwilt fix --dry-run
  unwilt fix && garden deploy
  unwilt fix --allow-apply --env prod`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			check := sidecar.Check{Work: sidecar.Fix, AcceptIdentity: acceptIdentity}
			if dryRun {
				check.Work = sidecar.DryRun
			}
			if skipApply {
				check.Apply = diagnose.SkipApply
			}
			if allowApply {
				if err := a.allowApply(ctx, p, dryRun); err != nil {
					return err
				}
				check.Apply = diagnose.AllowApply
			}
			return a.runFix(ctx, p, check, asJSON)
		}),
	}
	jsonFlag(cmd, &asJSON)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be done, and do nothing")
	cmd.Flags().BoolVar(&allowApply, "allow-apply", false,
		"show the plan, ask on a terminal, and have Garden's next command apply it")
	cmd.Flags().BoolVar(&skipApply, "skip-apply", false,
		"give Garden state's outputs, so that it does not apply for one cache lifetime")
	cmd.Flags().BoolVar(&acceptIdentity, "accept-identity", false, "let a new token be another user's than the old")
	cmd.MarkFlagsMutuallyExclusive("allow-apply", "skip-apply")
	return cmd
}

func (a *app) runFix(ctx context.Context, p *project.Project, check sidecar.Check, asJSON bool) error {
	checked, err := a.check(ctx, p, check)
	if err != nil {
		return err
	}
	printed := a.print(checked.Report, asJSON)
	if checked.Unheeded != "" {
		return errors.New(checked.Unheeded)
	}
	return printed
}

// allowApply shows Garden's next apply, and once the person agrees has the guard let it through.
func (a *app) allowApply(ctx context.Context, p *project.Project, dryRun bool) error {
	spinner := a.errOut.Spin("Planning")
	next, applies, err := sidecar.PlanNextApply(ctx, p)
	spinner.Stop()
	if err != nil || !applies {
		return err
	}
	switch changes := next.Changes; {
	case len(changes) > 0:
		a.errOut.Say(next.Environment + ": Garden's next command")
		a.errOut.Block("  ", term.Yellow, strings.Join(changes.Deeds(), "\n"))
	case next.Failure == "":
		a.errOut.Say(next.Environment + ": Garden's next command finds nothing to apply.")
	}
	if next.Failure != "" {
		a.errOut.Say(next.Environment + ": Garden's next command may apply what no plan has shown: " + next.Failure + ".")
	}
	if next.Reloads {
		a.errOut.Say("The running Garden is reloaded, and then acts as a new command would.")
	}
	if dryRun {
		return nil
	}
	if xterm.IsTerminal(int(os.Stdin.Fd())) && !a.confirm(ctx, "Let Garden apply? [y/N]") {
		return errors.New("nothing was changed")
	}
	return newClient(p).Allow(ctx, next)
}
