package observe

import (
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// link finds an entry's source in state. It goes by structure, not by the token, because after one renewal
// the file's token is in no state. A candidate renders the entry's file, or has an output with a kubeconfig,
// with a user of the same name; the clusters then decide.
func (p *pass) link(e *snapshot.Entry) {
	own := e.Cluster()
	if own == nil || !e.User.Static() {
		return
	}
	candidates := p.candidates(e, own.Identity)
	for _, fits := range []func(*snapshot.Link) bool{
		func(l *snapshot.Link) bool { return l.Cluster.Identity == own.Identity },
		func(l *snapshot.Link) bool { return p.rebuilt(e, l, own) },
		func(l *snapshot.Link) bool { return l.Cluster.Identity.Same(own.Identity) && p.alias(e, l, candidates) },
		func(l *snapshot.Link) bool {
			l.Relation = snapshot.Unproven
			return l.Root.Active && (l.Rendering.File != "" || l.Cluster.Identity.Server == own.Identity.Server)
		},
	} {
		if i := slices.IndexFunc(candidates, fits); i >= 0 {
			e.Link = candidates[i]
			var expiresAt time.Time
			if e.Link.Source != nil {
				expiresAt = e.Link.Source.ExpiresAt
			}
			e.Link.Info = p.inspect(e.Link.User.Credential, e.Link.Root.WrittenAt, expiresAt)
			return
		}
	}
}

// candidates lists rendered files before outputs, and active roots before others.
func (p *pass) candidates(e *snapshot.Entry, own kube.Identity) []*snapshot.Link {
	rendered := slices.Clone(e.File.Rendered)
	for _, active := range []bool{true, false} {
		for _, r := range p.s.Roots {
			if r.Active != active || r.State == nil {
				continue
			}
			for _, rendering := range r.State.Renderings {
				if rendering.File == "" {
					rendered = append(rendered, snapshot.Rendered{Root: r, Rendering: rendering})
				}
			}
		}
	}
	var links []*snapshot.Link
	for _, r := range rendered {
		name := e.User.Name
		user, cluster := r.Rendering.Config.Users[name], r.Rendering.Config.ClusterOf(name, own)
		if user != nil && user.Static() && cluster != nil {
			links = append(links, &snapshot.Link{Rendered: r, User: user, Cluster: cluster, Source: r.Rendering.Sources[name]})
		}
	}
	return links
}

// rebuilt reports whether the file has the cluster that l's lineage had before, and marks l so.
func (p *pass) rebuilt(e *snapshot.Entry, l *snapshot.Link, own *kube.Cluster) bool {
	now := l.Cluster.Identity
	explains := func(before kube.Identity) bool {
		// With the same CA, a server that state never had is the user's alias and stays.
		return before != now && before.Same(own.Identity) && (!now.Same(own.Identity) || before.Server == own.Identity.Server)
	}
	var before kube.Identity
	if origin := p.s.Memory.Entries[e.ID].Origin; origin.Lineage == l.Root.State.Lineage && origin.Lineage != "" {
		before = origin.Cluster
	} else {
		p.readPrevious(l.Root)
		before = l.PreviousCluster(e.User.Name, own.Identity)
	}
	if !explains(before) {
		return false
	}
	l.Relation, l.Moved = snapshot.Rebuilt, before.Server != now.Server
	return true
}

// alias reports whether a server that differs from l's can be taken for another name of it. It cannot if
// several clusters share the CA, unless the entry was seen to belong to this one.
func (p *pass) alias(e *snapshot.Entry, l *snapshot.Link, candidates []*snapshot.Link) bool {
	if origin := p.s.Memory.Entries[e.ID].Origin; origin.Lineage != "" {
		if origin.Lineage == l.Root.State.Lineage && origin.Cluster == l.Cluster.Identity {
			return true
		}
		if origin.Cluster == e.Cluster().Identity {
			return false // this very address came from another state
		}
	}
	return !slices.ContainsFunc(candidates, func(other *snapshot.Link) bool {
		return other.Cluster.Identity.Same(l.Cluster.Identity) && other.Cluster.Identity != l.Cluster.Identity
	})
}
