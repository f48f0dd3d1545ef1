package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/variables"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
)

func (a *app) env() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "env",
		Short: "Print outputs and the live kubeconfig as variables",
		Long: `Print the variables under env in unwilt.yaml, each with the value of its Terraform output, and the
live kubeconfig as KUBECONFIG. A token is renewed first if it is due. If one is dead and cannot be renewed,
nothing is printed.`,
		Example: `  eval "$(unwilt env)"
  unwilt env --format fish | source
  unwilt env --format dotenv > .env`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			if !slices.Contains(variables.Formats, variables.Format(format)) {
				return fmt.Errorf("--format takes one of %v", variables.Formats)
			}
			set, _, err := a.variables(ctx, p)
			if err == nil {
				_, err = os.Stdout.WriteString(set.Write(variables.Format(format)))
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&format, "format", string(variables.Formats[0]), "sh, fish, dotenv or json")
	return cmd
}

// variables returns all that a program gets, and of those the ones that are outputs.
func (a *app) variables(ctx context.Context, p *project.Project) (all, fromOutputs variables.Set, err error) {
	client, done := a.client(p, "Reading state")
	defer done()
	live, err := client.EnsureLive(ctx)
	if err != nil {
		return nil, nil, err
	}
	if fromOutputs, err = outputVariables(ctx, client); err != nil {
		return nil, nil, err
	}
	all = variables.Set{}
	if live != "" {
		all["KUBECONFIG"] = live
	}
	maps.Copy(all, fromOutputs)
	return all, fromOutputs, nil
}

func outputVariables(ctx context.Context, client sidecar.Client) (variables.Set, error) {
	values, err := client.Outputs(ctx, sidecar.OutputRequest{Env: true})
	if err != nil {
		return nil, err
	}
	return variables.From(values)
}
