package terraform

import (
	"context"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// Minted is what one reading of a source gave.
type Minted struct {
	// Outputs are the new values of the root outputs that depend on the source.
	Outputs outputs.Set
	plan    secret.Value
}

// Reread has Terraform read a token's source again.
func (run Runner) Reread(ctx context.Context, r Root, s *Source) (Minted, error) {
	plan, err := run.plan(ctx, r, "-refresh-only", "-target="+s.Address)
	return Minted{Outputs: outputs.Set{}, plan: secret.New(string(plan))}, err
}

// Token returns the new token of any source with the address that was read.
func (m Minted) Token(s *Source) (token secret.Value, expiresAt time.Time, err error) {
	return s.readPlan([]byte(m.plan.Reveal()))
}
