package e2e

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/cloud"
)

func TestCloudViewersKubeconfigDoesNotBecomeThePersonsOwn(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	bothWays(t, plannedGoogleSetting, func(t *testing.T, setting string) {
		p, viewer := newGKEProject(t), cloud.ServiceAccount("viewer")
		p.apply("google", "variable \"account\" { default = null }\n"+p.googleRoot(impersonate("var.account")+"\n"+setting), "-var=account="+viewer)
		findingThatSays(t, p.wantKept("gke"), report.CredentialOtherIdentity, viewer, alice, "unwilt fix --accept-identity")

		t.Log("It stays so once the viewer's token has ended.")
		p.revoke(p.token("gke"))
		findingThatSays(t, p.Unwilt("fix", "--json").Exits(1).Report(), report.CredentialOtherIdentity, viewer, alice)
		p.wantGranted("gke", viewer)

		t.Log("A change on purpose takes one command.")
		wantTrouble(t, p.Unwilt("fix", "--accept-identity", "--json").OK().Report())
		wantKubectlUser(t, p.Sandbox, kubeconfigOf("gke"), alice)

		t.Log("So does an apply.")
		p.Env["TF_VAR_account"] = viewer
		findingThatSays(t, p.wantKept("gke"), report.CredentialOtherIdentity, viewer, alice)
		p.root.Apply()
		wantTrouble(t, p.Report("fix"))
		p.wantRenewed("gke", viewer)
	})
}

func TestCloudAnotherAWSProfileIsAnotherUser(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	bothWays(t, plannedAWSSetting, func(t *testing.T, setting string) {
		p := newAWSProject(t, "default", "dev")
		inDev := p.with("AWS_PROFILE=dev")
		inDev.apply("aws", p.awsRoot(inIreland+setting))
		findingThatSays(t, p.wantKept("eks"), report.CredentialOtherIdentity, cloud.UserARN("dev"), cloud.UserARN("default"))
		inDev.wantRenewed("eks", cloud.UserARN("dev"))
		wantTrouble(t, inDev.Report("status"))
	})
}

func TestCloudServiceMintsInTheShellOfWhoeverAsks(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p := newAWSProject(t, "default", "dev")
	inDev := p.with("AWS_PROFILE=dev")
	inDev.apply("aws", p.awsRoot(inIreland))
	p.Up()
	inDev.wantSameUsers(report.ByAWS, "eks")
}

func TestCloudEKSRoleInANewSessionIsTheSameUser(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	bothWays(t, plannedAWSSetting, func(t *testing.T, setting string) {
		p := newAWSProject(t, "default")
		p.apply("aws", p.awsRoot(assumeRole("deployer")+setting))
		first := p.credential(p.Report("fix"), "eks").Identity
		p.wantRenewed("eks", cloud.RoleARN("deployer"))
		if second := p.Cluster.WhoIs(t, p.token("eks")); second == first || !strings.Contains(first, "assumed-role/deployer/") {
			t.Errorf("want two sessions of the role, got %s and %s", first, second)
		}
		wantTrouble(t, p.Report("status"))

		p.Edit("main.tf", "role/deployer", "role/admin")
		findingThatSays(t, p.wantKept("eks"), report.CredentialOtherIdentity, "deployer", "admin")
	})
}

func TestCloudGardenKeepsTheRegistryOfAProjectThatWasGivenByAFlag(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	bothWays(t, plannedGoogleSetting, func(t *testing.T, setting string) {
		p := newGKEProject(t)
		p.apply("google", `variable "project" { default = "shop-prod" }
provider "google" {
  project = var.project
  `+setting+`
}
data "google_client_config" "me" {}
output "registry" { value = "europe-docker.pkg.dev/${data.google_client_config.me.project}/apps" }
output "password" {
  value     = data.google_client_config.me.access_token
  sensitive = true
}
`, "-var=project=shop-dev")
		wantRegistryKept(t, p, "TF_VAR_project=shop-dev", "project", "shop-dev", "shop-prod")
	})
}

func TestCloudGardenKeepsTheRegistryOfAnotherAWSProfile(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p := newAWSProject(t, "dev")
	p.Write("~/.aws/credentials", p.Read("~/.aws/credentials")+p.AWS.Keys("arn:aws:iam::"+cloud.ProdAccount+":user/alice").Profile("default"))
	inDev := p.with("AWS_PROFILE=dev")
	inDev.apply("aws", `provider "aws" { region = "eu-west-1" }
data "aws_ecr_authorization_token" "main" {}
output "registry" { value = data.aws_ecr_authorization_token.main.proxy_endpoint }
output "password" {
  value     = data.aws_ecr_authorization_token.main.password
  sensitive = true
}
`)
	p.root = inDev.root
	wantRegistryKept(t, p, "AWS_PROFILE=dev", "proxy_endpoint", cloud.DevAccount, cloud.ProdAccount)
}

// wantRegistryKept renews the output "password", first without the variable that the apply had, and then with it.
// Garden's cache is written by the test.
func wantRegistryKept(t *testing.T, p *cloudProject, variable string, difference ...string) {
	t.Helper()
	p.Write("project.garden.yml", providersHead+"- {name: terraform, initRoot: ., version: null}\n")
	garden, applied := p.GardenProject("registry", "password"), p.root.Outputs()
	garden.WriteCache("dev", applied, time.Now())

	r := p.fixWhenDue("output: password")
	if !maps.Equal(garden.ReadCache().Outputs, applied) {
		t.Fatalf("Garden's cache changed, and has the registry %s", garden.ReadCache().Outputs["registry"])
	}
	if len(r.Findings) == 0 {
		t.Fatalf("there is no finding; repairs: %s", rig.JSON(r.Repairs))
	}
	findingThatSays(t, r, r.Findings[0].Code, difference...)

	r = p.with(variable).fixWhenDue("output: password")
	if got := garden.ReadCache().Outputs; got["registry"] != applied["registry"] || got["password"] == applied["password"] {
		t.Errorf("want a new password for %s, got the registry %s; %s", applied["registry"], got["registry"], rig.JSON(r.Findings))
	}
	if renewals := p.Timeline(report.OutputRenewed); len(renewals) == 0 {
		t.Error("the timeline has no renewal")
	}
}
