package link

import (
	"slices"

	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/copies"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// mostTrials bounds the clusters at which one new token is tried.
const mostTrials = 8

// tokens has those that state shows the source of, so that all the copies of one are found together.
type tokens map[tokenKey]*snapshot.Token

type tokenKey struct {
	root               *snapshot.Root
	address, attribute string
	variables          secret.Fingerprint
}

// join gives a copy the token that its own stands for.
func (all tokens) join(c *snapshot.Copy) {
	t := c.Token
	if t.Source != nil && t.User == nil {
		key := tokenKey{t.Root, t.Source.Address, t.Source.TokenAt(), t.As.Garden.JSON.Fingerprint()}
		if all[key] == nil {
			all[key] = t
		}
		c.Token = all[key]
	}
	if c.Token.Copies = append(c.Token.Copies, c); len(c.Token.Copies) == 1 {
		c.Token.Renewal = renew.For(c.Token)
	}
}

// tokenOf returns where an entry's credential comes from: its own rule or auth-provider, or else a source in state.
func tokenOf(e *snapshot.Entry) *snapshot.Token {
	own, link := &snapshot.Token{User: e}, e.Link
	if link == nil || link.Source == nil || link.Relation == snapshot.Unproven || !e.User.Inline() ||
		e.Info.Kind == report.Certificate || renew.For(own).By != "" {
		return own
	}
	return &snapshot.Token{Root: link.Root, Source: link.Source, As: link.Root.Root}
}

// noteTrials says where an entry's new credential is tried: at the clusters of its contexts in use, or else at its own.
func noteTrials(e *snapshot.Entry) {
	for _, c := range e.Contexts {
		e.ContextIDs = append(e.ContextIDs, c.ID)
		if c.InUse && !c.Unwanted && c.Namesake() == nil {
			addTrial(&e.Copy, c.Cluster)
		}
	}
	for _, c := range e.Contexts {
		if len(e.TriedAt) == 0 && c.Namesake() == nil {
			addTrial(&e.Copy, c.Cluster)
		}
	}
}

func addTrial(c *snapshot.Copy, cluster *kube.Cluster) {
	if cluster == nil || cluster.URL() == nil || cluster.Plain() || len(c.TriedAt) >= mostTrials {
		return
	}
	if !slices.ContainsFunc(c.TriedAt, func(other *kube.Cluster) bool { return other.Identity == cluster.Identity }) {
		c.TriedAt = append(c.TriedAt, cluster)
	}
}

// resolveCopies finds the copies outside kubeconfigs. A new token for one is tried where its token is in use.
func resolveCopies(s *snapshot.Snapshot, all tokens) {
	s.Copies = copies.Find(s)
	for _, c := range s.Copies {
		all.join(c)
	}
	inUse := map[*snapshot.Token][]*snapshot.Entry{}
	for _, e := range where(s.Entries, func(e *snapshot.Entry) bool { return e.InUse }) {
		inUse[e.Token] = append(inUse[e.Token], e)
	}
	for _, c := range s.Copies {
		own := c.TriedAt
		c.TriedAt = nil
		for _, e := range inUse[c.Token] {
			c.ContextIDs = append(c.ContextIDs, e.ContextIDs...)
			for _, cluster := range e.TriedAt {
				addTrial(c, cluster)
			}
		}
		if len(c.TriedAt) == 0 { // a kubeconfig's server may be the person's own way to the one in state
			for _, cluster := range own {
				addTrial(c, cluster)
			}
		}
	}
}
