package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/pass/guard"
	"github.com/unwilt/unwilt/internal/project"
)

func (a *app) guard() *cobra.Command {
	return &cobra.Command{
		Use:   "guard",
		Short: "Stop an apply of Garden's that would do harm; for the terraform provider's preInit",
		Long: `Plan the apply that Garden is about to make under autoApply, and exit 1 if it would replace or destroy a
resource, invoke an action, or update a resource on shared state. Garden then fails before it runs Terraform.

"unwilt init --write" puts this into the terraform provider's preInit. Where it cannot plan, it says why and exits 0,
unless unwilt has reloaded that Garden.`,
		Example: "  " + gardenbridge.GuardByName.Setting(),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			caller := gardenbridge.FindCaller()
			if caller.RunsTerraform {
				return nil
			}
			var answer guard.Answer
			if p, err := a.projectOf(caller); err != nil {
				answer = guard.Unplanned(err)
			} else {
				answer = newClient(p).Guard(cmd.Context(), caller, a.environment != "")
			}
			a.errOut.Block("", term.Plain, answer.Text)
			if answer.Stop {
				return errUnhealthy
			}
			return cmd.Context().Err()
		},
	}
}

// projectOf returns the project as a Garden sees it. Its own --env may add a namespace to the guard's.
func (a *app) projectOf(caller gardenbridge.Caller) (*project.Project, error) {
	choice := a.environment
	if choice == "" || strings.HasSuffix(caller.Environment, "."+choice) {
		choice = caller.Environment
	}
	p, err := project.Find(a.dir, choice, os.Environ())
	if err == nil {
		p.Garden = gardenbridge.Flags{Environment: choice, Overrides: caller.Overrides}
	}
	return p, err
}
