package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/system/proxy"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// upstream is the connections to one cluster, through one proxy and with one client certificate, or none.
type upstream struct {
	key                secret.Fingerprint
	server             *url.URL
	ordinary, upgrades *http.Transport
	// ctx ends when the cluster is no longer the route's, and so ends the requests under way, which active counts.
	ctx    context.Context
	stop   context.CancelCauseFunc
	active atomic.Int64
}

func newUpstream(ctx context.Context, granted lease.Lease, through proxy.Settings) (*upstream, error) {
	cluster := granted.Cluster
	if cluster.URL() == nil || cluster.Plain() {
		return nil, errors.New("credentials are sent only to an https server")
	}
	ordinary, ordinaryErr := cluster.Transport(granted.Credential, through, kube.AnyHTTP)
	upgrades, upgradesErr := cluster.Transport(granted.Credential, through, kube.OnlyHTTP1)
	if ordinaryErr != nil || upgradesErr != nil {
		cause := secret.Redact(errors.Join(ordinaryErr, upgradesErr).Error(), granted.Credential.Key)
		cause, _, _ = strings.Cut(cause, "\n")
		return nil, fmt.Errorf("no connection can be set up: %s", cause)
	}
	u := &upstream{
		key: cluster.TransportKey(granted.Credential, through), server: cluster.URL(),
		ordinary: ordinary, upgrades: upgrades,
	}
	u.ctx, u.stop = context.WithCancelCause(ctx)
	return u, nil
}

// send makes one try of a request, which it addresses to the cluster.
func (u *upstream) send(request *http.Request, authorization string) (*http.Response, error) {
	target := *request.URL
	target.Scheme, target.Host = u.server.Scheme, u.server.Host
	if prefix := strings.TrimRight(u.server.Path, "/"); prefix != "" {
		target.RawPath = strings.TrimRight(u.server.EscapedPath(), "/") + target.EscapedPath()
		target.Path = prefix + target.Path
	}
	ctx, cancel := context.WithCancel(request.Context())
	detach := context.AfterFunc(u.ctx, cancel)
	u.active.Add(1)
	release := sync.OnceFunc(func() {
		detach()
		cancel()
		u.active.Add(-1)
	})

	out := request.WithContext(ctx)
	out.URL, out.Host, out.Header = &target, "", maps.Clone(request.Header)
	if authorization != "" {
		out.Header.Set("Authorization", authorization)
	}
	transport := u.ordinary
	if out.Header.Get("Upgrade") != "" {
		transport = u.upgrades
	}
	response, err := transport.RoundTrip(out)
	switch {
	case err != nil:
		release()
	case response.StatusCode == http.StatusSwitchingProtocols:
		// The transport has let go of the connection, so the end of ctx no longer closes it.
		connection := response.Body
		context.AfterFunc(ctx, func() {
			_ = connection.Close()
			release()
		})
	case response.StatusCode == http.StatusOK && isWatch(request):
		response.Body = &watchBody{
			ReadCloser: releasingBody{response.Body, release},
			upstream:   u.ctx, contentType: response.Header.Get("Content-Type"),
		}
	default:
		response.Body = releasingBody{response.Body, release}
	}
	return response, err
}

// releasingBody ends a request's hold on its upstream when it is closed.
type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

// retire closes the connections that carry nothing, and reports whether that was all of them.
func (u *upstream) retire() bool {
	u.ordinary.CloseIdleConnections()
	u.upgrades.CloseIdleConnections()
	return u.active.Load() == 0
}

// close ends the requests under way. Unless the whole route has ended first, that is for another cluster.
func (u *upstream) close() {
	u.stop(errClusterLeft)
	u.retire()
}
