package link

import (
	"slices"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// linker finds the source of entries in state. It goes by structure, not by the token, because after one renewal
// the file's token is in no state.
type linker struct {
	*snapshot.Snapshot
	// byUser and byCluster are the kubeconfigs that states hold and do not write, the active roots' first.
	byUser    map[string][]snapshot.Rendered
	byCluster map[userAt]snapshot.Rendered
}

type userAt struct {
	user    string
	cluster kube.Identity
}

func newLinker(s *snapshot.Snapshot) linker {
	l := linker{Snapshot: s, byUser: map[string][]snapshot.Rendered{}, byCluster: map[userAt]snapshot.Rendered{}}
	for _, r := range snapshot.ActiveFirst(s.Roots) {
		l.index(r)
	}
	return l
}

func resolveEntries(s *snapshot.Snapshot, all tokens) {
	l := newLinker(s)
	for _, e := range s.Entries {
		inUse := where(e.Contexts, func(c *snapshot.Context) bool { return c.InUse })
		e.Contexts = slices.Concat(inUse, where(e.Contexts, func(c *snapshot.Context) bool { return !c.InUse }))
		if e.Cluster() != nil && e.User.Static() {
			e.Link = l.find(e)
		}
		date(s, e)
		e.Name, e.Token = "user "+e.User.Name, tokenOf(e)
		all.join(&e.Copy)
	}
}

func (l linker) index(r *snapshot.Root) {
	if r.State == nil {
		return
	}
	for _, rendering := range r.State.Renderings {
		if rendering.File != "" {
			continue
		}
		rendered := snapshot.Rendered{Root: r, Rendering: rendering}
		for name := range rendering.Config.Users {
			l.byUser[name] = append(l.byUser[name], rendered)
		}
		for _, context := range rendering.Config.Contexts {
			if cluster := rendering.Config.Clusters[context.Cluster]; cluster != nil {
				if at := (userAt{context.User, cluster.Identity}); l.byCluster[at].Root == nil {
					l.byCluster[at] = rendered
				}
			}
		}
	}
}

// find returns an entry's link, or nil. A candidate renders the entry's file, or has an output with a kubeconfig,
// with a user of the same name; the clusters then decide.
func (l linker) find(e *snapshot.Entry) *snapshot.Link {
	own := e.Cluster().Identity
	likely := slices.Clone(e.File.Rendered)
	if rendered, ok := l.byCluster[userAt{e.User.Name, own}]; ok {
		likely = append(likely, rendered)
	}
	for _, link := range candidatesAmong(e, likely) {
		if link.Cluster.Identity == own {
			return link
		}
	}
	candidates := candidatesAmong(e, slices.Concat(e.File.Rendered, l.byUser[e.User.Name]))
	for _, link := range candidates {
		if e.File.IsTwin { // it is unwilt's own copy of this very state
			link.Relation, link.Moved = snapshot.Rebuilt, true
			return link
		}
		if before := l.formerCluster(e, link); explainsRebuild(before, link.Cluster.Identity, own) {
			link.Relation, link.Moved = snapshot.Rebuilt, before.Server != link.Cluster.Identity.Server
			return link
		}
	}
	for _, link := range candidates {
		if link.Cluster.Identity.Same(own) && l.isAlias(e, link, candidates) {
			return link
		}
	}
	for _, link := range candidates {
		if link.Root.Active && (link.Rendering.File != "" || link.Cluster.Identity.Server == own.Server) {
			link.Relation = snapshot.Unproven
			return link
		}
	}
	return nil
}

func candidatesAmong(e *snapshot.Entry, rendered []snapshot.Rendered) []*snapshot.Link {
	var links []*snapshot.Link
	name := e.User.Name
	for _, r := range rendered {
		user, cluster := r.Rendering.Config.Users[name], r.Rendering.Config.ClusterOf(name, e.Cluster().Identity)
		if user != nil && user.Static() && cluster != nil && !r.Root.OtherBackend {
			source := r.Rendering.Sources[name]
			links = append(links, &snapshot.Link{Rendered: r, User: user, Cluster: cluster, Source: source})
		}
	}
	return links
}

// formerCluster returns the cluster that a link's lineage had for the entry before, or zero. A backup is only the
// project's own word, so it counts only for a file that the project holds or renders.
func (l linker) formerCluster(e *snapshot.Entry, link *snapshot.Link) kube.Identity {
	origin := l.Memory.Entries[e.ID].Origin
	switch {
	case origin.Lineage != "" && origin.Lineage == link.Root.State.Lineage:
		return origin.Cluster
	case e.File.InProject || link.Rendering.File != "":
		return link.PreviousCluster(e.User.Name, e.Cluster().Identity)
	default:
		return kube.Identity{}
	}
}

// explainsRebuild reports whether the file has the cluster that state had before, and no longer has. With the same
// CA, a server that state never had is the user's alias and stays.
func explainsRebuild(before, now, inFile kube.Identity) bool {
	return before != now && before.Same(inFile) && (!now.Same(inFile) || before.Server == inFile.Server)
}

// isAlias reports whether a server that differs from the link's can be taken for another name of it. It cannot if
// several clusters share the CA, unless the entry was seen to belong to this one.
func (l linker) isAlias(e *snapshot.Entry, link *snapshot.Link, candidates []*snapshot.Link) bool {
	inState := link.Cluster.Identity
	if origin := l.Memory.Entries[e.ID].Origin; origin.Lineage != "" {
		if origin.Lineage == link.Root.State.Lineage && origin.Cluster == inState {
			return true
		}
		if origin.Cluster == e.Cluster().Identity {
			return false // this very address came from another state
		}
	}
	return !slices.ContainsFunc(candidates, func(other *snapshot.Link) bool {
		return other.Cluster.Identity.Same(inState) && other.Cluster.Identity != inState
	})
}

// date picks the entry's credential, and dates that and state's.
func date(s *snapshot.Snapshot, e *snapshot.Entry) {
	if e.Link != nil {
		e.Hints = s.SourceHints(e.Link.Root, e.Link.Source)
	}
	if e.Rule != nil {
		e.Hints.Every = e.Rule.Every
	}
	hints := e.Hints
	e.Credential = e.User.Credential
	e.Leased = e.Lease.Replaces(e.User.Credential, e.Cluster())
	if e.Leased {
		e.Credential, hints.Appeared = e.Lease.Credential, e.Lease.At
	} else if e.User.Inline() {
		hints.Appeared = e.File.Config.ModTime
	}
	if link := e.Link; link != nil {
		inState := e.Hints
		inState.Appeared = link.Root.WrittenAt
		if link.Source != nil {
			inState.ExpiresAt = link.Source.ExpiresAt
		}
		link.Info = s.Memory.Date(link.User.Credential, inState, s.Time)
		if link.User.Credential.Equal(e.Credential) {
			hints.Appeared, hints.ExpiresAt = credential.Sooner(hints.Appeared, inState.Appeared), inState.ExpiresAt
		}
	}
	e.Info = s.Memory.Date(e.Credential, hints, s.Time)
}
