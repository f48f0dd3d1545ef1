package rig

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// Proxy is an HTTP proxy on loopback that forwards nothing. It ends each client's TLS itself, whichever host the client
// asks for, and gives every request to one handler.
type Proxy struct {
	// Address is its host and port, and CA the authority that its clients must trust.
	Address string
	CA      *CA
}

// NewProxy starts a proxy that lives as long as the test.
func NewProxy(t testing.TB, handler http.Handler) *Proxy {
	t.Helper()
	ca := NewCA()
	tunnels := &tunnels{opened: make(chan net.Conn), closed: make(chan struct{})}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			handler.ServeHTTP(w, r)
			return
		}
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		config := &tls.Config{Certificates: ca.hostCert(r.URL.Hostname()).TLS()}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // the handshake fails if the client has gone
		select {
		case tunnels.opened <- tls.Server(client, config):
		case <-tunnels.closed:
			client.Close()
		}
	}))
	tunnels.address = front.Listener.Addr()
	inside := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)} // clients drop spare connections
	go func() { _ = inside.Serve(tunnels) }()
	t.Cleanup(func() {
		inside.Close()
		front.Close()
	})
	return &Proxy{Address: tunnels.address.String(), CA: ca}
}

func (ca *CA) hostCert(host string) KeyPair {
	return ca.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "stand-in"}, DNSNames: []string{host},
		NotBefore: ca.cert.NotBefore, NotAfter: ca.cert.NotAfter, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// tunnels is a listener whose connections are those that clients have opened with CONNECT.
type tunnels struct {
	address net.Addr
	opened  chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func (l *tunnels) Accept() (net.Conn, error) {
	select {
	case conn := <-l.opened:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *tunnels) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *tunnels) Addr() net.Addr { return l.address }
