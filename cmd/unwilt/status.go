package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar"
)

func (a *app) status() *cobra.Command {
	var asJSON, short, problems, wait bool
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
			label, freshness := "Reading state", sidecar.Current
			if short {
				label, freshness = "", sidecar.Glance
			} else if wait {
				label, freshness = "Waiting for the service", sidecar.Settled
			}
			client, done := a.client(p, label)
			r, err := client.Status(ctx, freshness)
			done()
			if err != nil {
				return err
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
	cmd.Flags().BoolVar(&wait, "wait", false, "first have the service look again, and wait until it has nothing to do")
	cmd.MarkFlagsMutuallyExclusive("short", "wait")
	cmd.MarkFlagsMutuallyExclusive("json", "short", "problems")
	return cmd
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
