package learn

import (
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// startUp is how long a Garden may be busy with its own first apply before it reads its kubeconfig.
const startUp = 15 * time.Minute

// cache notes the code and the cluster that a cache file was written for, while they can still be told.
func (l *lesson) cache(c *snapshot.Cache) {
	record := l.m.Caches[c.Path]
	if !record.Written.Equal(c.ModTime) {
		record = memory.Cache{Written: c.ModTime}
	}
	var owners []string
	for _, r := range c.Roots() {
		if r.Known() && c.Equals(r) {
			owners = append(owners, r.Key())
		}
		if !c.Predates(l.m.Roots[r.Key()].CodeChangedAt) {
			record.Code = withDefault(record.Code, r.Key(), r.Code.Digest)
		}
	}
	if owners != nil {
		record.Owners = owners
	}
	for _, context := range c.Contexts {
		if context.Cluster == nil {
			continue
		}
		cluster := context.Cluster.Identity
		if e := context.Entry; e != nil && e.Link != nil && e.Link.Root.WrittenAt.After(c.ModTime) {
			before := e.Link.PreviousCluster(e.User.Name, cluster)
			if before != (kube.Identity{}) && before != e.Link.Cluster.Identity {
				cluster = before
			}
		}
		record.Clusters = withDefault(record.Clusters, context.ID, cluster)
	}
	l.m.Caches[c.Path] = record
}

// withDefault sets a key unless it is set already.
func withDefault[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	if _, ok := m[key]; !ok {
		m[key] = value
	}
	return m
}

// garden notes what a running Garden has read.
func (l *lesson) garden(g *snapshot.Garden) {
	record, known := l.m.Gardens[g.ID]
	// Garden writes its cache when it has resolved the provider, and only then reads its kubeconfig.
	readAt, cached := g.StartedAt, false
	for _, c := range l.s.Caches {
		if cached = cached || c.Provider == snapshot.TerraformProvider; c.Provider == snapshot.TerraformProvider && c.ModTime.After(readAt) {
			readAt = c.ModTime
		}
	}
	for _, r := range snapshot.RootsOf(g.Stacks) {
		if !r.Known() {
			continue
		}
		held := r.State.Outputs.Fingerprint()
		if !known && r.Previous != nil && r.WrittenAt.After(readAt) {
			held = r.Previous.Outputs.Fingerprint()
		}
		record.Outputs = withDefault(record.Outputs, r.Key(), held)
	}

	applies := slices.ContainsFunc(g.Stacks, func(s *snapshot.Stack) bool { return s.Provider && s.AutoApply && len(s.Roots) > 0 })
	resolved := cached || !applies || l.s.Time.Sub(g.StartedAt) > startUp
	for _, c := range slices.Concat(g.Pinned, g.Live) {
		held := memory.Held{Cluster: c.Cluster.Identity}
		e := c.Entry
		if e != nil {
			held.Fingerprint, held.ExpiresAt = e.Fingerprint(), e.Info.ExpiresAt
		}
		ours := l.m.Sightings[held.Fingerprint].Ours
		if known && !record.Resolved && !ours {
			delete(record.Held, c.ID) // its own first apply may have written this
		}
		if !known && e != nil && (resolved || ours) && e.Info.IssuedAt.After(readAt.Add(time.Second)) {
			held.Fingerprint, held.ExpiresAt = secret.Digest("an earlier token"), time.Time{}
		}
		record.Held = withDefault(record.Held, c.ID, held)
	}
	record.Resolved = record.Resolved || resolved
	l.m.Gardens[g.ID] = record
}
