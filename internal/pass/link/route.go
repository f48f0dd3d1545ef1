package link

import (
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// wantRoute notes where a context's route should lead, and returns the route as it is; zero if there is none yet. It
// reports false if, merged with other files, the same context has claimed the route for another cluster.
func wantRoute(s *snapshot.Snapshot, c liveContext) (routes.Route, bool) {
	route := s.Gateway.Routes[c.id]
	if claim, claimed := s.Gateway.Wanted[c.id]; claimed {
		return route, claim.Cluster == c.Cluster.Identity
	}
	wanted := snapshot.WantedRoute{Where: s.Paths.Show(c.File), Destination: routes.Destination{
		Files: c.Files, Context: c.Name, Cluster: c.Cluster.Identity, SeenOn: s.Time.UTC().Truncate(24 * time.Hour),
	}}
	if c.origin != nil {
		wanted.Lineage = c.origin.State.Lineage
	}
	switch {
	case route.Port == 0:
	case route.Cluster != wanted.Cluster:
		wanted.Move = moveOf(s, c, route.Lineage, wanted.Lineage)
	case c.origin == nil: // its state may only be out of reach, or have the next cluster already
		wanted.Lineage = route.Lineage
	}
	if wanted.Move == snapshot.Swap && c.context != nil {
		c.context.Unwanted = true
	}
	if s.Gateway.Wanted == nil {
		s.Gateway.Wanted = map[string]snapshot.WantedRoute{}
	}
	s.Gateway.Wanted[c.id] = wanted
	return route, true
}

// moveOf judges a context's change of cluster, given the lineages of the old cluster and of the new.
func moveOf(s *snapshot.Snapshot, c liveContext, before, now string) snapshot.Move {
	unread := slices.ContainsFunc(s.Roots, func(r *snapshot.Root) bool {
		return r.Active && (r.Busy || r.Unread && r.Failure == nil && r.Code.MentionsKubeconfig)
	})
	switch {
	case before != "" && before == now:
		return snapshot.Rebuild
	case before == "" && now == "" && isLocalCluster(c):
		return snapshot.Rebuild
	case unread || s.Undecided:
		return snapshot.UnknownMove
	default:
		return snapshot.Swap
	}
}

// isLocalCluster reports whether a context is of the kind that people make again and again on their own machine.
func isLocalCluster(c liveContext) bool {
	named := gardenbridge.IsLocalContext(c.Name) || strings.HasPrefix(c.Name, "k3d-")
	return named && c.Cluster.IsNearby()
}
