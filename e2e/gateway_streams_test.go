package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/unwilt/unwilt/internal/rig"
)

// echoKubelet stands in for a kubelet. A command's output is its input, and each port sends back what it gets.
func echoKubelet(w http.ResponseWriter, r *http.Request) {
	protocols := []string{"v4.channel.k8s.io", "portforward.k8s.io"}
	if _, err := httpstream.Handshake(r, w, protocols); err != nil {
		return
	}
	arrived := make(chan httpstream.Stream, 8)
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(s httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			arrived <- s
		}()
		return nil
	})
	if connection == nil {
		return
	}
	defer connection.Close()
	streams := map[string]httpstream.Stream{}
	for streams["data"] == nil && len(streams) < 4 { // error, stdin, stdout and stderr
		select {
		case s := <-arrived:
			streams[s.Headers().Get("streamType")] = s
		case <-connection.CloseChan():
			return
		}
	}
	if data := streams["data"]; data != nil {
		_, _ = io.Copy(data, data)
	} else {
		_, _ = io.Copy(streams["stdout"], streams["stdin"])
		fmt.Fprint(streams["error"], `{"status": "Success"}`)
	}
	for _, s := range streams {
		_ = s.Close()
	}
	<-connection.CloseChan()
}

// addEchoPod makes a running pod on a node whose kubelet is echoKubelet, and returns its name.
func addEchoPod(t *testing.T, c gatewayClient) string {
	t.Helper()
	kubelet := httptest.NewUnstartedServer(http.HandlerFunc(echoKubelet))
	kubelet.TLS = &tls.Config{Certificates: rig.NewCA().ServerCert().TLS(), MinVersion: tls.VersionTLS12}
	kubelet.StartTLS()
	t.Cleanup(kubelet.Close)
	name := fmt.Sprint("echo-", time.Now().UnixNano())
	pod := fmt.Sprintf(`{"metadata": {"name": %[1]q}, "status": {"phase": "Running"},
		"spec": {"nodeName": %[1]q, "serviceAccountName": %[1]q, "containers": [{"name": "echo", "image": "echo"}]}}`, name)
	for _, step := range [][3]string{
		{http.MethodPost, "/api/v1/nodes", fmt.Sprintf(`{"metadata": {"name": %q}, "status": {
			"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
			"daemonEndpoints": {"kubeletEndpoint": {"Port": %d}}}}`, name, kubelet.Listener.Addr().(*net.TCPAddr).Port)},
		{http.MethodPost, defaultNamespacePath + "/serviceaccounts", fmt.Sprintf(`{"metadata": {"name": %q}}`, name)},
		{http.MethodPost, defaultNamespacePath + "/pods", pod},
		{http.MethodPut, defaultNamespacePath + "/pods/" + name + "/status", pod},
	} {
		if status, body := c.send(step[0], step[1], step[2]); status/100 != 2 {
			t.Fatalf("%s: %d %s", step[1], status, body)
		}
	}
	return name
}

func TestGatewayCarriesExecAndPortForwardBothWays(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	turnGatewayOn(t, p.Sandbox)
	pod := addEchoPod(t, newGatewayClient(t, p.Sandbox))
	sent := strings.Repeat("there and back\n", 20_000)
	// kubectl falls back on SPDY in silence, so its log must show which of the two was used.
	for protocol, row := range map[string]struct{ webSockets, upgrade string }{
		"SPDY":      {"false", `verb="POST" url="https://127.0.0.1:\d+/api/[^"]*" status="101`},
		"WebSocket": {"true", `verb="GET" url="https://127.0.0.1:\d+/api/[^"]*" status="101`},
	} {
		s := p.With("KUBECONFIG="+p.Path(liveKubeconfig),
			"KUBECTL_REMOTE_COMMAND_WEBSOCKETS="+row.webSockets, "KUBECTL_PORT_FORWARD_WEBSOCKETS="+row.webSockets)
		executed := s.Stdin(sent).Kubectl("exec", "-v=6", "-i", pod, "--", "cat").OK()
		if executed.Stdout != sent || !regexp.MustCompile(row.upgrade).MatchString(executed.Stderr) {
			t.Errorf("exec over %s gave %d of %d bytes:\n%s", protocol, len(executed.Stdout), len(sent), executed.Stderr)
		}

		forward := s.Start(rig.Need(t, rig.Kubectl), "port-forward", "-v=6", "--address=127.0.0.1", pod, ":80")
		forward.WaitFor("-> 80")
		back := echoedAt(t, regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(forward.Stdout()), sent)
		if log := forward.Stop().Stderr; back != sent || !regexp.MustCompile(row.upgrade).MatchString(log) {
			t.Errorf("port-forward over %s gave %d of %d bytes:\n%s", protocol, len(back), len(sent), log)
		}
	}
}

func echoedAt(t *testing.T, address, sent string) string {
	t.Helper()
	connection, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(rig.Patience)) // a failure shows as bytes that are missing
	go func() { _, _ = io.WriteString(connection, sent) }()
	back, _ := io.ReadAll(io.LimitReader(connection, int64(len(sent))))
	return string(back)
}
