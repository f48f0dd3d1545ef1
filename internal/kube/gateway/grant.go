package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/proxy"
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
func (c *caller) grant(ctx context.Context) *grant {
	c.mu.Lock()
	current := c.current
	valid := current != nil && c.gateway.now().Before(current.Until)
	if valid && c.syncs == c.route.syncs {
		c.mu.Unlock()
		return current
	}
	pending := c.refreshing(nil)
	c.mu.Unlock()
	if valid && current.err == nil {
		return await(ctx, pending, rereadPatience, current)
	}
	return c.awaitRenewal(ctx, pending, current)
}

// replacement returns the grant to use in place of one that the cluster has answered with 401. That is the same
// credential if there is no other, or if the cluster accepts it after all.
func (c *caller) replacement(ctx context.Context, refused *grant) *grant {
	for {
		c.mu.Lock()
		current := c.current
		settled := current.troubled() && c.gateway.now().Before(current.Until)
		if current != nil && c.pending == nil && (settled || current.err == nil && !current.presentsSame(refused)) {
			c.mu.Unlock()
			return current
		}
		pending := c.refreshing(refused)
		c.mu.Unlock()
		result := c.awaitRenewal(ctx, pending, current)
		// A refresh that began before the refusal may not have known of it.
		if pending.refused != nil || !result.presentsSame(refused) {
			return result
		}
	}
}

func (c *caller) awaitRenewal(ctx context.Context, pending *refresh, last *grant) *grant {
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
func (c *caller) refreshing(refused *grant) *refresh {
	if c.pending != nil {
		return c.pending
	}
	pending := &refresh{refused: refused, done: make(chan struct{})}
	if err := c.ctx.Err(); err != nil {
		pending.result = &grant{err: err}
		close(pending.done)
		return pending
	}
	c.pending = pending
	c.gateway.running.Go(func() {
		pending.result = c.obtain(refused)
		close(pending.done)
		if refused != nil && !pending.result.troubled() && !pending.result.presentsSame(refused) {
			c.noteReplay(refused, pending.result)
		}
	})
	return pending
}

// obtain asks the lease source, and makes its answer the current grant.
func (c *caller) obtain(refused *grant) *grant {
	for {
		c.mu.Lock()
		request, moved := c.ticket.requestFor(c.destination), c.moved
		c.syncs = c.route.syncs
		c.mu.Unlock()

		granted, err := c.ask(request, refused)
		if errors.Is(err, lease.ErrMoved) {
			select {
			case <-moved:
			case <-time.After(movePatience):
			}
		}
		if result := c.install(granted, err, moved); result != nil {
			return result
		}
		refused = nil
	}
}

func (c *caller) ask(request lease.Request, refused *grant) (lease.Lease, error) {
	ctx := proxy.With(c.ctx, c.ticket.Proxy)
	if refused != nil {
		return c.leases.Refused(ctx, request, refused.Lease)
	}
	return c.leases.Get(ctx, request)
}

// install ends the refresh with an answer. It returns nil if the route has moved since it was asked for.
func (c *caller) install(granted lease.Lease, err error, moved chan struct{}) *grant {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.moved != moved && c.ctx.Err() == nil {
		return nil
	}
	result := &grant{Lease: granted, err: err}
	if err == nil {
		result.upstream, result.err = c.upstreamFor(granted, c.ticket.Proxy)
	}
	if !granted.Credential.Token.Empty() {
		result.authorization = "Bearer " + granted.Credential.Token.Reveal()
	}
	if result.troubled() {
		result.Until = c.gateway.now().Add(failureLife)
	}
	c.current, c.pending = result, nil
	return result
}

// upstreamFor shares connections among the callers whom they fit. Those that nobody has any more finish their streams.
func (r *route) upstreamFor(granted lease.Lease, through proxy.Settings) (*upstream, error) {
	key := granted.Cluster.TransportKey(granted.Credential, through)
	if i := slices.IndexFunc(r.upstreams, func(u *upstream) bool { return u.key == key }); i >= 0 {
		return r.upstreams[i], nil
	}
	made, err := newUpstream(r.ctx, granted, through)
	if err != nil {
		return nil, err
	}
	held := map[*upstream]bool{}
	for _, c := range r.callers {
		if c.current != nil {
			held[c.current.upstream] = true
		}
	}
	r.upstreams = append(slices.DeleteFunc(r.upstreams, func(u *upstream) bool { return !held[u] && u.retire() }), made)
	return made, nil
}

func (r *route) noteReplay(refused, result *grant) {
	r.gateway.record(report.Event{
		Time: r.gateway.now(), Type: report.GatewayReplayed, Subject: r.id, Severity: report.Info,
		Before: string(refused.Credential.Fingerprint()), After: string(result.Credential.Fingerprint()),
		Message: "The cluster refused the credential of context " + r.use().Context +
			", so the gateway sends those requests again with a new one.",
	})
}
