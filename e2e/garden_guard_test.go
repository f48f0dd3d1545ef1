package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// These tests are about `unwilt guard`, and the two commands that a stop names.

// guard sets the project up as a user would, but for the gateway, which these projects have no use for.
func (p *feedProject) guard() *feedProject {
	p.t.Helper()
	p.Write("unwilt.yaml", "gateway: false\n")
	p.Unwilt("init", "--write", "--yes").OK().Says("unwilt guard", "its next command plans")
	return p
}

// newGuardedFeed is a project with autoApply and the guard, which Garden has applied and cached.
func newGuardedFeed(t *testing.T, code string) *feedProject {
	t.Helper()
	p := newFeedProject(t, code, []string{"autoApply: true"}).guard()
	p.garden.Deploy("dev")
	return p
}

// runOut has Garden's file run out.
func (p *feedProject) runOut() { p.garden.AgeCache(2 * time.Hour) }

// wantStop checks that the guard fails a deploy with these words, before Garden has run any Terraform.
func (p *feedProject) wantStop(d rig.Deployment, words ...string) {
	p.t.Helper()
	if !wasStopped(d) || d.Plans+d.Applies > 0 {
		p.t.Fatalf("want a stop, got %d plans and %d applies:\n%s", d.Plans, d.Applies, d.Log)
	}
	p.wantLogged(d, append(words, report.AllowApplyCommand, report.SkipApplyCommand)...)
}

func (p *feedProject) wantLogged(d rig.Deployment, words ...string) {
	p.t.Helper()
	for _, word := range words {
		if !strings.Contains(d.Log, word) {
			p.t.Errorf("no %q in:\n%s", word, d.Log)
		}
	}
}

// wantApply checks that a deploy has applied once, and got these values.
func (p *feedProject) wantApply(d rig.Deployment, want rig.Outputs) {
	p.t.Helper()
	if d.Applies != 1 || d.Failed {
		p.t.Fatalf("want an apply, got %d:\n%s", d.Applies, d.Log)
	}
	for name, value := range want {
		if d.Outputs[name] != value {
			p.t.Errorf("the deploy got %s = %v, want %v", name, d.Outputs[name], value)
		}
	}
}

func TestGardenIsStoppedByTheTableOnLocalState(t *testing.T) {
	t.Parallel()
	p := newGuardedFeed(t, feedCode)
	p.Write("infra/added.tf", feedAddition)
	p.Edit("infra/main.tf", `"3"`, `"5"`)
	p.runOut()
	p.wantApply(p.garden.Deploy("dev"), rig.Outputs{"nodes": "5"})

	p.Remove("infra/added.tf")
	p.Edit("infra/main.tf", `"15"`, `"16"`)
	p.runOut()
	p.wantStop(p.garden.TryDeploy("dev"), "destroys terraform_data.added", "replaces terraform_data.db")
	if stops := p.Timeline(report.ApplyStopped); len(stops) != 1 || stops[0].Subject != "dev" {
		t.Errorf("the timeline has %+v", stops)
	}

	t.Log("Someone who only wants to deploy gets state's outputs, for one cache lifetime.")
	p.Unwilt("fix", "--skip-apply").OK().Says("garden.apply-waiting")
	p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"engine": "15"})
	p.runOut()
	p.wantStop(p.garden.TryDeploy("dev"))

	t.Log("What is allowed is that one plan, once.")
	p.Unwilt("fix", "--allow-apply").OK().Says("destroys terraform_data.added", "All is well")
	p.Edit("infra/main.tf", `"16"`, `"17"`)
	p.wantStop(p.garden.TryDeploy("dev"), "replaces terraform_data.db")
	p.Edit("infra/main.tf", `"17"`, `"16"`)
	p.wantApply(p.garden.Deploy("dev"), rig.Outputs{"engine": "16"})
	p.root.Apply("-var=engine=15")
	p.runOut()
	p.wantStop(p.garden.TryDeploy("dev"), "replaces terraform_data.db")
	wantHarmlessTerraform(t, p.Sandbox)
}

func TestGardenIsStoppedFromUpdatingSharedStateForAnOlderBranch(t *testing.T) {
	t.Parallel()
	p := newGuardedFeed(t, strings.Replace(feedCode, `"3"`, `"10"`, 1)+newStateServer(t).block())
	wantTrouble(t, p.Report("fix"))
	cache := p.Read(rig.TerraformCache)
	p.Edit("infra/main.tf", `"10"`, `"3"`)
	until := p.garden.ReadCache().ResolvedAt.Add(time.Hour).UTC().Format("15:04")
	warning := wantTrouble(t, p.With("TZ=UTC").Report("fix"), report.GardenApplyWaiting)[0]
	wantWording(t, warning, "dev: from "+until+", Garden's next command updates terraform_data.pool", "The guard will stop it")
	if p.Read(rig.TerraformCache) != cache {
		t.Fatal("the file has changed")
	}
	p.runOut()
	p.wantStop(p.garden.TryDeploy("dev"), "updates terraform_data.pool")

	p.Write("unwilt.yaml", "guard: destroy\n")
	p.wantApply(p.garden.Deploy("dev"), rig.Outputs{"nodes": "3"})
	p.Edit("infra/main.tf", `"15"`, `"16"`)
	p.runOut()
	p.wantStop(p.garden.TryDeploy("dev"), "replaces terraform_data.db")
	p.Write("unwilt.yaml", "guard: off\n")
	p.wantApply(p.garden.Deploy("dev"), rig.Outputs{"engine": "16"})
}

