package e2e

import (
	"net/http"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

func TestAKubeconfigThatIsOnlyAnOutputIsServed(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{NoGarden: true, Unapplied: true})
	s.Edit("main.tf", "resource \"local_file\" \"kubeconfig\" {\n  filename = \"${path.module}/kubeconfig.yaml\"\n  content ",
		"output \"kubeconfig\" {\n  value")
	s.Edit("main.tf", "local_file.kubeconfig.filename", "null")
	stack.Client.Issue(rig.Expired)
	stack.Apply()
	stack.Client.Issue(rig.Token{})
	state := stack.State()

	wantKubectlUser(t, s, writeLiveKubeconfig(s), rig.DefaultSubject)
	if stack.State() != state || s.Exists(stack.Kubeconfig) {
		t.Error("state has changed, or a kubeconfig has been written into the project")
	}

	turnGatewayOn(t, s)
	client, rebuilt := newGatewayClient(t, s), stack.Cluster.Front(t, "rebuilt")
	stack.SetVar("server", rebuilt.Server)
	stack.SetVar("ca_file", s.Write("ca.pem", rebuilt.CA.PEM))
	stack.Apply()
	s.WaitForEvents(report.GatewayMoved, 1)
	client.eventually(http.StatusOK)
	if got := rig.FrontIn(kubectlWhoAmI(s, liveKubeconfig).OK().Stderr); got != rebuilt.Name {
		t.Errorf("kubectl was answered by %q", got)
	}
}
