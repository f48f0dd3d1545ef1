package rig

import "testing"

// ClusterUser is whom a cluster takes a token for. Such a user is a cluster-admin.
type ClusterUser struct {
	Name  string
	Extra map[string][]string
}

// A Reviewer says whose a token is, if it is one of its own and works now.
type Reviewer func(token string) (ClusterUser, bool)

// AddReviewer makes every [Cluster] ask reviewer about the tokens that it cannot check itself.
func AddReviewer(t testing.TB, reviewer Reviewer) {
	t.Helper()
	shared, err := sharedIssuer()
	check(t, err)
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.reviewers = append(shared.reviewers, reviewer)
}