func TestGardenIsStoppedWhereOnlyARefreshShowsTheHarm(t *testing.T) {
	t.Parallel()
	p := newGuardedFeed(t, `resource "local_file" "seed" {
  filename = "seed.txt"
  content  = "seed"
}
resource "terraform_data" "db" { triggers_replace = [local_file.seed.id] }
output "id" { value = terraform_data.db.id }
`)
	p.Remove("infra/seed.txt")
	p.runOut()
	if d := p.garden.Deploy("dev"); d.Applies > 0 {
		t.Fatal("Garden's own plan does not refresh, so it should have found nothing to apply")
	}
	p.Write("infra/added.tf", feedAddition)
	p.runOut()
	p.wantStop(p.garden.TryDeploy("dev"), "replaces terraform_data.db")
}

func TestGardenGoesUnguardedForItsTerraformCommandsAndForATeammate(t *testing.T) {
	t.Parallel()
	p := newGuardedFeed(t, feedCode)
	p.Edit("infra/main.tf", `"15"`, `"16"`)
	p.runOut()
	p.garden.Run("plugins", "terraform", "apply-root", "--", "-auto-approve").OK()
	if engine := p.root.Outputs()["engine"]; engine != "16" {
		t.Fatalf("the engine is %v", engine)
	}

	p.Edit("infra/main.tf", `"16"`, `"17"`)
	p.Remove(filepath.Join(p.Bin, "unwilt"))
	p.wantApply(p.GardenProject().Deploy("dev"), rig.Outputs{"engine": "17"})
}

func TestGardenIsGuardedWithItsOwnFlagsAndShell(t *testing.T) {
	t.Parallel()
	p := newFeedProject(t, feedCode, []string{"autoApply: true", `variables: {engine: "${var.engine}"}`})
	p.Write("garden.env", "engine=15\n")
	p.guard().garden.Deploy("dev")

	flagged := p.garden.WithVariable("engine=16")
	p.wantStop(flagged.TryDeploy("dev"), "replaces terraform_data.db")
	p.Unwilt("fix", "--skip-apply").OK()
	p.wantQuietDeploy(flagged.Deploy, rig.Outputs{"engine": "15"})
	p.Unwilt("fix", "--allow-apply").Says("replaces terraform_data.db")
	p.wantApply(flagged.Deploy("dev"), rig.Outputs{"engine": "16"})

	p.runOut()
	p.wantStop(flagged.With("TF_CLI_ARGS=-replace=terraform_data.pool").TryDeploy("dev"), "replaces terraform_data.pool")
}

func TestGardenIsGuardedInAFreshCloneAndAfterASwitchOfBackend(t *testing.T) {
	t.Parallel()
	dev, prod := newStateServer(t), newStateServer(t)
	s := rig.New(t)
	writeGardenConfig(s, "initRoot: infra", "version: null", "autoApply: true", `backendConfig: {address: "${var.state}"}`)
	s.Write("garden.dev.env", "state="+dev.url)
	s.Write("garden.prod.env", "state="+prod.url)
	s.Write("infra/main.tf", feedCode+"terraform {\n  backend \"http\" {}\n}\nresource \"null_resource\" \"a\" {}\n")
	rig.Providers(t)
	rig.Binary(t)
	p := (&feedProject{Sandbox: s, t: t, garden: s.GardenProject()}).guard()
	p.wantApply(p.garden.Deploy("prod"), nil)
	p.Edit("infra/main.tf", `"15"`, `"16"`)
	p.wantApply(p.garden.Deploy("dev"), rig.Outputs{"engine": "16"})

	before := prod.current()
	p.wantStop(p.garden.TryDeploy("prod"), "in prod", "replaces terraform_data.db", "--allow-apply --env prod")
	p.Remove("infra/.terraform")
	p.wantStop(p.garden.TryDeploy("prod"), "replaces terraform_data.db")
	if prod.current() != before || strings.Contains(rig.JSON(p.TerraformCalls()), prod.url) {
		t.Error("prod's state has changed, or its backend's settings were on a command line")
	}
	p.Unwilt("fix", "--skip-apply", "--env", "prod").OK()
	if d := p.garden.Deploy("prod"); d.Applies > 0 || d.Outputs["engine"] != "15" {
		t.Errorf("got %v after %d applies", d.Outputs, d.Applies)
	}
}

