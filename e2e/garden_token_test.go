package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

const feedTokenCode = `variable "mint" { type = list(string) }
data "external" "token" { program = var.mint }
resource "terraform_data" "registry" { input = "registry.example.test" }
locals { token = data.external.token.result.token }
output "token" {
  value     = local.token
  sensitive = true
}
output "header" { value = "Bearer ${local.token}" }
output "auth" { value = base64encode("${terraform_data.registry.output}:${local.token}") }
`

// newTokenFeed applies a root whose outputs hold this token. Later tokens are of the default kind.
func newTokenFeed(t *testing.T, token rig.Token, settings []string, outputs ...string) (*feedProject, *rig.Client) {
	t.Helper()
	p, client := newFeedProject(t, feedTokenCode, settings, outputs...), rig.NewClient(t)
	p.root.SetVar("mint", client.MintCommand())
	client.Issue(token)
	p.root.Apply()
	client.Issue(rig.Token{})
	return p, client
}

// wantWorkingToken checks that the real API server accepts the token in some outputs, and that those which are built
// from it have the same one.
func (p *feedProject) wantWorkingToken(outputs rig.Outputs) string {
	p.t.Helper()
	token := fmt.Sprint(outputs["token"])
	if rig.SharedCluster(p.t).WhoIs(p.t, token) != rig.DefaultSubject {
		p.t.Fatalf("the API server refuses the deploy's token\n%s", rig.JSON(p.Timeline()))
	}
	if outputs["header"] != "Bearer "+token || outputs["auth"] != inBase64("registry.example.test:"+token) {
		p.t.Fatal("an output that is built from the token has another one")
	}
	return token
}

func TestGardenDeploysWithAWorkingTokenForTwoMinutes(t *testing.T) {
	rig.OnlyIfLong(t)
	t.Parallel()
	short := rig.Token{Lifetime: 20 * time.Second}
	p, client := newTokenFeed(t, short, nil, "token", "header", "auth")
	client.Issue(short)
	state, start := p.state(), time.Now()
	service, running := p.Watch(), p.garden.Serve()
	seen := map[string]bool{}
	for _, after := range []time.Duration{20 * time.Second, 70 * time.Second, 2 * time.Minute} {
		time.Sleep(time.Until(start.Add(after))) // the passing of time is what is tested
		for _, deploy := range []func(string) rig.Deployment{p.garden.Deploy, running.Deploy} {
			seen[p.wantWorkingToken(p.wantQuietDeploy(deploy, nil))] = true
		}
	}
	// A renewal is due every 13 s.
	mints, most := client.Counts().Mints, int(time.Since(start).Seconds()/10)+2
	if p.state() != state || len(seen) < 3 || mints > most {
		t.Errorf("%d tokens were minted and %d deployed; state changed: %v", mints, len(seen), p.state() != state)
	}
	wantTrouble(t, feedSettled(t, service))
	service.Stop().OK()
	wantHarmlessTerraform(t, p.Sandbox)
	for token := range seen {
		if strings.Contains(service.Output()+rig.JSON(p.Timeline()), token) {
			t.Error("a token is in the log or on the timeline")
		}
	}
}

