package e2e

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// `make test-garden` has the tools for this one too.
func TestGardenCloudClientsOutliveThreeGKETokensInMidEdit(t *testing.T) {
	if !rig.RealGarden() {
		rig.OnlyIfCloud(t)
	}
	t.Parallel()
	wantClientsToOutliveThreeTokens(t, onGKE)
}

// An EKS token always claims 15 minutes, so the stand-in ends it early, and unwilt learns of that from the cluster.
func TestGardenCloudClientsOutliveThreeEKSTokensInMidEdit(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	wantClientsToOutliveThreeTokens(t, onEKS)
}

// The stand-in for Garden has no kubernetes provider, so its action runs kubectl. Garden's own client library runs beside
// either Garden.
const (
	realGardensAction = `type: kubernetes
spec:
  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: from-garden}}]
`
	standInsAction = `type: exec
spec:
  deployCommand: [kubectl, create, configmap, from-garden, -n, NAMESPACE]
`
)

func wantClientsToOutliveThreeTokens(t *testing.T, cluster managedCluster) {
	t.Helper()
	p, namespace := cluster.applied(t), "shop-"+strings.ToLower(rand.Text())
	admin := p.With("KUBECONFIG=" + p.Cluster.AdminKubeconfig)
	admin.Kubectl("create", "namespace", namespace).OK()
	p.Write("project.garden.yml", providersHead+fmt.Sprintf(`  - name: terraform
    initRoot: .
    version: null
  - name: kubernetes
    context: %s
    namespace: %s
    kubectlPath: %s
    kubeconfig: %s
`, cluster.user, namespace, rig.Need(t, rig.Kubectl), kubeconfigOf(cluster.user)))
	action := strings.Replace(standInsAction, "NAMESPACE", namespace, 1)
	if rig.RealGarden() {
		action = realGardensAction
	}
	p.Write("settings.garden.yml", "kind: Deploy\nname: settings\ninclude: []\n"+action)
	rig.Binary(t)
	project := p.GardenProject()

	p.DownAtCleanup()
	p.Unwilt("init", "--write", "--yes").OK()
	service := p.Up()
	rig.Eventually(t, "the gateway to have its ports", func() bool { return len(rig.Findings(service.Report(), report.GatewayUnavailable)) == 0 })
	live := writeLiveKubeconfig(p.Sandbox)
	p.Env["UNWILT_KUBECONFIG"], p.Env["KUBECONFIG"] = live, live

	garden, library := project.Serve(), startClientNode(t, p.Sandbox, live)
	watch := p.Start(rig.Need(t, rig.Kubectl), "get", "configmaps", "--watch", "-o", "name", "-n", namespace)
	goesOn := func(marker string) {
		t.Helper()
		garden.Do("deploy settings")
		admin.Kubectl("delete", "configmap", "from-garden", "-n", namespace).OK()
		admin.Kubectl("create", "configmap", marker, "-n", namespace).OK()
		watch.WaitFor(marker)
	}
	goesOn("at-the-start")

	service.Settled()
	calls, gardensCalls := len(p.TerraformCalls()), len(project.TerraformCalls())
	p.Write("main.tf", p.Read("main.tf")+"resource \"terraform_data\" \"half\" {\n  input = \n")
	service.WaitForFinding(report.ProjectUnreadable)
	p.SetLifetime(20 * time.Second)
	p.Revoke(p.token(cluster.user)) // Google gave it an hour
	for i := range 4 {
		token := p.token(cluster.user)
		rig.Eventually(t, "the token to end", func() bool { return p.Cluster.WhoIs(t, token) == "" })
		goesOn(fmt.Sprint("after-token-", i))
		rig.Eventually(t, "a new token in the file", func() bool { return p.token(cluster.user) != token })
		p.wantGranted(cluster.user, cluster.owner)
	}

	outcomes := library()
	if failures := slices.DeleteFunc(slices.Clone(outcomes), func(o string) bool { return o == "200" }); len(failures) > 0 || len(outcomes) == 0 {
		t.Errorf("of the %d requests of Garden's client, these failed: %q", len(outcomes), failures)
	}
	if ran := slices.Concat(p.TerraformCalls()[calls:], project.TerraformCalls()[gardensCalls:]); len(ran) > 0 {
		t.Errorf("Terraform was started: %v", ran)
	}
	if service.Report().Gateway[0].Requests == 0 {
		t.Error("the clients went past the gateway")
	}
}
