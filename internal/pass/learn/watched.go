package learn

import (
	"maps"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
)

// watched notes the states and kubeconfigs that are relied on, so that one which vanishes is missed.
func (u *update) watched() {
	for _, r := range u.s.Roots {
		switch file := r.StateFile(r.Workspace); {
		case r.Shared(): // it may have been migrated from a local one
			delete(u.m.Watched, r.LocalStateFile(r.Workspace))
		case r.Active && r.Known():
			u.watch(file, memory.Watched{Kind: memory.WatchedState})
		}
	}
	for _, c := range u.s.Contexts {
		if c.InUse && !c.OnlyForClient {
			u.watch(c.File, memory.Watched{Kind: memory.WatchedKubeconfig, Context: c.Name})
		}
	}
	maps.DeleteFunc(u.m.Watched, func(path string, _ memory.Watched) bool { return !u.m.WatchedLately(path, u.s.Time) })
}

func (u *update) watch(path string, sight memory.Watched) {
	sight.SeenAt = u.s.Time.Truncate(time.Hour).UTC()
	u.m.Watched[path] = sight
}
