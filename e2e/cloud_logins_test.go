package e2e

import (
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/cloud"
)

const adcLogin = "gcloud auth application-default login"

// wantLoginToMend ends a user's token, whose login has ended already. The command must be advised, and fix must work once
// the test has done what that command does.
func wantLoginToMend(t *testing.T, p *cloudProject, user, command string, login func()) {
	t.Helper()
	dead := p.token(user)
	p.revoke(dead)
	wantLoginAdvised(t, p.Unwilt("fix", "--json").Exits(1).Report(), command)
	if p.token(user) != dead {
		t.Error("a failed renewal changed the token")
	}
	login()
	wantTrouble(t, p.Report("fix"))
	if p.whoIs(p.token(user)) == "" {
		t.Error("the token does not work after the login")
	}
}

func TestCloudGoogleLoginThatHasEndedIsNamed(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	for name, settings := range map[string]string{"as oneself": "", "impersonating": impersonate(quotedAccount("viewer"))} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bothWays(t, plannedGoogleSetting, func(t *testing.T, setting string) {
				p := newGKEProject(t)
				p.apply("google", p.googleRoot(settings+"\n"+setting))
				p.Google.EndLogins()
				wantLoginToMend(t, p, "gke", adcLogin, func() { p.Write(cloud.ADC, p.Google.Login(alice)) })
			})
		})
	}
}

func TestCloudGoogleKeyThatWasDeletedIsNamed(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	bothWays(t, plannedGoogleSetting, func(t *testing.T, setting string) {
		p, account := newGKEProject(t), cloud.ServiceAccount("ci")
		createKey := func() { p.Write("key.json", p.Google.Key(account)) }
		createKey()
		p.apply("google", p.googleRoot("credentials = \"key.json\"\n"+setting))
		p.Google.DeleteKeys(account)
		wantLoginToMend(t, p, "gke", "gcloud iam service-accounts keys create", createKey)
	})
}

func newSSOCloudProject(t *testing.T) *cloudProject {
	t.Helper()
	p := newAWSProject(t)
	p.Write("~/.aws/config", cloud.SSOProfile("dev", "developer"))
	p.Env["AWS_PROFILE"] = "dev"
	p.AWS.LoginSSO()
	return p
}

func TestCloudAWSLoginThatHasEndedIsNamed(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	bothWays(t, plannedAWSSetting, func(t *testing.T, setting string) {
		p := newSSOCloudProject(t)
		p.apply("aws", p.awsRoot(inIreland+setting))
		p.AWS.EndSSO()
		wantLoginToMend(t, p, "eks", "aws sso login", p.AWS.LoginSSO)
	})
}

// Without the login the state cannot be read, and so neither can the token's source, unless unwilt remembers it.
func TestCloudLoginComesFirstWhenTheBackendNeedsItToo(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	twice := func(t *testing.T, p *cloudProject, user, command string, end, login func()) {
		p.Init(rig.Terraform, ".").Apply()
		for _, when := range []string{"before unwilt has seen the state", "and after"} {
			t.Log(when)
			end()
			wantLoginToMend(t, p, user, command, login)
		}
	}
	t.Run("GCS", func(t *testing.T) {
		t.Parallel()
		p := newGKEProject(t)
		p.Write("main.tf", "terraform {\n  backend \"gcs\" { bucket = \"shop-state\" }\n}\n"+p.googleRoot(""))
		p.Env["KUBECONFIG"] = p.Path(kubeconfigOf("gke"))
		twice(t, p, "gke", adcLogin, p.Google.EndLogins, func() { p.Write(cloud.ADC, p.Google.Login(alice)) })
	})
	t.Run("S3", func(t *testing.T) {
		t.Parallel()
		p := newSSOCloudProject(t)
		p.Write("main.tf", "terraform {\n  backend \"s3\" {\nbucket = \"shop-state\"\nkey = \"dev.tfstate\"\n"+inIreland+"}\n}\n"+p.awsRoot(inIreland))
		p.Env["KUBECONFIG"] = p.Path(kubeconfigOf("eks"))
		twice(t, p, "eks", "aws sso login", p.AWS.EndSSO, p.AWS.LoginSSO)
	})
}

func TestCloudGcloudRecipesKnowTheExpiryAndReplaceARevokedToken(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	for _, command := range []string{"[gcloud, auth, print-access-token]", "[gcloud, config, config-helper, --force-auth-refresh, --format=json]"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			p := newCloudProject(t)
			const lifetime = 37 * time.Minute
			p.SetLifetime(lifetime)
			start := time.Now()
			p.Google.LoginCLI(alice)
			cached := p.Run("gcloud", "auth", "print-access-token").OK().Stdout
			p.Write(kubeconfigOf("gke"), p.Cluster.Kubeconfig("gke", "token: "+cached))
			p.Env["KUBECONFIG"] = p.Path(kubeconfigOf("gke"))
			p.Write("unwilt.yaml", "renew: [{user: gke, command: "+command+"}]\n")

			r := p.wantSameUsers(report.ByCommand, "gke")
			wantTrouble(t, r)
			got := p.credential(r, "gke")
			if wantEnd(t, got, start, lifetime); got.Expiry != report.Exact {
				t.Errorf("the expiry is %s", got.Expiry)
			}

			p.Google.EndLogins()
			wantLoginToMend(t, p, "gke", "gcloud auth login", func() { p.Google.LoginCLI(alice) })
		})
	}
}
