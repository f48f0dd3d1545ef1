package e2e

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/unwilt/unwilt/internal/rig"
)

// gardensClient is one process of @kubernetes/client-node, the client that Garden uses.
type gardensClient struct {
	mu        sync.Mutex
	questions io.Writer
	answers   *bufio.Reader
}

func startGardensClient(t *testing.T) *gardensClient {
	t.Helper()
	library := rig.ClientNode(t)
	cmd := rig.New(t).Command("node", filepath.Join(rig.Checkout(), "e2e/testdata/verdict/client.mjs"), library)
	questions, err := cmd.StdinPipe()
	verdictMust(t, err)
	answers, err := cmd.StdoutPipe()
	verdictMust(t, err)
	verdictMust(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
	})
	return &gardensClient{questions: questions, answers: bufio.NewReader(answers)}
}

func verdictMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// reach returns the ID of the cluster that a context leads to, or "failed: " and the cause.
func (c *gardensClient) reach(t *testing.T, file, context string) string {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := fmt.Fprintln(c.questions, rig.JSON(map[string]string{"file": file, "context": context}))
	verdictMust(t, err)
	answer, err := c.answers.ReadString('\n')
	verdictMust(t, err)
	return strings.TrimSpace(answer)
}

// kubectlReaches is gardensClient.reach for kubectl. Context "" is the current one.
func kubectlReaches(s *rig.Sandbox, file, context string) string {
	// With no cluster, kubectl would try localhost:8080, which is not the test's.
	config, err := clientcmd.LoadFromFile(s.Path(file))
	if err != nil {
		return "failed: " + err.Error()
	}
	if c := config.Contexts[cmp.Or(context, config.CurrentContext)]; c == nil || config.Clusters[c.Cluster] == nil {
		return "failed: no cluster"
	}
	got := s.Kubectl("--kubeconfig", s.Path(file), "--context="+context, "get", "--raw", "/api/v1/namespaces/kube-system")
	var namespace struct{ Metadata struct{ UID string } }
	if json.Unmarshal([]byte(got.Stdout), &namespace) != nil {
		return "failed: " + strings.TrimSpace(got.Stderr)
	}
	return namespace.Metadata.UID
}

// clusterDoor is an address and a CA for a real API server. A new door stands for a rebuild of its cluster, which
// would take seconds. The server remembers a good token for 10 s, so the door spoils a revoked one on its way there.
type clusterDoor struct {
	*httptest.Server
	ca     string
	closed *atomic.Bool
}

// shut has the door hang up on everyone. It keeps its port, which another test's server might get otherwise.
func (d clusterDoor) shut() {
	d.closed.Store(true)
	d.CloseClientConnections()
}

func openClusterDoor(t *testing.T, cluster *rig.Cluster, revoked *sync.Map) clusterDoor {
	t.Helper()
	target, err := url.Parse(cluster.Server)
	verdictMust(t, err)
	quiet, ca := log.New(io.Discard, "", 0), rig.NewCA()
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: cluster.CA.HTTPClient().Transport, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			if _, dead := revoked.Load(strings.TrimPrefix(r.In.Header.Get("Authorization"), "Bearer ")); dead {
				r.Out.Header.Set("Authorization", "Bearer revoked")
			}
		},
	})
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: ca.ServerCert().TLS()}, quiet
	closed := &atomic.Bool{}
	server.Config.ConnState = func(conn net.Conn, _ http.ConnState) {
		if closed.Load() {
			conn.Close()
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return clusterDoor{server, ca.PEM, closed}
}
