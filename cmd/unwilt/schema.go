package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/project/config"
)

func (a *app) schema() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of unwilt.yaml",
		Example: "  unwilt schema > unwilt.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := os.Stdout.WriteString(config.Schema)
			return err
		},
	}
}
