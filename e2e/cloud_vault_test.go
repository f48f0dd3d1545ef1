package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/cloud"
)

// newVaultProject applies a root whose user "vault" has a token for an hour from Vault's kubernetes engine.
func newVaultProject(t *testing.T, settings string) (p *cloudProject, vault *cloud.Vault, applied time.Time) {
	t.Helper()
	p = newCloudProject(t)
	vault, applied = p.StartVault(), time.Now()
	p.apply("vault", "provider \"vault\" {\n"+settings+`
}
data "vault_kubernetes_service_account_token" "me" {
  backend              = "kubernetes"
  role                 = "deployer"
  kubernetes_namespace = "default"
}
`+p.render("vault", "data.vault_kubernetes_service_account_token.me.service_account_token"))
	return p, vault, applied
}

func TestCloudVaultsNewServiceAccountIsTheSameUserUntilItsLeaseEnds(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	for settings, lifetime := range map[string]time.Duration{
		"":                             20 * time.Minute,
		"max_lease_ttl_seconds = 600":  10 * time.Minute,
		"max_lease_ttl_seconds = 7200": time.Hour,
		"skip_child_token = true":      time.Hour,
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			p, _, start := newVaultProject(t, settings)
			first := p.credential(p.Report("fix"), "vault")
			wantEnd(t, first, start, lifetime)

			start = time.Now()
			r := p.fixWhenDue("user: vault")
			const account = "system:serviceaccount:default:v-"
			if second := p.whoIs(p.token("vault")); second == first.Identity || !strings.HasPrefix(second, account) {
				t.Fatalf("want a new account after %s, got %q; %s", first.Identity, second, rig.JSON(r.Findings))
			}
			r = p.Report("status")
			wantTrouble(t, r)
			wantEnd(t, p.credential(r, "vault"), start, lifetime)
			p.Kubectl("--kubeconfig", kubeconfigOf("vault"), "get", "configmaps", "-n", "default").OK()
		})
	}
}

func TestCloudVaultLoginThatHasEndedIsNamed(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p, vault, _ := newVaultProject(t, "")
	vault.EndLogin()
	rig.Eventually(t, "Vault to delete the service account", func() bool { return p.whoIs(p.token("vault")) == "" })
	wantLoginAdvised(t, p.Unwilt("fix", "--json").Exits(1).Report(), "vault login")

	vault.Login()
	wantTrouble(t, p.Report("fix"))
	p.Kubectl("--kubeconfig", kubeconfigOf("vault"), "get", "configmaps", "-n", "default").OK()
}
