package rig

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Front stands in for one more cluster, at no cost: it has a port and an authority of its own, and passes each
// request on to a real API server. It names itself in a warning on each answer, which [FrontIn] reads.
//
// Every credential works at every front, so a 401 never hides that a client went to the wrong one. A client
// certificate is taken at its word, and passed on as a token.
type Front struct {
	Name, Server string
	CA           *CA

	mu sync.Mutex
	// tokens are those seen, oldest first. The first `revoked` of them are refused.
	tokens  []string
	revoked int
}

// Front starts a front of the cluster, which lasts until the test ends.
func (c *Cluster) Front(t testing.TB, name string) *Front {
	t.Helper()
	issuer, err := sharedIssuer()
	check(t, err)
	f := &Front{Name: name, CA: NewCA()}
	target, quiet := must(url.Parse(c.Server)), log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: c.client.Transport, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			if presented := r.In.TLS.PeerCertificates; len(presented) > 0 {
				r.Out.Header.Set("Authorization", "Bearer "+issuer.mint("", Token{Subject: presented[0].Subject.CommonName}))
			} else if token, ok := strings.CutPrefix(r.In.Header.Get("Authorization"), "Bearer "); ok && !f.admit(token) {
				r.Out.Header.Set("Authorization", "Bearer revoked")
			}
		},
		ModifyResponse: func(r *http.Response) error {
			r.Header.Add("Warning", fmt.Sprintf(`299 - "answered by <%s>"`, name))
			return nil
		},
	})
	server.TLS = &tls.Config{Certificates: f.CA.ServerCert().TLS(), ClientAuth: tls.RequestClientCert}
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	f.Server = server.URL
	return f
}

var frontWarning = regexp.MustCompile(`answered by <([^>]*)>`)

// FrontIn returns the name of the front that answered, given the Warning headers or kubectl's stderr; "" if none did.
func FrontIn(warnings string) string {
	if match := frontWarning.FindStringSubmatch(warnings); match != nil {
		return match[1]
	}
	return ""
}

// Kubeconfig is [Cluster.Kubeconfig] for the front.
func (f *Front) Kubeconfig(name, user string) string {
	return (&Cluster{Server: f.Server, CA: f.CA}).Kubeconfig(name, user)
}

func (f *Front) admit(token string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Contains(f.tokens, token) {
		f.tokens = append(f.tokens, token)
	}
	return !slices.Contains(f.tokens[:f.revoked], token)
}

// AWSTokens counts the different tokens of an AWS user that it has seen.
func (f *Front) AWSTokens(user string) (count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, token := range f.tokens {
		if awsUser(token) == user {
			count++
		}
	}
	return count
}

// RevokeAll has every token that it has seen refused from now on.
func (f *Front) RevokeAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.revoked = len(f.tokens)
}
