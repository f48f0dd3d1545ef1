package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// These tests show that under autoApply Garden applies when it would have, and that the person is told of it.

func TestGardenThatRunsIsReloadedOnlyBehindTheGuard(t *testing.T) {
	t.Parallel()
	for name, guarded := range map[string]bool{"with the guard": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newFeedProject(t, feedCode, []string{"autoApply: true"})
			if guarded {
				p.guard()
			}
			running, look := p.garden.Serve(), feedByService(p)
			look()
			running.Deploy("dev")
			wantTrouble(t, look())
			p.root.Apply("-var=engine=16")
			if !guarded {
				stale := wantTrouble(t, look(), report.GardenProcessStale, report.TerraformCheckoutBehind)[0]
				wantWording(t, stale, "still holds the old engine", "Restart it", "unwilt init --write")
				p.runOut()
				p.wantQuietDeploy(running.Deploy, rig.Outputs{"engine": "15"})
				return
			}
			wantTrouble(t, look(), report.TerraformCheckoutBehind)
			p.WaitForEvents(report.GardenReloaded, 1)
			p.runOut()
			p.wantStop(running.TryDeploy("dev"), "replaces terraform_data.db")
			p.Unwilt("fix", "--skip-apply").OK()
			p.wantQuietDeploy(running.Deploy, rig.Outputs{"engine": "16"})
		})
	}
}

func TestAGardenThatWouldNotRunThisGuardIsNotReloaded(t *testing.T) {
	t.Parallel()
	s := newCachedProject(t)
	writeGardenConfig(s, "initRoot: .", "autoApply: true")
	addGuard(s)
	rig.Binary(t)
	guarded := s.Garden()
	others := []*rig.Garden{s.With("PATH=/usr/bin:/bin").Garden(), s.With("UNWILT_STATE_DIR=" + s.Temp).Garden()}
	s.Report("fix")
	setURLInState(s, "two")
	stale := rig.Findings(s.Report("fix"), report.GardenProcessStale)
	if len(guarded.Reloads()) != 1 || len(stale) != 2 || len(others[0].Reloads())+len(others[1].Reloads()) > 0 {
		t.Errorf("want one reload and two findings, got %+v\n%s", stale, rig.JSON(s.Timeline()))
	}
}

func TestGardenWithFlagsOfItsOwnGetsNoFileMadeForIt(t *testing.T) {
	t.Parallel()
	p := newFeedProject(t, feedCode, []string{"autoApply: true", `variables: {engine: "${var.engine}"}`})
	p.Write("garden.env", "engine=15\n")
	running := p.garden.WithVariable("engine=16").Serve()
	running.Deploy("dev")
	p.runOut()
	cache := p.Read(rig.TerraformCache)
	p.Report("fix")
	p.root.Apply("-var=engine=16", "-var=nodes=10")
	if r := p.Report("fix"); len(rig.Findings(r, report.GardenProcessStale)) != 1 || p.Read(rig.TerraformCache) != cache {
		t.Fatalf("want a finding and the file as it was, got %s", rig.JSON(r.Findings))
	}
	p.wantQuietDeploy(running.Deploy, rig.Outputs{"engine": "16"})
}

func TestGardenAppliesWhenItsFileRunsOutThoughATokenIsServed(t *testing.T) {
	t.Parallel()
	p, client := newFeedProject(t, feedTokenCode+`resource "terraform_data" "pull_secret" { input = local.token }
resource "terraform_data" "firewall" { input = file("allow.txt") }
output "allow" { value = terraform_data.firewall.output }
output "in_secret" { value = terraform_data.pull_secret.output }
`, []string{"autoApply: true"}, "token", "header", "auth", "allow", "in_secret"), rig.NewClient(t)
	p.Write("infra/allow.txt", "office")
	p.root.SetVar("mint", client.MintCommand())
	client.Issue(rig.Expired)
	p.guard().garden.Deploy("dev")
	client.Issue(rig.Token{})
	p.garden.AgeCache(50 * time.Minute)
	dated := p.garden.ReadCache().ResolvedAt

	p.Write("infra/allow.txt", "office and home")
	wantWording(t, wantTrouble(t, p.Report("fix"), report.GardenApplyWaiting)[0], "updates terraform_data.firewall")
	p.wantWorkingToken(p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"allow": "office"}))
	if now := p.garden.ReadCache().ResolvedAt; !now.Equal(dated) {
		t.Fatalf("the file's time went from %s to %s", dated, now)
	}

	p.garden.AgeCache(11 * time.Minute)
	wantTrouble(t, p.Report("fix"))
	d := p.garden.Deploy("dev")
	p.wantApply(d, rig.Outputs{"allow": "office and home", "in_secret": p.wantWorkingToken(d.Outputs)})
}

