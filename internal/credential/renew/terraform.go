package renew

import (
	"context"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform"
)

// byTerraform has a read-only plan read the token's source again.
type byTerraform struct{}

func (byTerraform) Offer(t *snapshot.Token) (snapshot.Renewal, bool) {
	if t.Source == nil || t.Source.Renewable() != nil {
		return snapshot.Renewal{}, false
	}
	return fromSource(t, report.ByTerraform), true
}

func (byTerraform) Renew(ctx context.Context, j Job) (Result, error) {
	t := j.Token
	return j.readOnce(ctx, report.ByTerraform, func() (terraform.Minted, error) {
		minted, err := j.Project.Terraform(j.Snapshot.Config, j.Snapshot.Filter).Reread(ctx, t.As, t.Source)
		if err != nil {
			err = asLogin(j.providerCaller(), err)
		}
		return minted, err
	})
}
