// Package copies has a file for each kind of place, other than a kubeconfig's user, that holds a token: how such
// copies are found, how one that has gone stale is worded, and how a new token is put there. Judging, renewing and
// trying are the same for all, and are not here.
package copies

import (
	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/terraform"
)

// kinds each return their copies, with a Token that names the source.
var kinds = []func(*snapshot.Snapshot) []*snapshot.Copy{inOutputs, handedOver, inFiles, inResources}

// Find returns the copies of every kind.
func Find(s *snapshot.Snapshot) (found []*snapshot.Copy) {
	for _, kind := range kinds {
		found = append(found, kind(s)...)
	}
	return found
}

// held returns the copy that a resource has in state.
func held(s *snapshot.Snapshot, r *snapshot.Root, h *terraform.Holder) *snapshot.Copy {
	return &snapshot.Copy{
		Token:      &snapshot.Token{Root: r, Source: h.Source, As: r.Root},
		Credential: credential.Credential{Token: h.Token}, Hints: s.SourceHints(r, h.Source),
	}
}
