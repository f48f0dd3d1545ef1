package e2e

import (
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/cloud"
)

// The steps share one apply, which takes most of the time.
func TestGKEAuthModuleIsRenewedWithoutTerraform(t *testing.T) {
	t.Parallel()
	p := onGKE.applied(t)
	before := p.Files(".")
	r := p.wantSameUsers(report.ByGoogle, "gke")
	wantTrouble(t, r)
	if got := p.credential(r, "gke"); got.Source != "module.gke_auth.data.google_client_config.provider" || got.Expiry != report.Exact {
		t.Errorf("got %+v", got)
	}
	wantFilesKept(t, before, p.Files("."), p.Path(kubeconfigOf("gke")))
	wantKubectlUser(t, p.Sandbox, kubeconfigOf("gke"), alice)

	t.Run("a bad answer", func(t *testing.T) { wantBadAnswersRefused(t, p.in(t)) })
	t.Run("in mid-edit", func(t *testing.T) { wantRenewalsInMidEdit(t, p.in(t), onGKE) })
}

func TestCloudBadAnswersInAPlanReplaceNothing(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p := newGKEProject(t)
	p.apply("google", p.googleRoot(plannedGoogleSetting))
	wantBadAnswersRefused(t, p)
}

func wantBadAnswersRefused(t *testing.T, p *cloudProject) {
	t.Helper()
	dead := p.Google.Token(alice)
	p.Revoke(dead)
	for _, answer := range []string{"null", dead} {
		stop := p.Google.Repeat(answer)
		r := p.wantKept("gke")
		stop()
		findingThatSays(t, r, report.CredentialRenewalFailed)
	}
	r := p.with("GOOGLE_OAUTH_ACCESS_TOKEN=" + dead).wantKept("gke")
	findingThatSays(t, r, report.CredentialRenewalFailed, "GOOGLE_OAUTH_ACCESS_TOKEN")
	wantNoneOf(t, "what is shown", rig.JSON(r)+rig.JSON(p.Timeline()), []string{dead, p.token("gke")})

	login := p.Read(cloud.ADC)
	p.Write(cloud.ADC, p.Google.Login("bob@example.com"))
	r = p.wantKept("gke")
	p.Write(cloud.ADC, login)
	findingThatSays(t, r, report.CredentialOtherIdentity, alice, "bob@example.com")

	p.wantRenewed("gke", alice)
	wantTrouble(t, p.Report("status"))
}

// wantRenewalsInMidEdit makes one edit after another, each of which would fail a plan.
func wantRenewalsInMidEdit(t *testing.T, p *cloudProject, cluster managedCluster) {
	t.Helper()
	calls := len(p.TerraformCalls())
	for _, edit := range []struct{ file, code string }{
		{"new.tf", "variable \"team\" { type = string }\n"},
		{"new.tf", "module \"network\" {\n  source = \"example.test/shop/network/any\"\n}\n"},
		{"new.tf", "resource \"terraform_data\" \"half\" {\n  input = \n"},
		{"main.tf", p.Read("main.tf") + "resource \"terraform_data\" \"half\" {\n  input = \n"},
	} {
		t.Logf("%s ends in %q", edit.file, edit.code[max(0, len(edit.code)-60):])
		p.Write(edit.file, edit.code)
		p.wantRenewed(cluster.user, cluster.owner)
	}
	p.Edit("main.tf", "input = \n", "}\n")
	p.Remove("new.tf")
	p.Remove(".terraform")
	p.wantRenewed(cluster.user, cluster.owner)
	if ran := p.TerraformCalls()[calls:]; len(ran) > 0 {
		t.Errorf("Terraform was started: %v", ran)
	}
}
