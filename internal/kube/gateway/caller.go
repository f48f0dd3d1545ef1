package gateway

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/kube/routes"
)

// callerLife is how long a caller's last grant is kept after its last request.
const callerLife = 5 * time.Minute

// caller is the clients of one route that have the same ticket. They share a grant, and its renewals.
type caller struct {
	*route
	ticket Ticket
	leases Leases
	// lastCall is a Unix time.
	lastCall atomic.Int64

	// These are guarded by the route's mutex. current is the last grant, which was asked for after that many Syncs.
	current *grant
	syncs   int
	pending *refresh
}

// connection remembers a connection's last ticket, which is then opened only once. Over HTTP/1.1 it has one request
// at a time.
type connection struct {
	header string
	ticket Ticket
	id     ticketID
}

type connectionKey struct{}

func withConnection(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{})
}

// callerOf returns nil for a request that has no ticket for this route.
func (r *route) callerOf(request *http.Request) *caller {
	last, _ := request.Context().Value(connectionKey{}).(*connection)
	if header := request.Header.Get("Authorization"); header != last.header || header == "" {
		ticket, id, ok := openTicket(header, *r.key.Load())
		if !ok {
			return nil
		}
		*last = connection{header: header, ticket: ticket, id: id}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if named := last.ticket.Request.Context; named != "" && named != r.destination.Context {
		return nil
	}
	c := r.callers[last.id]
	if c == nil {
		c = &caller{route: r, ticket: last.ticket, leases: r.gateway.leases(last.ticket)}
		r.callers[last.id] = c
	}
	c.lastCall.Store(r.gateway.now().Unix())
	return c
}

// forgetCallers is called with the mutex held.
func (r *route) forgetCallers() {
	for id, c := range r.callers {
		if c.pending == nil && r.gateway.now().Sub(time.Unix(c.lastCall.Load(), 0)) > callerLife {
			delete(r.callers, id)
		}
	}
}

// requestFor returns the question for the lease source. Whatever a ticket says, the cluster is the route's.
func (t Ticket) requestFor(d routes.Destination) lease.Request {
	request := t.Request
	if request.Context == "" {
		request = lease.Request{Files: d.Files, Context: d.Context}
	}
	request.Cluster = d.Cluster.String()
	return request
}
