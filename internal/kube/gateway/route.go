package gateway

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 5 * time.Minute
)

// The library's own lines, such as those on a client that hung up, are of no use to anyone.
var silence = log.New(io.Discard, "", 0)

// route is one context's port.
type route struct {
	gateway     *Gateway
	id, address string
	ctx         context.Context
	stop        context.CancelFunc
	// server and blocked are guarded by the gateway's mutex.
	server  *http.Server
	blocked Blockage

	// key opens the tickets.
	key atomic.Pointer[secret.Value]
	// unreachable says that the last request did not get through.
	unreachable                atomic.Bool
	requests, replays, streams atomic.Int64
	// lastRequest and lastRefusal are Unix times.
	lastRequest, lastRefusal atomic.Int64

	mu          sync.Mutex
	destination routes.Destination
	// moved is closed when the destination gets another cluster.
	moved chan struct{}
	// syncs counts the times that files may have changed.
	syncs          int
	reachChangedAt time.Time
	callers        map[ticketID]*caller
	// upstreams are all that were made for the present cluster, and are in use or may still carry a stream.
	upstreams []*upstream
}

func newRoute(g *Gateway, id, address string) *route {
	r := &route{gateway: g, id: id, address: address, moved: make(chan struct{}), callers: map[ticketID]*caller{}}
	r.ctx, r.stop = context.WithCancel(g.ctx)
	return r
}

// follow takes a destination. If that has another cluster, the streams to the old one are closed.
func (r *route) follow(destination routes.Destination, key secret.Value) {
	r.key.Store(&key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if destination.Cluster != r.destination.Cluster {
		r.closeUpstreams()
		close(r.moved)
		r.moved = make(chan struct{})
	}
	r.destination = destination
	r.syncs++
	r.forgetCallers()
}

// closeUpstreams is called with the mutex held.
func (r *route) closeUpstreams() {
	for _, u := range r.upstreams {
		u.close()
	}
	r.upstreams = nil
	for _, c := range r.callers {
		c.current = nil
	}
}

// listen starts to serve, unless it does already.
func (r *route) listen() {
	if r.server != nil {
		return
	}
	listener, err := net.Listen("tcp", r.address)
	if err != nil {
		if r.blocked.Err == nil {
			r.blocked = Blockage{Address: r.address, Since: r.gateway.now(), Err: err}
		}
		return
	}
	// On loopback a connection is cheap, and HTTP/2 would only add its hand-overs between goroutines to each request.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	server := &http.Server{
		Handler: r, Protocols: &protocols, ErrorLog: silence, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		TLSConfig:   &tls.Config{GetCertificate: r.gateway.serverCertificate, MinVersion: tls.VersionTLS12},
		BaseContext: func(net.Listener) context.Context { return r.ctx }, ConnContext: withConnection,
	}
	r.server, r.blocked = server, Blockage{}
	r.gateway.running.Go(func() { _ = server.ServeTLS(listener, "", "") }) // it ends only when it is closed
}

func (r *route) close() {
	r.mu.Lock()
	r.stop()
	r.closeUpstreams()
	r.mu.Unlock()
	if r.server != nil {
		// Close waits for no handshake, which may be waiting for the gateway's mutex.
		_ = r.server.Close()
	}
}

func (r *route) use() Use {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Use{Destination: r.destination, ReachChangedAt: r.reachChangedAt}
}

// noteReach has the cluster probed at once when requests begin to fail, and when they stop failing.
func (r *route) noteReach(reached bool) {
	if r.unreachable.CompareAndSwap(reached, !reached) {
		r.mu.Lock()
		r.reachChangedAt = r.gateway.now()
		r.mu.Unlock()
		r.gateway.changed()
	}
}

func (r *route) report() report.Route {
	r.mu.Lock()
	defer r.mu.Unlock()
	described := report.Route{
		ID: r.id, Context: r.destination.Context, URL: "https://" + r.address, Server: r.destination.Cluster.Server,
		Requests: r.requests.Load(), Replays: r.replays.Load(),
	}
	if at := r.lastRefusal.Load(); at != 0 {
		described.LastRefusalAt = time.Unix(at, 0).UTC()
	}
	return described
}
