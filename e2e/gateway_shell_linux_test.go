package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// The API server, kubectl and bash are real in these tests.

func TestGatewayMovesOnlyOnAYesFromAPersonWhoIsShownBoth(t *testing.T) {
	t.Parallel()
	s, cluster := rig.New(t), rig.SharedCluster(t)
	own := cluster.Kubeconfig("dev", "token: "+rig.NewClient(t).Mint(rig.Token{}))
	s.Write(homeKubeconfig, own)
	service := turnGatewayOn(t, s)
	stranger, visits := countingServer(t)
	s.Write(homeKubeconfig, strings.Replace(own, cluster.Server, stranger, 1))
	service.WaitForFinding(report.GatewayMoveRefused)

	sh := startShell(t, s, "bash", false)
	export := func(answer string) {
		t.Helper()
		from := len(sh.shown())
		_, _ = io.WriteString(sh.terminal, `export KUBECONFIG="$(unwilt kubeconfig)"; echo "on $KUBECONFIG"`+"\n")
		rig.Eventually(t, "the question", func() bool { return strings.Contains(sh.shown()[from:], "[y/N]") })
		_, _ = io.WriteString(sh.terminal, answer+"\n")
		if shown := sh.await(from, "on "+s.Path(liveKubeconfig)); !strings.Contains(shown, cluster.Server) || !strings.Contains(shown, stranger) {
			t.Errorf("the person is shown %q", shown)
		}
	}
	export("")
	if len(rig.Findings(service.Settled(), report.GatewayMoveRefused)) == 0 || visits.Load() > 0 {
		t.Fatalf("after Enter the move is accepted, or the other server got %d connections", visits.Load())
	}
	export("y")
	if left := rig.Findings(service.Settled(), report.GatewayMoveRefused); len(left) > 0 {
		t.Errorf("after a yes: %+v", left)
	}
}

func TestAFailedExportLeavesTheShellWhereItWas(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	dev := s.Write("dev.yaml", "apiVersion: v1\n")
	s.Write(".unwilt", "in the way")
	if got := s.With("KUBECONFIG=" + dev).Sh(`export KUBECONFIG="$(unwilt kubeconfig)"; echo "$KUBECONFIG"`); got.Stdout != dev+"\n" {
		t.Errorf("got %s", got)
	}
}

func TestGatewayGoesThroughEachClientsOwnProxy(t *testing.T) {
	t.Parallel()
	s, cluster := rig.New(t), rig.SharedCluster(t)
	closed := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(closed.Close)
	s.Env["HTTPS_PROXY"] = closed.URL // the service's, so that nothing looks the cluster's name up
	source := cluster.Kubeconfig("dev", "token: "+rig.NewClient(t).Mint(rig.Token{}))
	s.Write(homeKubeconfig, source)
	s.Kubectl("config", "set-cluster", "dev", "--server=https://cluster.invalid", "--tls-server-name=localhost").OK()
	turnGatewayOn(t, s)
	wantKubectlUser(t, s.With("HTTPS_PROXY="+tunnelTo(t, cluster)), liveKubeconfig, rig.DefaultSubject)
	kubectlWhoAmI(s, s.Path(liveKubeconfig)).Exits(1).Says("cannot be reached")
}
