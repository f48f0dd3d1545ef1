package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// Garden is a stand-in here, so these tests run its preInit script themselves.

const (
	providersHead = "apiVersion: garden.io/v2\nkind: Project\nname: demo\nenvironments: [{name: dev}]\nproviders:\n"
	preInitScript = `[ -z "$UNWILT_KUBECONFIG" ] || unwilt kubeconfig --keep-clusters`
	homeProvider  = "- name: kubernetes\n  context: dev\n"
)

func TestRecommendedGardenConfigWorksFromTheFirstDeploy(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{Dir: "infra", Unapplied: true})
	s.Write("project.garden.yml", providersHead+`- {name: terraform, initRoot: infra, version: null, autoApply: true}
- name: kubernetes
  dependencies: [terraform]
  kubeconfig: ${local.env.UNWILT_KUBECONFIG || 'infra/' + providers.terraform.outputs.kubeconfig_path}
  context: ${providers.terraform.outputs.cluster_name}
  preInit:
    runScript: '`+preInitScript+`'
`)
	s.With("PATH=/usr/bin:/bin").Sh(preInitScript).OK() // a teammate without unwilt
	s.Env["UNWILT_KUBECONFIG"] = s.Path(liveKubeconfig)
	t.Log(s.Sh(preInitScript).OK().Output())

	stack.Client.Issue(rig.Expired)
	stack.Apply()
	stack.Client.Issue(rig.Token{})
	state := stack.State()
	s.Sh(preInitScript).OK()
	wantKubectlUser(t, s, liveKubeconfig, rig.DefaultSubject, "--context", "dev")

	r := s.Unwilt("status", "--json").OK().Report()
	if len(r.Credentials) != 1 || r.Credentials[0].File != stack.Kubeconfig || !r.Credentials[0].InUse || r.Credentials[0].RenewsWith != report.ByTerraform {
		t.Errorf("want only the source file's user, in use; got %+v", r.Credentials)
	}
	if len(r.Findings) > 0 || stack.State() != state {
		t.Errorf("state changed, or there are findings: %+v", r.Findings)
	}
}

func TestLiveKubeconfigHasEveryEnvironment(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{Subject: "in-dev"})
	p.Write("prod.yaml", p.cluster.Kubeconfig("prod", "token: "+p.client.Mint(rig.Expired)))
	p.Write("unwilt.yaml", "renew: [{user: prod, command: "+rig.JSON(p.client.TokenCommand())+"}]\n")
	p.Write("project.garden.yml", strings.Replace(providersHead, "{name: dev}", "{name: dev}, {name: prod}", 1)+
		"- {name: kubernetes, environments: [dev], context: dev}\n"+
		"- {name: kubernetes, environments: [prod], context: prod, kubeconfig: prod.yaml}\n")
	live := writeLiveKubeconfig(p.Sandbox)
	p.Unwilt("fix").OK()
	wantKubectlUser(t, p.Sandbox, live, "in-dev")
	if mints := p.client.Counts().Mints; mints != 0 {
		t.Errorf("the other environment was renewed unasked, %d times", mints)
	}
	wantKubectlUser(t, p.Sandbox, live, rig.DefaultSubject, "--context", "prod")
}

