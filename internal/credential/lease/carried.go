package lease

import (
	"context"

	"github.com/unwilt/unwilt/internal/credential"
)

// Carried gives leases with a credential that the client has got itself, and that only the client can renew.
type Carried struct {
	Source     Source
	Credential credential.Credential
	// Cluster is the identity of the one cluster that it was got for.
	Cluster string
}

// Get returns the lease.
func (c Carried) Get(_ context.Context, request Request) (Lease, error) {
	_, target, err := c.Source.Resolve(request)
	if err == nil && target.Cluster.Identity.String() != c.Cluster {
		err = ErrAskAgain
	}
	if err != nil {
		return Lease{}, err
	}
	return Lease{Cluster: target.Cluster, Credential: c.Credential, Until: c.Source.Project.Now().Add(longestTerm)}, nil
}

// Refused returns the same lease, so that the client gets the 401 and runs its plugin again.
func (Carried) Refused(_ context.Context, _ Request, refused Lease) (Lease, error) {
	return refused, nil
}
