// Package learn carries what a snapshot shows into memory, and names the changes since the last one. It is
// pure but for the memory that it is given.
package learn

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	// forgetAfter is how long a record outlives the thing that it describes.
	forgetAfter = 8 * 24 * time.Hour
	// keptSightings are kept beyond those in view, in case an old token comes back.
	keptSightings = 100
)

type lesson struct {
	m      *memory.Memory
	s      *snapshot.Snapshot
	events []report.Event
	// inView are the fingerprints of the credentials that s holds.
	inView map[secret.Fingerprint]bool
}

// From updates m from s. The first sight of a thing is no change, and gives no event.
func From(m *memory.Memory, s *snapshot.Snapshot) []report.Event {
	l := &lesson{m: m, s: s, inView: map[secret.Fingerprint]bool{}}
	for _, r := range s.Roots {
		l.root(r)
	}
	for _, e := range s.Entries {
		l.entry(e)
	}
	for _, o := range s.Outputs {
		l.sight(o.Token.Fingerprint(), o.Info)
	}
	for _, c := range s.Caches {
		l.cache(c)
	}
	for _, g := range s.Gardens {
		l.garden(g)
	}
	l.forget()
	return l.events
}

func (l *lesson) note(e report.Event) {
	e.Time, e.Severity = l.s.Time, report.Info
	l.events = append(l.events, e)
}

func (l *lesson) sight(fingerprint secret.Fingerprint, info credential.Info) {
	if fingerprint == "" {
		return
	}
	l.inView[fingerprint] = true
	seen := l.m.Sight(fingerprint, l.s.Time)
	if info.IssuedAt.IsZero() {
		seen.First = snapshot.Sooner(seen.First, info.Born)
		if info.Expiry == report.Exact {
			seen.ExpiresAt = info.ExpiresAt
		}
	}
	l.m.Sightings[fingerprint] = seen
}

func (l *lesson) entry(e *snapshot.Entry) {
	now := e.Fingerprint()
	l.sight(now, e.Info)
	record, known := l.m.Entries[e.ID]
	if l.s.Time.Before(record.Since) {
		return // another process has seen a later version
	}
	if !known || record.Fingerprint != now {
		if known && e.InUse && e.User.Static() && !l.m.Sightings[now].Ours {
			l.note(report.Event{
				Type: report.CredentialChanged, Subject: e.ID, Before: string(record.Fingerprint), After: string(now),
				Message: fmt.Sprintf("Another program changed the credential of user %s in %s.", e.User.Name, e.File.Name),
			})
		}
		record.Fingerprint, record.Since = now, l.s.Time
	}
	if link := e.Link; link != nil && link.Root.Known() {
		l.sight(link.User.Credential.Fingerprint(), link.Info)
		if link.Relation == snapshot.Same {
			record.Origin = memory.Origin{Lineage: link.Root.State.Lineage, Cluster: link.Cluster.Identity}
		}
	}
	l.m.Entries[e.ID] = record
}

func (l *lesson) forget() {
	m, now := l.m, l.s.Time
	old := func(t time.Time) bool { return now.Sub(t) > forgetAfter }
	if m.Pause != nil && !m.Paused(now) {
		m.Pause = nil
		l.note(report.Event{Type: report.RepairsResumed, Subject: "unwilt", Message: "The pause is over; repairs go on."})
	}
	maps.DeleteFunc(m.Attempts, func(_ string, a memory.Attempt) bool { return old(a.Next) })
	maps.DeleteFunc(m.Probes, func(_ string, p memory.Probe) bool { return old(p.At) })
	maps.DeleteFunc(m.Plans, func(_ string, p memory.Plan) bool { return old(p.At) })
	maps.DeleteFunc(m.Logins, func(_ string, login report.Login) bool { return now.After(login.ExpiresAt) })
	maps.DeleteFunc(m.Caches, func(path string, _ memory.Cache) bool {
		return !slices.ContainsFunc(l.s.Caches, func(c *snapshot.Cache) bool { return c.Path == path })
	})
	if !l.s.GardensUnknown {
		maps.DeleteFunc(m.Gardens, func(id string, _ memory.Garden) bool {
			return !slices.ContainsFunc(l.s.Gardens, func(g *snapshot.Garden) bool { return g.ID == id })
		})
	}
	if l.s.Unsettled() {
		return
	}
	maps.DeleteFunc(m.Entries, func(id string, e memory.Entry) bool { return old(e.Since) && l.s.Entry(id) == nil })
	maps.DeleteFunc(m.Roots, func(key string, r memory.Root) bool {
		return old(r.Since) && !slices.ContainsFunc(l.s.Roots, func(root *snapshot.Root) bool { return root.Key() == key })
	})
	if len(m.Sightings) > len(l.inView)+2*keptSightings {
		gone := slices.DeleteFunc(slices.Collect(maps.Keys(m.Sightings)), func(f secret.Fingerprint) bool { return l.inView[f] })
		slices.SortFunc(gone, func(a, b secret.Fingerprint) int { return m.Sightings[b].First.Compare(m.Sightings[a].First) })
		for _, fingerprint := range gone[keptSightings:] {
			delete(m.Sightings, fingerprint)
		}
	}
}