func TestRunningGardenIsPinnedUntilItUsesTheSnippet(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{Age: 50 * time.Minute})
	p.Write("kubeconfig.yaml", p.Read(homeKubeconfig))
	p.Remove(homeKubeconfig)
	p.Write(".gardenignore", "kubeconfig.yaml\n")
	p.Write("project.garden.yml", providersHead+homeProvider+"  kubeconfig: kubeconfig.yaml\n")
	garden := p.Garden()
	pinned := wantJust(t, p.Report("fix"), report.GardenProcessPinned, report.Warning, "old token", "restart Garden", "UNWILT_KUBECONFIG")
	garden.Stop()
	wantQuiet(t, p.Report("status"))

	p.Write("project.garden.yml", providersHead+pinned.Snippet+"  context: dev\n")
	renewUnder := func(s *rig.Sandbox) *rig.Garden {
		p.Write("kubeconfig.yaml", p.cluster.Kubeconfig("dev", "token: "+p.client.Mint(rig.Expired)))
		s.Sh(preInitScript).OK()
		return s.Garden()
	}
	t.Log("A Garden that was started without the variable still takes the fallback.")
	garden = renewUnder(p.Sandbox)
	if f := wantJust(t, p.Report("fix"), report.GardenProcessPinned, report.Error, "expired", "UNWILT_KUBECONFIG"); f.Snippet != "" {
		t.Error("it advises the config that the project already has")
	}
	garden.Stop()

	renewUnder(p.With("UNWILT_KUBECONFIG=" + p.Path(liveKubeconfig)))
	wantQuiet(t, p.Report("fix"))
	wantKubectlUser(t, p.Sandbox, liveKubeconfig, rig.DefaultSubject)

	t.Log("A new server and CA need a restart even so.")
	p.Write("kubeconfig.yaml", newAPIFront(t, p.cluster).Kubeconfig("dev", "token: "+p.client.Mint(rig.Token{})))
	wantJust(t, p.Report("fix"), report.GardenProcessPinned, report.Error, "server or CA", "Restart it")
}

func TestSnippetForTheDefaultKubeconfigCanBePasted(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	p.Write("project.garden.yml", providersHead+homeProvider)
	garden := p.Garden()
	pinned := wantJust(t, p.Report("fix"), report.GardenProcessPinned, report.Error)
	garden.Stop()
	p.Write("project.garden.yml", providersHead+pinned.Snippet+"  context: dev\n")
	p.setToken(rig.Expired)
	p.With("UNWILT_KUBECONFIG=" + p.Path(liveKubeconfig)).Sh(preInitScript).OK()
	wantKubectlUser(t, p.Sandbox, liveKubeconfig, rig.DefaultSubject)
	wantQuiet(t, p.Report("status"))
}

func TestExpiredOutputWithACommandIsLeftToThatCommand(t *testing.T) {
	t.Parallel()
	s, client := rig.New(t), rig.NewClient(t)
	s.Write("infra/main.tf", `data "external" "token" { program = `+rig.JSON(client.MintCommand())+` }
output "registry_token" {
  value     = data.external.token.result.token
  sensitive = true
}
output "unused_token" { value = data.external.token.result.token }
`)
	s.Write("project.garden.yml", providersHead+"- {name: terraform, initRoot: infra, version: null}\n")
	s.Write("api/garden.yml", "kind: Deploy\ntype: exec\nname: api\nspec:\n  deployCommand: [deploy]\n  env:\n    TOKEN: ${providers.terraform.outputs.registry_token}\n")
	root := s.Init(rig.Terraform, "infra")
	client.Issue(rig.Expired)
	root.Apply()
	client.Issue(rig.Token{})
	root.Cache()
	garden := s.Garden()

	s.Write("unwilt.yaml", "renew: [{output: registry_token, command: [./refresh-outputs.sh]}]\n")
	s.Script("refresh-outputs.sh", "true")
	wantJust(t, s.Report("fix"), report.GardenOutputExpired, report.Error, "no fresh token")

	s.Script("refresh-outputs.sh", "terraform -chdir=infra apply -auto-approve -input=false")
	fixed := s.Unwilt("fix", "--json").OK()
	wantQuiet(t, fixed.Report())
	if len(s.Timeline(report.OutputRefreshed)) != 2 || s.Exists(rig.TerraformCache) || len(garden.Reloads()) != 1 {
		t.Errorf("want two runs of the command, an eviction and one reload; got %+v", s.Timeline())
	}
	wantNoneOf(t, "what was printed", fixed.Output()+rig.JSON(s.Timeline()), client.Secrets())
}
