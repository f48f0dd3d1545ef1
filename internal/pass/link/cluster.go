package link

import (
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// clusterIndex has the contexts that states hold, by name.
type clusterIndex map[string][]snapshot.StateCluster

// resolveClusters tells for each context which state has its cluster, and finds those in use that lead to another
// cluster than their environment's.
func resolveClusters(s *snapshot.Snapshot) {
	index := clusterIndex{}
	for _, r := range snapshot.ActiveFirst(s.Roots) {
		index.add(r)
	}
	for _, c := range s.Contexts {
		if c.Cluster == nil {
			continue
		}
		known := index.of(s, c)
		if i := slices.IndexFunc(known, hasCluster(c.Cluster.Identity)); i >= 0 {
			c.Origin = known[i].Root
		} else if e := c.Entry; e != nil && e.Link != nil && e.Link.Relation == snapshot.Same {
			c.Origin = e.Link.Root
		}
		if c.InUse {
			findMisdirection(s, c, known)
		}
	}
}

func (x clusterIndex) add(r *snapshot.Root) {
	if r.State == nil || r.OtherBackend {
		return
	}
	for _, rendering := range r.State.Renderings {
		for name, context := range rendering.Config.Contexts {
			if cluster := rendering.Config.Clusters[context.Cluster]; cluster != nil {
				rendered := snapshot.Rendered{Root: r, Rendering: rendering}
				x[name] = append(x[name], snapshot.StateCluster{Rendered: rendered, Cluster: cluster})
			}
		}
	}
}

// of returns the contexts in state that c may have come from: those rendered into its file, and those of no file.
func (x clusterIndex) of(s *snapshot.Snapshot, c *snapshot.Context) []snapshot.StateCluster {
	file := s.FilesByPath[c.File]
	var inFile []snapshot.StateCluster
	for _, rendered := range file.Rendered {
		config := rendered.Rendering.Config
		if cluster := config.Clusters[config.Contexts[c.Name].Cluster]; cluster != nil && !rendered.Root.OtherBackend {
			inFile = append(inFile, snapshot.StateCluster{Rendered: rendered, Cluster: cluster})
		}
	}
	if len(inFile) > 0 {
		return inFile
	}
	return where(x[c.Name], func(in snapshot.StateCluster) bool { return in.Rendering.File == "" })
}

func hasCluster(identity kube.Identity) func(snapshot.StateCluster) bool {
	return func(in snapshot.StateCluster) bool { return in.Cluster.Identity == identity }
}

// findMisdirection compares a context with the state of each environment in use that names it; with no such
// environment, with the active roots.
func findMisdirection(s *snapshot.Snapshot, c *snapshot.Context, known []snapshot.StateCluster) {
	environments := where(slices.Sorted(maps.Keys(c.Providers)), s.Uses)
	if len(environments) == 0 {
		environments = []string{""}
	}
	for _, env := range environments {
		roots := snapshot.RootsOf(s.StacksOf(env))
		meant := where(known, func(in snapshot.StateCluster) bool {
			return slices.Contains(roots, in.Root) || env == "" && in.Root.Active && in.Rendering.File != ""
		})
		if len(meant) == 0 || !leadsElsewhere(c, meant) {
			continue
		}
		// An output shows only what the user could have exported, unless the cluster is known to be another state's.
		switch use := (snapshot.Misdirection{Environment: env, Meant: meant[0]}); {
		case meant[0].Rendering.File != "" || c.Origin != nil:
			c.Misdirected = append(c.Misdirected, use)
		case c.Entry == nil || c.Entry.Link == nil:
			c.Doubt = &use
		}
	}
	c.Unwanted = len(c.Misdirected) == len(environments)
}

// leadsElsewhere reports whether a context's cluster is none of those that are meant, nor an earlier one of theirs.
func leadsElsewhere(c *snapshot.Context, meant []snapshot.StateCluster) bool {
	own := c.Cluster.Identity
	for _, in := range meant {
		rebuilt := c.Entry != nil && c.Entry.Link != nil && c.Entry.Link.Root == in.Root &&
			c.Entry.Link.Relation == snapshot.Rebuilt
		// With the same CA, another server is an alias, unless another state is known to have that very one.
		alias := c.Origin == nil && in.Cluster.Identity.Same(own)
		if !in.Root.Known() || in.Root == c.Origin || in.Cluster.Identity == own || rebuilt || alias {
			return false
		}
	}
	return true
}

// withholdMisdirected keeps a cache from being made for an environment whose kubeconfig leads elsewhere. Without the
// file, Garden's own apply may render the right one.
func withholdMisdirected(s *snapshot.Snapshot) {
	for _, c := range s.Contexts {
		for _, wrong := range c.Misdirected {
			for _, f := range s.Feeds {
				if f.Root == wrong.Meant.Root && f.AppliesNext() && f.Unwritable == "" {
					f.Unwritable = "its kubeconfig now leads to another cluster"
				}
			}
		}
	}
}
