package kube

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/system/proxy"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	// dialTimeout is client-go's. It includes the lookup of the name.
	dialTimeout = 30 * time.Second
	// idleConnections is enough for the most clients that one person has at once, if the server has no HTTP/2.
	idleConnections = 64
)

// Protocol is the HTTP that a transport speaks.
type Protocol int

// The choices. An upgrade to SPDY or WebSocket works only over HTTP/1.1.
const (
	AnyHTTP Protocol = iota
	OnlyHTTP1
)

// Transport returns one that reaches the cluster as its entry says, or else through a shell's proxy, and presents the
// certificate of a credential, if any. It adds no token, and leaves compression to its caller.
func (c *Cluster) Transport(
	presented credential.Credential, through proxy.Settings, protocol Protocol,
) (*http.Transport, error) {
	settings := rest.TLSClientConfig{
		CAData: c.CA, ServerName: c.entry.TLSServerName, Insecure: c.entry.InsecureSkipTLSVerify,
		CertData: []byte(presented.Certificate.Reveal()), KeyData: []byte(presented.Key.Reveal()),
		NextProtos: []string{"h2", "http/1.1"},
	}
	if protocol == OnlyHTTP1 {
		settings.NextProtos = []string{"http/1.1"}
	}
	tlsConfig, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: settings})
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		TLSClientConfig: tlsConfig, DisableCompression: true, MaxIdleConnsPerHost: idleConnections,
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, Proxy: through.For,
	}
	if c.entry.ProxyURL != "" {
		address, err := url.Parse(c.entry.ProxyURL)
		if err != nil {
			return nil, errors.New("proxy-url is not an address")
		}
		transport.Proxy = http.ProxyURL(address)
	}
	return utilnet.SetTransportDefaults(transport), nil
}

// TransportKey is the same for two clusters and credentials that one Transport can serve.
func (c *Cluster) TransportKey(presented credential.Credential, through proxy.Settings) secret.Fingerprint {
	return secret.Digest(c.Server, string(c.CA), c.entry.TLSServerName, c.entry.ProxyURL,
		strconv.FormatBool(c.entry.InsecureSkipTLSVerify), presented.Certificate.Reveal(), through.Key())
}

// IsNearby reports whether the server is on this machine, or on a network of its containers.
func (c *Cluster) IsNearby() bool {
	if c.URL() == nil {
		return false
	}
	host := c.URL().Hostname()
	if ip := net.ParseIP(host); ip != nil {
		return ip.IsLoopback() || ip.IsUnspecified() || ip.IsPrivate()
	}
	return !strings.Contains(host, ".") || strings.HasSuffix(host, ".docker.internal")
}
