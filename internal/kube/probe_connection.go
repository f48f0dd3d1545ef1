package kube

import (
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/system/proxy"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// A TLS handshake costs several times the rest of a probe, so a connection is kept for the next one.
const (
	// keptIdle is longer than probes are apart, and shorter than the 90 s for which an API server waits.
	keptIdle = 80 * time.Second
	// connectionLife bounds how long the server's certificate goes without being checked again.
	connectionLife = 10 * time.Minute
	mostKept       = 256
)

// connection is the way to one cluster entry's server, with one client certificate or none. It holds no token.
type connection struct {
	key      secret.Fingerprint
	client   *http.Client
	openedAt time.Time
	expiry   *time.Timer
}

// connections are those that no probe is using.
type connections struct {
	mu   sync.Mutex
	idle map[secret.Fingerprint]*connection
}

var kept = connections{idle: map[secret.Fingerprint]*connection{}}

func connectionKey(cluster *Cluster, c credential.Credential) secret.Fingerprint {
	entry := cluster.entry
	return secret.Digest(cluster.File, cluster.Name, cluster.Server, cluster.Identity.CA, entry.TLSServerName,
		entry.ProxyURL, strconv.FormatBool(entry.InsecureSkipTLSVerify), c.Certificate.Reveal(), c.Key.Reveal())
}

// take returns nil if there is none.
func (cs *connections) take(key secret.Fingerprint) *connection {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	conn := cs.idle[key]
	if conn != nil {
		conn.expiry.Stop()
		delete(cs.idle, key)
	}
	return conn
}

// keep closes a connection that is too old, or for which there is no room.
func (cs *connections) keep(conn *connection) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.idle[conn.key] != nil || len(cs.idle) >= mostKept || time.Since(conn.openedAt) > connectionLife {
		conn.close()
		return
	}
	cs.idle[conn.key] = conn
	conn.expiry = time.AfterFunc(keptIdle, func() {
		if idle := cs.take(conn.key); idle != nil {
			idle.close()
		}
	})
}

func (conn *connection) close() { utilnet.CloseIdleConnectionsFor(conn.client.Transport) }

// newConnection dials nothing yet.
func newConnection(cluster *Cluster, c credential.Credential) (*connection, error) {
	// Naming a proxy function also keeps client-go from caching a transport for each certificate.
	config := &rest.Config{
		Host: cluster.URL().String(), UserAgent: "unwilt", Proxy: proxy.For,
		TLSClientConfig: rest.TLSClientConfig{
			CAData: cluster.CA, ServerName: cluster.entry.TLSServerName, Insecure: cluster.entry.InsecureSkipTLSVerify,
			CertData: []byte(c.Certificate.Reveal()), KeyData: []byte(c.Key.Reveal()), NextProtos: []string{"http/1.1"},
		},
	}
	if cluster.entry.ProxyURL != "" {
		address, err := url.Parse(cluster.entry.ProxyURL)
		if err != nil {
			return nil, errors.New("proxy-url is not an address")
		}
		config.Proxy = http.ProxyURL(address)
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	// A redirect could take the credential to another server.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &http.Client{Transport: transport, CheckRedirect: stay}
	// Without its monotonic reading, the time in which a laptop slept counts too.
	return &connection{key: connectionKey(cluster, c), client: client, openedAt: time.Now().Round(0)}, nil
}