func TestGardenGetsNoFileKeptAliveWhileAModuleIsNotInitialised(t *testing.T) {
	t.Parallel()
	for _, autoApply := range []string{"true", "false"} {
		t.Run("autoApply "+autoApply, func(t *testing.T) {
			t.Parallel()
			p, client := newTokenFeed(t, rig.Expired, []string{"autoApply: " + autoApply}, "token", "header", "auth")
			p.garden.WriteCache("dev", p.root.Outputs(), time.Now())
			client.Issue(rig.Token{Lifetime: time.Hour, Age: time.Hour - 8*time.Second})
			p.Report("fix")
			rig.Eventually(t, "the renewed token to end", func() bool {
				return !p.Report("status").Healthy
			})
			client.Issue(rig.Token{})
			p.Write("infra/m/main.tf", "")
			p.Write("infra/pulled.tf", `module "m" { source = "./m" }`)
			p.garden.AgeCache(50 * time.Minute)
			cache := p.Read(rig.TerraformCache)

			failed := rig.Findings(p.Report("fix"), report.CredentialRenewalFailed)
			if len(failed) != 1 || failed[0].Run != "terraform -chdir=infra init && unwilt fix" || p.Read(rig.TerraformCache) != cache {
				t.Fatalf("want the file as it was, and the advice to initialise; got %+v", failed)
			}
			p.Sh(failed[0].Run).OK()
			p.wantWorkingToken(p.wantQuietDeploy(p.garden.Deploy, nil))
		})
	}
}

func TestGardenAppliesANewOutputInAFreshCloneOfSharedState(t *testing.T) {
	t.Parallel()
	p := newFeedProject(t, feedCode+newStateServer(t).block(), []string{"autoApply: true"}).guard()
	p.colleague().Apply()
	p.Write("infra/new.tf", `output "new" { value = "added" }`)
	if r := p.Report("fix"); r.Verdict != report.VerdictOK || p.Exists(rig.TerraformCache) || strings.Contains(rig.JSON(r), "Pull") {
		t.Fatalf("want no file and no warning, got %s", rig.JSON(r))
	}
	p.wantApply(p.garden.Deploy("dev"), rig.Outputs{"new": "added"})
}

func TestGardenAppliesAgainAfterItsRootWasDestroyed(t *testing.T) {
	t.Parallel()
	p := newFeedProject(t, feedCode, []string{"autoApply: true"})
	p.garden.Serve().Deploy("dev")
	wantTrouble(t, p.Report("fix"))
	p.garden.Run("plugins", "terraform", "destroy-root", "--", "-auto-approve").OK()
	if r := p.Report("fix"); len(rig.Findings(r, report.GardenProcessStale)) != 1 || p.Exists(rig.TerraformCache) {
		t.Fatalf("want a finding and no file, got %s", rig.JSON(r.Findings))
	}
	p.wantApply(p.garden.Deploy("dev"), rig.Outputs{"engine": "15"})
}

// newFreshnessProject is the GKE stack with a token in an output too. Garden has deployed it with tokens that have
// since ended, and `https://` has been edited out of another output.
func newFreshnessProject(t *testing.T, deploy func(*feedProject) rig.Deployment) (*feedProject, *rig.GKEAuth) {
	t.Helper()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{Dir: "infra", Unapplied: true})
	s.Write("infra/token.tf", "output \"token\" {\n  value = module.gke_auth.token\n  sensitive = true\n}\n")
	rig.Binary(t)
	p := &feedProject{Sandbox: s, t: t, root: stack.Root, garden: s.GardenProject("token", "gcp_repository_url")}
	stack.Client.Issue(rig.Token{Age: 50 * time.Minute}) // due, and still good for Garden's own set-up
	deploy(p)
	stack.Client.Issue(rig.Token{})
	p.Edit("infra/main.tf", `"https://europe`, `"europe`)
	return p, stack
}

