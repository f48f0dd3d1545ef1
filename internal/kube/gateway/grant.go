package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/report"
)

const (
	// renewalPatience is how long a request waits for a renewal, which may take a plan. Once one has failed, a
	// request waits only for troublePatience.
	renewalPatience = 25 * time.Second
	troublePatience = 2500 * time.Millisecond
	// rereadPatience is how long a request that has a good lease waits for a newer one.
	rereadPatience = 2 * time.Second
	// failureLife is how long a failure answers for the requests that follow it.
	failureLife = time.Second
	// movePatience is how long the table may take to follow a rebuilt cluster.
	movePatience = time.Second
)

// grant is a lease with the way to its cluster, or why there is none. It does not change.
type grant struct {
	lease.Lease
	upstream *upstream
	// authorization is the header for the cluster; empty for a certificate alone.
	authorization string
	err           error
}

func (g *grant) troubled() bool { return g != nil && (g.err != nil || g.Warning != nil) }

func (g *grant) presentsSame(other *grant) bool {
	return g.err == nil && g.upstream == other.upstream && g.Credential.Equal(other.Credential)
}

// refresh is one call of the lease source, which all requests of the moment share.
type refresh struct {
	// refused is the grant that the cluster has turned down, if that is the reason.
	refused *grant
	done    chan struct{}
	result  *grant
}

// grant returns the one to send a request with.
func (r *route) grant(ctx context.Context) *grant {
	r.mu.Lock()
	current := r.current
	valid := current != nil && r.gateway.now().Before(current.Until)
	if valid && !r.outdated {
		r.mu.Unlock()
		return current
	}
	pending := r.refreshing(nil)
	r.mu.Unlock()
	if valid && current.err == nil {
		return await(ctx, pending, rereadPatience, current)
	}
	return r.awaitRenewal(ctx, pending, current)
}

// replacement returns the grant to use in place of one that the cluster has answered with 401. That is the same
// credential if there is no other, or if the cluster accepts it after all.
func (r *route) replacement(ctx context.Context, refused *grant) *grant {
	for {
		r.mu.Lock()
		current := r.current
		settled := current.troubled() && r.gateway.now().Before(current.Until)
		if current != nil && r.pending == nil && (settled || current.err == nil && !current.presentsSame(refused)) {
			r.mu.Unlock()
			return current
		}
		pending := r.refreshing(refused)
		r.mu.Unlock()
		result := r.awaitRenewal(ctx, pending, current)
		// A refresh that began before the refusal may not have known of it.
		if pending.refused != nil || !result.presentsSame(refused) {
			return result
		}
	}
}

func (r *route) awaitRenewal(ctx context.Context, pending *refresh, last *grant) *grant {
	if !last.troubled() {
		slow := fmt.Errorf("its credential is still being renewed after %s", report.Span(renewalPatience))
		return await(ctx, pending, renewalPatience, &grant{err: slow})
	}
	return await(ctx, pending, troublePatience, &grant{err: errors.Join(last.err, last.Warning)})
}

func await(ctx context.Context, pending *refresh, patience time.Duration, otherwise *grant) *grant {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-pending.done:
		return pending.result
	case <-timer.C:
		return otherwise
	case <-ctx.Done():
		return &grant{err: ctx.Err()}
	}
}

// refreshing returns the refresh under way, and starts one if there is none. The caller holds the mutex.
func (r *route) refreshing(refused *grant) *refresh {
	if r.pending != nil {
		return r.pending
	}
	pending := &refresh{refused: refused, done: make(chan struct{})}
	if err := r.ctx.Err(); err != nil {
		pending.result = &grant{err: err}
		close(pending.done)
		return pending
	}
	r.pending = pending
	r.gateway.running.Go(func() {
		pending.result = r.obtain(refused)
		close(pending.done)
		if refused != nil && pending.result.err == nil && !pending.result.presentsSame(refused) {
			r.noteReplay(refused, pending.result)
		}
	})
	return pending
}

// obtain asks the lease source, and makes its answer the current grant.
func (r *route) obtain(refused *grant) *grant {
	for {
		r.mu.Lock()
		request, moved := requestFor(r.destination), r.moved
		r.outdated = false
		r.mu.Unlock()

		granted, err := r.ask(request, refused)
		if errors.Is(err, lease.ErrMoved) {
			select {
			case <-moved:
			case <-time.After(movePatience):
			}
		}
		if result := r.install(granted, err, moved); result != nil {
			return result
		}
		refused = nil
	}
}

func (r *route) ask(request lease.Request, refused *grant) (lease.Lease, error) {
	if refused != nil {
		return r.gateway.leases.Refused(r.ctx, request, refused.Lease)
	}
	return r.gateway.leases.Get(r.ctx, request)
}

// install ends the refresh with an answer. It returns nil if the route has moved since it was asked for.
func (r *route) install(granted lease.Lease, err error, moved chan struct{}) *grant {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.moved != moved && r.ctx.Err() == nil {
		return nil
	}
	result := &grant{Lease: granted, err: err}
	if err == nil {
		result.upstream, result.err = r.upstreamFor(granted)
	}
	if !granted.Credential.Token.Empty() {
		result.authorization = "Bearer " + granted.Credential.Token.Reveal()
	}
	if result.troubled() {
		result.Until = r.gateway.now().Add(failureLife)
	}
	r.current, r.pending = result, nil
	return result
}

// upstreamFor keeps the connections while they fit. After a new certificate, the old ones finish their streams.
func (r *route) upstreamFor(granted lease.Lease) (*upstream, error) {
	if n := len(r.upstreams); n > 0 && r.upstreams[n-1].key == granted.Cluster.TransportKey(granted.Credential) {
		return r.upstreams[n-1], nil
	}
	made, err := newUpstream(r.ctx, granted)
	if err != nil {
		return nil, err
	}
	r.upstreams = append(slices.DeleteFunc(r.upstreams, (*upstream).retire), made)
	return made, nil
}

func (r *route) noteReplay(refused, result *grant) {
	r.gateway.record(report.Event{
		Time: r.gateway.now(), Type: report.GatewayReplayed, Subject: r.id, Severity: report.Info,
		Before: string(refused.Credential.Fingerprint()), After: string(result.Credential.Fingerprint()),
		Message: "The cluster refused the credential of context " + r.request().Context +
			", so the gateway sends those requests again with a new one.",
	})
}
