package copies

import (
	"context"
	"errors"
	"fmt"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform"
)

// resource is a token in a resource's attribute, such as a pull secret's. Only an apply renews it.
type resource struct {
	*terraform.Holder
	root *snapshot.Root
}

func inResources(s *snapshot.Snapshot) (found []*snapshot.Copy) {
	for _, r := range s.Roots {
		for _, h := range r.Holders() {
			if !r.Active || h.File != "" {
				continue
			}
			c := held(s, r, h)
			c.ID, c.Name, c.Place, c.ByApply = r.Name+"#"+h.Address+" "+h.Source.Address, h.Address, resource{h, r}, true
			c.Shown = report.Copy{Place: report.InResource, Where: h.Address}
			hints := c.Hints
			hints.Appeared, hints.ExpiresAt = r.WrittenAt, h.Source.ExpiresAt
			c.Info = s.Memory.Date(c.Credential, hints, s.Time)
			found = append(found, c)
		}
	}
	return found
}

func (r resource) Symptom(trouble string) report.Finding {
	return report.CopyExpired.Finding(r.root.Where, r.Address, fmt.Sprintf("%s holds a token from %s, in %s, that %s.",
		r.Address, r.Source.Address, r.Attribute, trouble)).WithSeverity(report.Warning)
}

func (resource) Obstacle() string { return "it changes no resource" }

func (r resource) Put(context.Context, statedir.Dir, snapshot.Fresh) error {
	return errors.New(r.Obstacle())
}