func (p *feedProject) wantAllFresh(stack *rig.GKEAuth, old string, outputs rig.Outputs) {
	p.t.Helper()
	for where, token := range map[string]string{"kubeconfig": stack.CurrentToken(), "output": fmt.Sprint(outputs["token"])} {
		if token == old || stack.Cluster.WhoIs(p.t, token) != rig.DefaultSubject {
			p.t.Errorf("the %s has no renewed token", where)
		}
	}
	if url := outputs["gcp_repository_url"]; url != "europe-north1-docker.pkg.dev/demo/apps" {
		p.t.Errorf("the deploy got %v", url)
	}
}

func TestGardenGetsFreshValuesWithNoConfiguration(t *testing.T) {
	t.Parallel()
	p, stack := newFreshnessProject(t, func(p *feedProject) rig.Deployment { return p.garden.Deploy("dev") })
	old := stack.CurrentToken()
	wantTrouble(t, p.Report("fix"))
	p.wantAllFresh(stack, old, p.wantQuietDeploy(p.garden.Deploy, nil))
}

func TestGardenThatIsOlderThanItsCacheGetsFreshValues(t *testing.T) {
	t.Parallel()
	var running *rig.RunningGarden
	p, stack := newFreshnessProject(t, func(p *feedProject) rig.Deployment {
		p.guard()
		running = p.garden.With("UNWILT_KUBECONFIG=" + p.Path(liveKubeconfig)).Serve()
		return running.Deploy("dev")
	})
	old := stack.CurrentToken()
	p.runOut()
	wantTrouble(t, p.Report("fix"))
	running.WaitForReloads(1)
	d := running.Deploy("dev")
	p.wantApply(d, nil)
	p.wantAllFresh(stack, old, d.Outputs)
	wantTrouble(t, p.Report("fix"))
}

func TestGardenThatRunsWithNoFileIsNotCalledFreshAfterAnEdit(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*feedProject){
		"after its first hour":                   (*feedProject).runOut,
		"after a command in another environment": func(p *feedProject) { p.garden.Deploy("prod") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newFeedProject(t, feedCode, []string{"autoApply: true", "workspace: ${environment.name}"})
			p.garden.Serve().Deploy("dev")
			wantTrouble(t, p.Report("fix"))
			lose(p)
			p.Edit("infra/main.tf", "https://one", "two")
			wantWording(t, wantTrouble(t, p.Report("fix"), report.GardenProcessStale)[0], "still holds the old url")
		})
	}
}

func TestGardenIsWarnedAndStoppedAfterAnApplyOvernight(t *testing.T) {
	t.Parallel()
	p := newGuardedFeed(t, feedCode+newStateServer(t).block())
	p.runOut()
	p.colleague().Apply("-var=engine=16")
	if verdict := p.Report("status").Verdict; verdict != report.VerdictUnchecked {
		t.Errorf("before any plan, the verdict is %s", verdict)
	}
	behind := wantTrouble(t, p.Report("fix"), report.TerraformCheckoutBehind)[0]
	wantWording(t, behind, "dev: Garden's next command replaces terraform_data.db", "Pull", "The guard will stop it")
	p.wantStop(p.garden.TryDeploy("dev"), "replaces terraform_data.db")
}

func TestGardenGetsAnEditOfAFileThatTheCodeReads(t *testing.T) {
	t.Parallel()
	const code = `output "text" { value = templatefile("${path.module}/a.tftpl", {}) }
output "list" { value = join(",", [for f in fileset(path.module, "lists/*.yaml") : yamldecode(file(f)).name]) }
`
	for _, autoApply := range []bool{true, false} {
		t.Run(fmt.Sprint("autoApply ", autoApply), func(t *testing.T) {
			t.Parallel()
			p := newFeedProject(t, code, []string{fmt.Sprint("autoApply: ", autoApply)})
			p.Write("infra/a.tftpl", "one")
			p.Write("infra/lists/a.yaml", "name: a")
			p.root.Apply()
			p.garden.Deploy("dev")
			p.Watch()
			p.Write("infra/a.tftpl", "two")
			if !autoApply {
				p.WaitForEvents(report.GardenEvicted, 1)
				return
			}
			p.WaitForEvents(report.GardenCorrected, 1)
			p.Write("infra/lists/b.yaml", "name: b")
			p.WaitForEvents(report.GardenCorrected, 2)
			p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"text": "two", "list": "a,b"})
		})
	}
}