func TestGardenGetsARenewedTokenFromAnOutput(t *testing.T) {
	t.Parallel()
	due := rig.Token{Age: 41 * time.Minute}
	for name, c := range map[string]struct {
		token     rig.Token
		autoApply string
		way       feedWay
	}{
		"an expired JWT, by fix":                {rig.Expired, "false", feedByFix},
		"a JWT that is due, under autoApply":    {due, "true", feedByService},
		"a JWT that is due, by the button":      {due, "false", feedByButton},
		"a Google token that is 41 minutes old": {rig.Token{Opaque: "ya29."}, "true", feedByFix},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, client := newTokenFeed(t, c.token, []string{"autoApply: " + c.autoApply}, "token", "header", "auth")
			client.Issue(rig.Token{Opaque: c.token.Opaque})
			backdate(t, p.Sandbox, 42*time.Minute, "infra/main.tf", "infra/terraform.tfvars.json")
			backdate(t, p.Sandbox, 41*time.Minute, "infra/terraform.tfstate")
			if c.autoApply == "true" { // without a file, Garden's own apply would get the token
				p.garden.WriteCache("dev", p.root.Outputs(), time.Now())
			}
			look := c.way(p)
			wantTrouble(t, look())
			if token := p.wantWorkingToken(p.wantQuietDeploy(p.garden.Deploy, nil)); token == p.root.Outputs()["token"] {
				t.Error("the deploy has the old token")
			}
			if renewals := p.Timeline(report.OutputRenewed); len(renewals) != 1 {
				t.Errorf("want one renewal, got %+v", renewals)
			}

			// An apply has a newer token, which ends the renewed one.
			p.root.Apply()
			wantTrouble(t, look())
			if token := p.garden.Deploy("dev").Outputs["token"]; token != p.root.Outputs()["token"] {
				t.Error("the deploy lacks the token of the last apply")
			}
		})
	}
}

func TestGardenGetsARenewedTokenThatOnlyItsNeighbourOrARuleDates(t *testing.T) {
	t.Parallel()
	in := func(d time.Duration) time.Time { return time.Now().Add(d).UTC() }
	field := func(name string, value func(left time.Duration) string) func(string, time.Duration) map[string]string {
		return func(token string, left time.Duration) map[string]string {
			return map[string]string{"token": token, name: value(left)}
		}
	}
	date := func(left time.Duration) string { return in(left).Format(time.RFC3339) }
	for name, c := range map[string]struct {
		answer func(token string, left time.Duration) map[string]string
		config string
	}{
		"expires_at":     {answer: field("expires_at", date)},
		"expiration":     {answer: field("expiration", date)},
		"lease_duration": {answer: field("lease_duration", func(time.Duration) string { return "3600" })},
		"every": {
			field("note", func(time.Duration) string { return "" }), "renew: [{output: token, every: 30m}]\n",
		},
		"an ECR password": {answer: func(token string, left time.Duration) map[string]string {
			password := rig.JSON(rig.Outputs{"payload": token, "datakey": "a2V5", "version": "2", "type": "DATA_KEY",
				"expiration": in(left).Unix()})
			return map[string]string{"token": base64.StdEncoding.EncodeToString([]byte(password))}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newFeedProject(t, feedTokenCode, nil, "token", "header")
			p.Write("unwilt.yaml", c.config)
			answer := p.Write("~/answer", rig.JSON(c.answer("hvs.first-0123456789", 10*time.Minute)))
			p.root.SetVar("mint", []string{"cat", answer})
			p.root.Apply()
			if name != "an ECR password" { // whose life is known, and nearly over
				if r := p.Report("fix"); len(r.Repairs) > 0 {
					t.Fatalf("a new token was renewed: %+v", r.Repairs)
				}
				p.Remove(p.StateHome)
			}
			backdate(t, p.Sandbox, 50*time.Minute, "infra/terraform.tfstate")

			next := c.answer("hvs.second-0123456789", 12*time.Hour)
			p.Write("~/answer", rig.JSON(next))
			wantTrouble(t, p.Report("fix"))
			p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"token": next["token"], "header": "Bearer " + next["token"]})
			if r := p.Report("fix"); len(r.Repairs) > 0 {
				t.Errorf("it is renewed again at once: %+v", r.Repairs)
			}
		})
	}
}

func TestGardenGetsNoTokenThatItDoesNotUseOrCannotBeGiven(t *testing.T) {
	t.Parallel()
	p, client := newTokenFeed(t, rig.Expired, nil, "unrelated")
	wantTrouble(t, p.Report("fix"))

	p.GardenProject("token")
	p.Edit("project.garden.yml", "initRoot: infra", "initRoot: infra\n    streamLogsToCloud: ${secrets.stream}")
	expired := wantTrouble(t, p.Report("fix"), report.GardenOutputExpired)[0]
	wantWording(t, expired, "cannot renew it", "configHash cannot be worked out")
	if client.Counts().Mints != 1 || p.Exists(rig.TerraformCache) {
		t.Error("a token was minted, or a file written")
	}
}

