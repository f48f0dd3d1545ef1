package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/credential/eks"
)

// mintEKS is the process that a renewal starts to sign a token.
func (a *app) mintEKS() *cobra.Command {
	return &cobra.Command{
		Use: eks.Command, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var order eks.Order
			if json.Unmarshal([]byte(os.Getenv(eks.Variable)), &order) != nil {
				return errors.New("only a renewal runs this command")
			}
			// A profile's credential_process would inherit it.
			if err := os.Unsetenv(eks.Variable); err != nil {
				return err
			}
			token, err := eks.Mint(cmd.Context(), order)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
			}
			if errors.Is(err, eks.ErrNeedsMetadata) {
				return nil
			}
			return err
		},
	}
}
