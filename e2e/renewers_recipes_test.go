package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// Scripts stand in for the clouds' programs: each prints a token in the form that the real one is documented to.
func TestRecipesLoadAndTheirCommandsRenew(t *testing.T) {
	t.Parallel()
	const execCredential = `{"kind":"ExecCredential","apiVersion":"` + execV1 + `beta1","spec":{},"status":{"token":"%s"}}`
	prints := map[string]string{"gcloud": "%s", "az": "%s", "aws": execCredential, "doctl": execCredential}
	page := rig.New(t).Read(filepath.Join(rig.Checkout(), "docs/recipes.md"))
	for _, block := range regexp.MustCompile("(?s)```yaml\n(# unwilt.yaml\n.*?)```").FindAllStringSubmatch(page, -1) {
		p := newCommandProject(t, rig.Token{})
		recipe, _, err := config.Read(p.Write("unwilt.yaml", block[1]))
		if err != nil || len(recipe.Renew) != 1 {
			t.Fatalf("want one rule (%v) in:\n%s", err, block[1])
		}
		rule := recipe.Renew[0]
		if len(rule.Command) == 0 {
			continue
		}
		program := rule.Command[0]
		p.Script(filepath.Join(p.Bin, program), "echo '"+fmt.Sprintf(prints[program], p.client.Mint(rig.Token{}))+"'")
		p.Write(homeKubeconfig, p.cluster.Kubeconfig(rule.User, "token: "+p.client.Mint(rig.Expired)))
		p.fixBy(report.ByCommand)
		delete(prints, program)
	}
	if len(prints) > 0 {
		t.Errorf("no recipe uses %v", prints)
	}
}

// Written state stands in for an apply of azurerm_kubernetes_cluster.
func TestAKSRecipeCopiesARotatedCertificate(t *testing.T) {
	t.Parallel()
	s, cluster := rig.New(t), rig.SharedCluster(t)
	kubeconfig := func(spec rig.Token) string { return cluster.Kubeconfig("aks", cluster.CA.ClientCert(spec).User()) }
	s.Write(homeKubeconfig, kubeconfig(rig.Expired))
	s.Write("main.tf", "output \"kubeconfig\" { value = azurerm_kubernetes_cluster.main.kube_config_raw }\n")
	s.Write("terraform.tfstate", `{"version":4,"terraform_version":"1.15.5","serial":2,"lineage":"aks","resources":[],`+
		`"outputs":{"kubeconfig":{"type":"string","sensitive":true,"value":`+rig.JSON(kubeconfig(rig.Token{}))+`}}}`)
	wantQuiet(t, s.Report("fix"))
	wantKubectlUser(t, s, homeKubeconfig, rig.DefaultSubject)
}
