package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar"
)

func (a *app) status() *cobra.Command {
	var asJSON, short, problems bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say what is stale; repair and probe nothing",
		Long: `Say what is stale, and why. While the service runs, this prints its latest report.

The exit code is 0 with no error finding, 1 with some, and 2 if the project could not be checked.`,
		Example: `  unwilt status
  unwilt status --json | jq '.findings[].code'
  PS1='$(unwilt status --short)\n\w \$ '`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			r, published := sidecar.Published(p)
			if !published {
				// A prompt runs this in any folder that one enters, so nothing there may be able to start a program.
				label, options := "Reading state", sidecar.Options{}
				if short {
					label, options.Offline = "", true
				}
				pass, err := a.drive(ctx, p, label, options, diagnose.Ask{}, sidecar.None)
				if err != nil {
					return err
				}
				r = pass.Report
			}
			switch {
			case short:
				a.out.Short(r)
			case problems:
				a.out.Problems(r, p.Paths)
			default:
				return a.print(r, asJSON)
			}
			return verdict(r)
		}),
	}
	jsonFlag(cmd, &asJSON)
	cmd.Flags().BoolVar(&short, "short", false,
		"print one line, for a shell prompt; start no program, and ask no server")
	cmd.Flags().BoolVar(&problems, "problems", false, "print each finding as FILE:LINE: SEVERITY: TEXT, for an editor")
	cmd.MarkFlagsMutuallyExclusive("json", "short", "problems")
	return cmd
}

// drive runs one command's passes, behind a spinner unless label is empty.
func (a *app) drive(
	ctx context.Context, p *project.Project,
	label string, options sidecar.Options, ask diagnose.Ask, wanted sidecar.Wanted,
) (sidecar.Pass, error) {
	if label != "" {
		spinner := a.errOut.Spin(label)
		defer spinner.Stop()
		options.OnAction = func(started action.Action) {
			if spec := started.About(); spec.Doing != "" {
				spinner.Label(spec.Doing + " " + spec.Subject)
			}
		}
	}
	engine := sidecar.NewEngine(ctx, p, options)
	defer engine.Close()
	pass, err := engine.Drive(ctx, ask, wanted)
	pass.Report.Dashboard = sidecar.Dashboard(p)
	return pass, err
}

// print writes a report, and returns the result that goes with it.
func (a *app) print(r report.Report, asJSON bool) error {
	if !asJSON {
		a.out.Report(r, time.Now())
	} else if err := term.JSON(a.out, r, true); err != nil {
		return err
	}
	return verdict(r)
}
