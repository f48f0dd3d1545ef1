package e2e

import (
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// The API server is real, and the running Garden a stand-in.
func TestAProxyThatGardenWouldUseIsFoundAndTheAdviceClearsIt(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write(homeKubeconfig, rig.SharedCluster(t).Kubeconfig("dev", "token: "+rig.NewClient(t).Mint(rig.Token{})))
	s.Write("project.garden.yml", strings.Replace(setupHead, "terraform, initRoot: infra, version: null", "kubernetes, context: dev", 1))
	s.Unwilt("init", "--write", "--yes").OK()
	s = s.With("UNWILT_KUBECONFIG="+writeLiveKubeconfig(s), "HTTPS_PROXY=http://proxy.invalid", "NO_PROXY=localhost")
	f := wantJust(t, s.Report("status"), report.GatewayProxied, report.Warning, "HTTPS_PROXY")
	if after := s.Sh(f.Command() + " && unwilt status").OK(); strings.Contains(after.Stdout, string(f.Code)) {
		t.Errorf("the advice leaves:\n%s", after)
	}
	garden := s.Garden()
	s = s.With("HTTPS_PROXY=")
	wantJust(t, s.Report("status"), report.GatewayProxied, report.Warning, "running Garden")
	garden.Stop()
}
