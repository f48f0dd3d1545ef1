package kube

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// reviewServer stands in for an API server, and names the user after the token.
type reviewServer struct {
	cluster     *Cluster
	connections atomic.Int64
	// swallow leaves the next request unanswered, as a connection does that has died in silence.
	swallow atomic.Bool
}

func newReviewServer(t *testing.T) *reviewServer {
	t.Helper()
	s := &reviewServer{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if s.swallow.Swap(false) {
			<-r.Context().Done()
			return
		}
		fmt.Fprintf(w, `{"status": {"allowed": true, "userInfo": {"username": %q}}}`, r.Header.Get("Authorization"))
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	f, err := Parse(t.Name(), fmt.Appendf(nil,
		"clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]\n",
		server.URL, base64.StdEncoding.EncodeToString(ca)))
	if err != nil {
		t.Fatal(err)
	}
	s.cluster = f.Clusters["c"]
	return s
}

func (s *reviewServer) probe(t *testing.T, token string) Answer {
	t.Helper()
	return Probe(t.Context(), s.cluster, credential.Credential{Token: secret.New(token)}, nil)
}

func TestProbesShareAConnectionAndNoToken(t *testing.T) {
	t.Parallel()
	s := newReviewServer(t)
	for token, want := range map[string]string{"one": "Bearer one", "two": "Bearer two", "": ""} {
		if got := s.probe(t, token); got.Verdict != Accepted || got.User != want {
			t.Errorf("with the token %q, got %+v", token, got)
		}
	}
	if got := s.connections.Load(); got != 1 {
		t.Errorf("%d connections were opened", got)
	}
}

func TestProbeAsksAgainWhenAKeptConnectionIsDead(t *testing.T) {
	t.Parallel()
	s := newReviewServer(t)
	s.probe(t, "one")
	s.swallow.Store(true)
	if got := s.probe(t, "one"); got.Verdict != Accepted || s.connections.Load() != 2 {
		t.Errorf("got %+v, over %d connections", got, s.connections.Load())
	}
}
