package kube

import (
	"maps"
	"slices"
)

// index answers questions about a file's contexts without a walk over all of them.
type index struct {
	// contextsOf has the names of each user's contexts.
	contextsOf map[string][]string
	// first has the first context that fits a query, and exact the last whose cluster has an identity.
	first map[clusterQuery]string
	exact map[pairing]string
}

type pairing struct {
	user    string
	cluster Identity
}

// clusterQuery asks for a context of user. Each other field that is set narrows the choice.
type clusterQuery struct {
	user, server, ca string
	withoutCA        bool
}

func (f *File) index() *index {
	f.indexOnce.Do(func() {
		f.indexed = index{map[string][]string{}, map[clusterQuery]string{}, map[pairing]string{}}
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(f.Contexts))) {
			f.indexed.add(name, f.Contexts[name].User, f.clusterIn(name))
		}
	})
	return &f.indexed
}

// add must be given the contexts from last to first.
func (x *index) add(context, user string, cluster *Cluster) {
	x.contextsOf[user] = append(x.contextsOf[user], context)
	if cluster == nil {
		return
	}
	id := cluster.Identity
	x.first[clusterQuery{user: user}] = context
	x.first[clusterQuery{user: user, ca: id.CA}] = context
	x.first[clusterQuery{user: user, server: id.Server}] = context
	x.first[clusterQuery{user: user, server: id.Server, withoutCA: id.CA == ""}] = context
	if _, later := x.exact[pairing{user, id}]; !later {
		x.exact[pairing{user, id}] = context
	}
}

// ClusterOf returns the cluster that the file's contexts pair with a user, or nil. Of several, it prefers one
// whose identity is like, then one that is the same as like.
func (f *File) ClusterOf(user string, like Identity) *Cluster {
	x := f.index()
	if name, ok := x.exact[pairing{user, like}]; ok {
		return f.clusterIn(name)
	}
	var same []string
	if name, ok := x.first[clusterQuery{user: user, ca: like.CA}]; ok && like.CA != "" {
		same = append(same, name)
	}
	// The server counts only where one of the two has no CA.
	byServer := clusterQuery{user: user, server: like.Server, withoutCA: like.CA != ""}
	if name, ok := x.first[byServer]; ok && like.Server != "" {
		same = append(same, name)
	}
	if len(same) > 0 {
		return f.clusterIn(slices.Min(same))
	}
	if name, ok := x.first[clusterQuery{user: user}]; ok {
		return f.clusterIn(name)
	}
	return nil
}

func (f *File) clusterIn(context string) *Cluster { return f.Clusters[f.Contexts[context].Cluster] }

// setNames is the answer of ContextNames for a set. The set's first file keeps the latest.
type setNames struct {
	set   Set
	names []string
}

// ContextNames returns the contexts' names in order. Callers share the result, and must not change it.
func (s Set) ContextNames() []string {
	if len(s) == 0 {
		return nil
	}
	if last := s[0].lastNames.Load(); last != nil && slices.Equal(last.set, s) {
		return last.names
	}
	var names []string
	for _, f := range s {
		names = slices.AppendSeq(names, maps.Keys(f.Contexts))
	}
	slices.Sort(names)
	names = slices.Clip(slices.Compact(names))
	s[0].lastNames.Store(&setNames{slices.Clone(s), names})
	return names
}
