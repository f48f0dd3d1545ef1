package link

import (
	"maps"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// recall adds to a root what only memory shows: that its state has been rolled back, and the providers' settings that
// a file in mid-edit hides.
func recall(s *snapshot.Snapshot, r *snapshot.Root) {
	record := s.Memory.Roots[r.Key()]
	if sight, ok := r.Sight(); ok {
		record.State = record.State.Then(sight)
	}
	if r.State != nil && r.State.Lineage == record.State.Lineage {
		r.RolledBackFrom = record.State.RolledBackFrom
	}
	if r.ProvidersHidden && record.Providers.Given == r.Providers.Given {
		settings := map[string]tfcode.Settings{}
		maps.Copy(settings, record.Providers.Settings)
		maps.Copy(settings, r.Providers.Settings)
		r.Providers.Settings = settings
	}
}