func TestGardenGetsAnEditThatIsNoNewerThanItsFile(t *testing.T) {
	t.Parallel()
	for name, earlier := range map[string]time.Duration{"of the same time": 0, "from during the apply": 10 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newAppliedFeed(t, feedCode)
			p.Edit("infra/main.tf", "https://one", "two")
			cache, err := os.Stat(p.garden.CacheFile())
			if err == nil {
				err = os.Chtimes(p.Path("infra/main.tf"), time.Time{}, cache.ModTime().Add(-earlier))
			}
			if err != nil {
				t.Fatal(err)
			}
			wantTrouble(t, p.Report("fix"))
			p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"url": "two"})
		})
	}
}

func TestGardenGetsAnEditedOutputOnlyWithItsOwnVariables(t *testing.T) {
	t.Parallel()
	const code = "variable \"env\" { default = \"prod\" }\noutput \"url\" { value = \"https://${var.env}\" }\n"
	const flags = "TF_CLI_ARGS_plan=-var-file=dev.tfvars"
	for name, c := range map[string]struct {
		// inGarden and inUnwilt are in the shell of each.
		inGarden, inUnwilt string
		leftOver           bool
		want               string
	}{
		"from the shell":             {inGarden: flags, inUnwilt: flags, want: "dev"},
		"from Garden's shell alone":  {inGarden: flags, inUnwilt: "A=", want: "https://dev"},
		"beside a file of old times": {inGarden: "TF_VAR_env=dev", inUnwilt: "TF_VAR_env=dev", leftOver: true, want: "dev"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newFeedProject(t, code, []string{"autoApply: true"})
			p.Write("infra/dev.tfvars", `env = "dev"`)
			if c.leftOver {
				p.Write("infra/garden.tfvars.json", `{"env": "old"}`)
			}
			p.root.Apply("-var-file=dev.tfvars")
			garden := p.garden.With(c.inGarden)
			garden.Deploy("dev")
			p.Edit("infra/main.tf", "https://", "")
			if r := p.With(c.inUnwilt).Report("fix"); (r.Verdict == report.VerdictOK) != (c.want == "dev") {
				t.Errorf("the verdict is %s: %s", r.Verdict, rig.JSON(r.Findings))
			}
			p.wantQuietDeploy(garden.Deploy, rig.Outputs{"url": c.want})
		})
	}
}

func TestGardenWarningsNameTheirEnvironment(t *testing.T) {
	t.Parallel()
	p := newFeedProject(t, feedCode, []string{"autoApply: true", "workspace: ${environment.name}"})
	p.garden.Deploy("prod")
	p.Edit("infra/main.tf", `"15"`, `"16"`)
	waiting := wantTrouble(t, p.Report("fix"), report.GardenApplyWaiting)[0]
	wantWording(t, waiting, "prod: from ", "replaces terraform_data.db", "Nothing will stop it")

	p.Unwilt("fix", "--allow-apply")
	if d := p.garden.Deploy("prod"); d.Applies > 0 {
		t.Fatal("a word on dev's apply has moved prod's")
	}
	p.Sh(waiting.Run).OK()
	p.wantApply(p.garden.Deploy("prod"), rig.Outputs{"engine": "16"})
}

func TestATokenThatAnActionsNextRunRenewsIsNoFault(t *testing.T) {
	t.Parallel()
	s, client := rig.New(t), rig.NewClient(t)
	writeGardenConfig(s, "autoApply: true")
	s.Write("db/garden.yml", "kind: Deploy\ntype: terraform\nname: db\n---\nkind: Deploy\ntype: exec\nname: api\n"+
		"spec: {deployCommand: [deploy, '${actions.deploy.db.outputs.token}']}\n")
	s.Write("db/main.tf", feedTokenCode)
	root := s.Init(rig.Terraform, "db")
	root.SetVar("mint", client.MintCommand())
	client.Issue(rig.Expired)
	root.Apply()
	wantQuiet(t, s.Report("fix"))

	s.Edit("project.garden.yml", "autoApply: true", "autoApply: false")
	wantTrouble(t, s.Report("fix"), report.GardenOutputExpired)
}

func TestGardenFileFromBeforeTheProjectWasMovedIsPassedOver(t *testing.T) {
	t.Parallel()
	p := newAppliedFeed(t, feedCode)
	p.Write("infra/main.tf", "# A comment.\n"+feedCode)
	wantTrouble(t, p.Report("fix"))
	moved := p.Project + "-moved"
	if err := os.Rename(p.Project, moved); err != nil {
		t.Fatal(err)
	}
	wantTrouble(t, p.In(moved).Report("status"))
	if r := p.In(moved).Report("fix"); r.Verdict != report.VerdictOK {
		t.Errorf("got %s", rig.JSON(r))
	}
}
