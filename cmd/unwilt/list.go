package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar"
)

func (a *app) list() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the running services",
		Long: `List each of your running services, with its project, its verdict and its dashboard. One that was started with
UNWILT_STATE_DIR is found only from a shell that has the same value.`,
		Example: "  unwilt list",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			services := newClient(p).List(ctx)
			switch {
			case asJSON:
				return term.JSON(a.out, struct {
					Schema   int              `json:"schema"`
					Services []sidecar.Listed `json:"services"`
				}{report.Schema, services}, true)
			case len(services) == 0:
				a.out.Say("No service is running.")
			default:
				a.out.Block("", term.Plain, serviceTable(services))
			}
			return nil
		}),
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func serviceTable(services []sidecar.Listed) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PROJECT\tDASHBOARD\tVERDICT")
	for _, s := range services {
		fmt.Fprintf(table, "%s\t%s\t%s\n", report.ShellWord(s.Project), s.Dashboard, cmp.Or(s.Problem, string(s.Verdict)))
	}
	_ = table.Flush() // a builder takes everything
	return strings.TrimSuffix(text.String(), "\n")
}
