package learn

import (
	"slices"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// startUp is how long a Garden may be busy with its own first apply before it reads its kubeconfig.
const startUp = 15 * time.Minute

// cache notes the code and the cluster that a cache file was written for, while they can still be told.
func (u *update) cache(c *snapshot.Cache) {
	record := u.m.Caches[c.Path]
	if !record.Written.Equal(c.ModTime) {
		record = memory.Cache{Written: c.ModTime}
	}
	var owners []string
	for _, r := range snapshot.RootsOf(c.Stacks) {
		if r.Known() && len(c.Outputs.Differences(r.State.Outputs)) == 0 {
			owners = append(owners, r.Key())
		}
		if !c.MayLack(u.m.Roots[r.Key()].CodeChangedAt) {
			record.Code = withDefault(record.Code, r.Key(), r.Code.Digest)
		}
	}
	if owners != nil {
		record.Owners = owners
	}
	for _, context := range c.Contexts {
		if _, known := record.Clusters[context.ID]; !known && context.Cluster != nil {
			record.Clusters = withDefault(record.Clusters, context.ID, clusterAt(context, c.ModTime))
		}
	}
	u.m.Caches[c.Path] = record
}

// clusterAt returns a context's cluster at an earlier time, as far as a state's backup shows it.
func clusterAt(c *snapshot.Context, then time.Time) kube.Identity {
	if e := c.Entry; e != nil && e.Link != nil && e.Link.Root.WrittenAt.After(then) {
		before := e.Link.PreviousCluster(e.User.Name, c.Cluster.Identity)
		if before != (kube.Identity{}) && before != e.Link.Cluster.Identity {
			return before
		}
	}
	return c.Cluster.Identity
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
func (u *update) garden(g *snapshot.Garden) {
	record, known := u.m.Gardens[g.ID]
	readAt, cached := u.resolvedAt(g)
	u.ownApply(g, &record, known)
	for _, r := range snapshot.RootsOf(g.Stacks) {
		if _, noted := record.Outputs[r.Key()]; !noted && r.Known() {
			record.Outputs = withDefault(record.Outputs, r.Key(), u.outputsHeld(g, r, known, readAt))
		}
	}

	applies := slices.ContainsFunc(g.Stacks, appliesARoot)
	resolved := cached || !applies || u.s.Time.Sub(g.StartedAt) > startUp
	for _, c := range slices.Concat(g.Pinned, g.Live) {
		pinned, ours := u.pinned(c)
		if known && !record.Resolved && !ours {
			delete(record.Pinned, c.ID) // its own first apply may have written this
		}
		if !known && (resolved || ours) && issuedAfter(c, readAt) {
			pinned.Fingerprint, pinned.ExpiresAt = secret.Digest("an earlier token"), time.Time{}
		}
		record.Pinned = withDefault(record.Pinned, c.ID, pinned)
	}
	record.Resolved = record.Resolved || resolved
	u.m.Gardens[g.ID] = record
}

// ownApply keeps a Garden's own apply from passing for a change that it has missed.
func (u *update) ownApply(g *snapshot.Garden, record *memory.Garden, known bool) {
	i := slices.IndexFunc(u.s.Feeds, func(f *snapshot.Feed) bool { return f.AutoApply && slices.Contains(f.Gardens, g) })
	if i < 0 {
		return
	}
	f, since := u.s.Feeds[i], slices.MaxFunc([]time.Time{g.StartedAt, record.ReloadedAt}, time.Time.Compare)
	writtenSince := f.Replaces != nil && !f.Replaces.ModTime.Before(since)
	switch {
	case !known && f.Expired != nil && u.wasValid(f.Expired.Cache, since):
		record.Outputs = withDefault(record.Outputs, f.Root.Key(), f.Expired.Outputs.Fingerprint())
	case !known:
		record.AwaitsFile = f.Cache == nil && !writtenSince && !u.mayHaveResolved(f, since)
	case record.AwaitsFile && f.Cache != nil:
		delete(record.Outputs, f.Root.Key())
		record.Outputs = withDefault(record.Outputs, f.Root.Key(), f.Cache.Outputs.Fingerprint())
		record.AwaitsFile = false
	case writtenSince:
		record.AwaitsFile = false
	}
}

func (u *update) wasValid(c *gardenbridge.Cache, then time.Time) bool {
	return c.ResolvedAt.Add(u.s.CacheLifetime).After(then)
}

// mayHaveResolved is for a Garden that is first seen with no file of its environment, nor any newer than its start.
func (u *update) mayHaveResolved(f *snapshot.Feed, startedAt time.Time) bool {
	if f.Replaces == nil { // it may have written one that has been deleted since
		return u.s.Time.Sub(startedAt) > startUp || f.Root.WrittenAt.After(startedAt)
	}
	// A file that is no environment's may have been valid for this Garden's own flags.
	return u.wasValid(f.Replaces, startedAt) && !slices.ContainsFunc(u.s.Stacks, func(s *snapshot.Stack) bool {
		return slices.Contains(s.ConfigHashes, f.Replaces.ConfigHash)
	})
}

func appliesARoot(s *snapshot.Stack) bool { return s.AppliesOnMiss() && len(s.Roots) > 0 }

// outputsHeld returns the outputs of a root that a Garden has. One that is first seen after the root's last write, and
// read its outputs before it, has the earlier ones.
func (u *update) outputsHeld(g *snapshot.Garden, r *snapshot.Root, known bool, readAt time.Time) secret.Fingerprint {
	if !known && g.PID != 0 && r.WrittenAt.After(readAt) && r.Previous() != nil {
		return r.Previous().Outputs.Fingerprint()
	}
	return u.s.OutputsFor(u.m, g, r).Fingerprint()
}

// resolvedAt returns when a Garden read its outputs and its kubeconfig, at the earliest. It writes its cache when it
// has resolved the provider, and only then reads its kubeconfig.
func (u *update) resolvedAt(g *snapshot.Garden) (at time.Time, cached bool) {
	at = g.StartedAt
	for _, c := range u.s.Caches {
		if c.Provider != snapshot.TerraformProvider {
			continue
		}
		cached = true
		if !c.Ours() && c.ModTime.After(at) {
			at = c.ModTime
		}
	}
	return at, cached
}

// pinned returns what a Garden that read a context now would hold, and whether unwilt wrote that.
func (u *update) pinned(c *snapshot.Context) (pinned memory.Pinned, ours bool) {
	pinned.Cluster = c.Cluster.Identity
	if e := c.Entry; e != nil {
		pinned.Fingerprint = e.User.Credential.Fingerprint()
		if !e.Leased {
			pinned.ExpiresAt = e.Info.ExpiresAt
		}
	}
	return pinned, u.m.Sightings[pinned.Fingerprint].Ours
}

func issuedAfter(c *snapshot.Context, t time.Time) bool {
	return c.Entry != nil && !c.Entry.Leased && c.Entry.Info.IssuedAt.After(t.Add(time.Second))
}
