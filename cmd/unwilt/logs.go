package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/system/daemon"
)

func (a *app) logs() *cobra.Command {
	var follow bool
	var lines int
	cmd := &cobra.Command{
		Use:   "logs",
		Short: "Print the background service's log, one JSON object a line",
		Example: `  unwilt logs --follow
  unwilt logs | jq -r .msg`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			if !daemon.HasLog(p.State.Path) {
				a.errOut.Say("There is no log yet. Only the service that `unwilt up` starts keeps one.")
			}
			err := daemon.CopyLog(ctx, term.JSONLines(a.out), p.State.Path, lines, follow)
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing new lines")
	cmd.Flags().IntVarP(&lines, "lines", "n", 200, "how many of the last lines to print; -1 for all")
	return cmd
}