func TestTheGuardInitialisesABackendBeforeItLooksForTheWorkspace(t *testing.T) {
	t.Parallel()
	p := newFeedProject(t, feedCode+kubernetesBackend(t), []string{"autoApply: true", "workspace: dev"})
	p.Unwilt("guard").OK()
	if workspaces := p.root.Run("workspace", "list").OK().Stdout; strings.Contains(workspaces, "dev") {
		t.Fatalf("the guard has made a workspace: %s", workspaces)
	}
	p.root.Run("workspace", "new", "dev").OK()
	p.root.Apply("-var=engine=16")
	p.Remove("infra/.terraform")
	p.Unwilt("guard").Exits(1).Says("replaces terraform_data.db")
}

func TestTheGuardSaysWhyItCannotPlanAndPasses(t *testing.T) {
	t.Parallel()
	config := func(setting string) func(*feedProject) {
		return func(p *feedProject) { p.Edit("project.garden.yml", "initRoot: infra", "initRoot: infra\n    "+setting) }
	}
	for name, c := range map[string]struct {
		spoil func(*feedProject)
		cause string
	}{
		"a plan that fails":          {func(p *feedProject) { p.Write("infra/b.tf", `output "b" { value = var.nope }`) }, "b.tf:1"},
		"a workspace that is secret": {config("workspace: ${secrets.name}"), "workspace of the terraform provider"},
		"a variable that is secret":  {config(`variables: {engine: "${secrets.engine}"}`), "variable engine of the terraform provider"},
		"a backend that is secret":   {config(`backendConfig: {path: "${secrets.path}"}`), "backendConfig"},
		"a config that does not parse": {
			func(p *feedProject) { p.Write("project.garden.yml", p.Read("project.garden.yml")+"  - [\n") }, "project.garden.yml",
		},
		"no Terraform": {
			func(p *feedProject) {
				p.Env["PATH"] = p.Bin
				p.Remove(filepath.Join(p.Bin, "terraform"))
				p.Remove(filepath.Join(p.Bin, "tofu"))
			}, "neither terraform nor tofu is on PATH",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newFeedProject(t, feedCode, []string{"autoApply: true"})
			p.root.Apply("-var=engine=16")
			p.Unwilt("guard").Exits(1).Says("replaces terraform_data.db")
			c.spoil(p)
			p.Unwilt("guard", "--env", "dev").OK().Says(c.cause, "as it would without unwilt")
		})
	}
}

func TestTheGuardRunsNothingWhereGardenDoesNotApply(t *testing.T) {
	t.Parallel()
	p := newFeedProject(t, feedCode, []string{`autoApply: ${environment.name == "dev"}`})
	p.root.Apply("-var=engine=16")
	if said := p.Unwilt("guard", "--env", "prod").OK().Output(); said != "" || len(p.TerraformCalls()) > 0 {
		t.Errorf("it said %q, and ran %v", said, p.TerraformCalls())
	}
}

func TestGardenThatWasReloadedIsStoppedWhereNoPlanCanBeMade(t *testing.T) {
	t.Parallel()
	p := newGuardedFeed(t, feedCode)
	running := p.garden.Serve()
	running.Deploy("dev")
	p.Report("fix")
	p.root.Apply("-var=engine=16")
	p.Report("fix")
	running.WaitForReloads(1)
	p.runOut()

	// Only the guard's plans have -out.
	wrapper := filepath.Join(p.Bin, "terraform")
	original := p.Script(wrapper+"-original", p.Read(wrapper))
	p.Script(wrapper, `case "$*" in *-out=*) echo "Error: no room" >&2; exit 1; esac; exec `+report.ShellWord(original)+` "$@"`)
	p.wantStop(running.TryDeploy("dev"), "no room", "had not reloaded it")
	p.Unwilt("fix", "--allow-apply").Says("no room")
	running.WaitForReloads(2)
	p.wantApply(running.Deploy("dev"), rig.Outputs{"engine": "15"})
}

func TestAllowApplyAsksOnATerminal(t *testing.T) {
	t.Parallel()
	p := newFeedProject(t, feedCode, []string{"autoApply: true"})
	p.root.Apply()
	p.garden.WriteCache("dev", p.root.Outputs(), time.Now())
	p.Edit("infra/main.tf", `"15"`, `"16"`)
	answer := func(line string) rig.Result {
		return p.Stdin(line).Run(rig.Need(t, "script"), "-qec", "unwilt fix --allow-apply", os.DevNull)
	}
	p.Unwilt("fix", "--allow-apply", "--dry-run").Says("replaces terraform_data.db", "Would delete")
	answer("n\n").Exits(2).Says("replaces terraform_data.db", "[y/N]", "nothing was changed")
	if p.Unwilt("guard").Exits(1); !p.Exists(rig.TerraformCache) {
		t.Fatal("the file is gone")
	}
	answer("y\n").OK()
	if p.Unwilt("guard").OK(); p.Exists(rig.TerraformCache) {
		t.Error("the file is still there")
	}
}