func TestGardenKeepsAnOutputThatARefreshMadeStateForget(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Dir: "infra", Token: rig.Expired})
	p := &feedProject{Sandbox: s, t: t, root: stack.Root, garden: s.GardenProject("kubeconfig_path")}
	expired := p.Read(stack.Kubeconfig)
	wantTrouble(t, p.Report("fix"))

	stack.Client.Issue(rig.Expired)
	for range 2 { // the second takes the file out of the backup too
		stack.Apply("-refresh-only")
	}
	stack.Client.Issue(rig.Token{})
	if stack.Outputs()["kubeconfig_path"] != nil {
		t.Fatal("this Terraform does not forget the output")
	}
	// Each command is a new process, as after a restart.
	for range 2 {
		p.Write(stack.Kubeconfig, expired)
		forgotten := wantTrouble(t, p.Report("fix"), report.TerraformFileForgotten)[0]
		wantWording(t, forgotten, "local_file.kubeconfig", "kubeconfig_path")
		if stack.Cluster.WhoIs(t, stack.CurrentToken()) != rig.DefaultSubject {
			t.Fatal("renewals have stopped")
		}
		p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"kubeconfig_path": "./kubeconfig.yaml"})
		p.Remove(rig.TerraformCache)
	}
	stack.Apply()
	wantTrouble(t, p.Report("fix"))
}

func TestGardenRootCountsOnlyForTheEnvironmentWhoseBackendItHas(t *testing.T) {
	t.Parallel()
	dev, prod := rig.NewClient(t), rig.NewClient(t)
	p := newFeedProject(t, feedTokenCode+"terraform {\n  backend \"local\" {}\n}\n", []string{
		"autoApply: true", `backendConfig: {path: "${environment.name}.tfstate"}`, `variables: {mint: "${var.mint}"}`,
	}, "token", "header", "auth")
	p.Edit("project.garden.yml", "[{name: dev}, {name: prod}]", fmt.Sprintf(
		"[{name: dev, variables: {mint: %s}}, {name: prod, variables: {mint: %s}}]",
		rig.JSON(dev.MintCommand()), rig.JSON(prod.MintCommand())))
	p.Init(rig.Terraform, "infra", "-reconfigure", "-backend-config=path=prod.tfstate")
	prod.Issue(rig.Expired)
	p.garden.Deploy("prod")
	prod.Issue(rig.Token{})
	p.Remove(".garden/logs") // as if that was long ago
	cache := p.Read(rig.TerraformCache)

	p.Unwilt("fix", "--env", "dev")
	if dev.Counts().Mints > 0 || p.Read(rig.TerraformCache) != cache {
		t.Fatalf("dev's variables were used with prod's state: %s", rig.JSON(p.Timeline()))
	}
	wantTrouble(t, p.Report("fix", "--env", "prod"))
	d := p.garden.Deploy("prod")
	p.wantWorkingToken(d.Outputs)
	if d.Plans > 0 || dev.Counts().Mints > 0 {
		t.Errorf("Garden made %d plans, and dev minted %d tokens", d.Plans, dev.Counts().Mints)
	}
}

func TestGardenAndUnwiltRunTheSameTerraform(t *testing.T) {
	t.Parallel()
	p, _ := newTokenFeed(t, rig.Expired, []string{`version: "1.4.6"`}, "token", "header", "auth")
	p.garden.Deploy("dev") // the rig stands in for Garden's download
	for path, script := range p.Files("~/.garden/tools") {
		p.Write(path, strings.Replace(script, "exec ", "touch ~/gardens-terraform-ran; exec ", 1))
	}
	wantTrouble(t, p.Report("fix"))
	if !p.Exists("~/gardens-terraform-ran") {
		t.Error("the plan was made by the Terraform on PATH")
	}
	p.wantWorkingToken(p.wantQuietDeploy(p.garden.Deploy, nil))
}
