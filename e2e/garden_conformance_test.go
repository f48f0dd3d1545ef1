package e2e

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/rig"
)

// These tests run no unwilt. They pin the behaviour of Garden that unwilt relies on, and since `make test` runs
// them against the stand-in and `make test-garden` against Garden, they keep the two alike.

const conformanceCode = `variable "url" { default = "one" }
resource "terraform_data" "app" { input = var.url }
output "url" { value = terraform_data.app.output }
`

// conformanceProject has the environments dev and prod, and an applied root whose output url is "one".
type conformanceProject struct {
	*rig.Sandbox
	t      *testing.T
	root   *rig.Root
	garden *rig.GardenProject
}

func newConformanceProject(t *testing.T, settings ...string) *conformanceProject {
	t.Helper()
	s := rig.New(t)
	s.Write("project.garden.yml", `apiVersion: garden.io/v2
kind: Project
name: demo
variables: {root: ./infra, host: shared}
environments: [{name: dev}, {name: prod, variables: {host: own}}]
providers:
  - name: terraform
    initRoot: ${var.root}
    `+strings.Join(settings, "\n    ")+"\n")
	s.Write("infra/main.tf", conformanceCode)
	root := s.Init(rig.Terraform, "infra")
	root.Apply()
	return &conformanceProject{Sandbox: s, t: t, root: root, garden: s.GardenProject("url")}
}

func (p *conformanceProject) want(what string, d rig.Deployment, url string, plans, applies int) {
	p.t.Helper()
	if d.Outputs["url"] != url || d.Plans != plans || d.Applies != applies {
		p.t.Fatalf("%s: got %v after %d plans and %d applies, want %q after %d and %d\n%s",
			what, d.Outputs, d.Plans, d.Applies, url, plans, applies, d.Log)
	}
}

func (p *conformanceProject) writeCache(url string, age time.Duration) {
	p.t.Helper()
	p.garden.WriteCache("dev", rig.Outputs{"url": url}, time.Now().Add(-age))
}

func (p *conformanceProject) statCache() os.FileInfo {
	p.t.Helper()
	info, err := os.Stat(p.garden.CacheFile())
	if err != nil {
		p.t.Fatal(err)
	}
	return info
}

// wantCalls checks Garden's runs of Terraform.
func (p *conformanceProject) wantCalls(want ...string) {
	p.t.Helper()
	var got []string
	for _, call := range p.garden.TerraformCalls() {
		got = append(got, strings.ReplaceAll(strings.Join(call.Args, " "), p.Project+"/", ""))
	}
	if !slices.Equal(got, want) {
		p.t.Errorf("Garden ran:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (p *conformanceProject) waitForLog(command, text string) {
	p.t.Helper()
	rig.Eventually(p.t, text+" in the log of "+command, func() bool {
		for path, content := range p.Files(".garden/logs") {
			if strings.Contains(path, "/"+command+".debug.") && strings.Contains(content, text) {
				return true
			}
		}
		return false
	})
}

func TestGardenItselfUsesAForeignCacheFileAndLeavesItAlone(t *testing.T) {
	t.Parallel()
	p := newConformanceProject(t, "version: null", "autoApply: true", "preInit: {runScript: touch pre-init}")
	p.root.Apply("-var=url=two")
	more := []any{"日本 🌱", "${var.host}", -1, 0.5, nil, rig.Outputs{"7": true}}
	outputs := rig.Outputs{"url": "foreign", "more": more}
	file := p.garden.WriteCache("dev", outputs, time.Now().Add(-50*time.Minute))
	content, written := p.Read(file), p.statCache()

	p.garden = p.GardenProject()
	d := p.garden.Deploy("dev")
	if rig.JSON(d.Outputs) != rig.JSON(outputs) {
		t.Errorf("the deploy got %v", d.Outputs)
	}
	p.wantCalls()
	if p.Read(file) != content || !p.statCache().ModTime().Equal(written.ModTime()) || p.Exists("pre-init") {
		t.Error("a hit rewrote the file, or ran preInit")
	}
	p.waitForLog("deploy", "Starting command run in environment dev.default")
}

func TestGardenItselfAppliesOnAMissAndCachesInPlace(t *testing.T) {
	t.Parallel()
	p := newConformanceProject(t, "version: null", "autoApply: true", "preInit: {runScript: touch pre-init}")
	p.root.Apply("-var=url=two")
	p.writeCache("two", 61*time.Minute)
	old, start := p.statCache(), time.Now()

	p.want("the outside apply is undone", p.garden.Deploy(""), "one", 1, 1)
	p.wantCalls("validate -json", "plan -detailed-exitcode -input=false -refresh=false -lock=false",
		"apply -auto-approve -input=false", "output -json")
	cache := p.garden.ReadCache()
	hash := p.garden.ConfigHash("dev")
	if cache.ConfigHash != hash || cache.Outputs["url"] != "one" || cache.ResolvedAt.Before(start) {
		t.Errorf("it cached %+v", cache)
	}
	if !os.SameFile(old, p.statCache()) || !p.Exists("pre-init") || len(p.TerraformCalls()) > 0 {
		t.Error("want the same file, preInit run, and none of Garden's runs taken for unwilt's")
	}
	p.waitForLog("deploy", "Provider ready")
}

func TestGardenItselfJudgesACacheFileByHashAgeAndShape(t *testing.T) {
	t.Parallel()
	p := newConformanceProject(t, "version: null")
	running := p.garden.With("GARDEN_CACHE_TTL=600").Serve()
	changeFile := func(old, replacement string) {
		p.writeCache("foreign", 0)
		p.Edit(p.garden.CacheFile(), old, replacement)
	}
	for _, c := range []struct {
		name  string
		write func()
		isHit bool
	}{
		{"within the TTL", func() { p.writeCache("foreign", 5*time.Minute) }, true},
		{"from the future", func() { p.writeCache("foreign", -time.Hour) }, true},
		{"past the TTL", func() { p.writeCache("foreign", 11*time.Minute) }, false},
		{"with another hash", func() { changeFile(p.garden.ConfigHash("dev"), strings.Repeat("f", 64)) }, false},
		{"with an unknown field", func() { changeFile("cached", "cashed") }, false},
		{"with a wrong count of fields", func() { changeFile("{\x05", "{\x04") }, false},
		{"with nothing in it", func() { p.Write(p.garden.CacheFile(), "") }, false},
		{"with a number beyond 2^53", func() {
			p.garden.WriteCache("dev", rig.Outputs{"url": "foreign", "id": 1e17}, time.Now())
		}, false},
	} {
		c.write()
		running.Reload()
		if c.isHit {
			p.want("a file "+c.name, running.Deploy("dev"), "foreign", 0, 0)
		} else {
			p.want("a file "+c.name, running.Deploy("dev"), "one", 1, 0)
		}
	}
}

func TestGardenItselfWithoutAutoApplyCachesOnlyAStackWithNoDiff(t *testing.T) {
	t.Parallel()
	p := newConformanceProject(t, "version: null")
	running := p.garden.Serve()
	p.root.Apply("-var=url=two")
	p.want("with a diff", running.Deploy("dev"), "two", 1, 0)
	p.want("again, from memory", running.Deploy("dev"), "two", 0, 0)

	p.Write("infra/more.tf", `variable "unset" {}`)
	running.Reload()
	p.want("with a plan that fails", running.Deploy("dev"), "two", 1, 0)
	if p.Exists(rig.TerraformCache) {
		t.Fatal("it cached a stack that is not up to date")
	}

	p.Remove("infra/more.tf")
	p.root.Apply()
	running.Reload()
	p.want("with no diff", running.Deploy("dev"), "one", 1, 0)
	if p.garden.ReadCache().Outputs["url"] != "one" {
		t.Errorf("it cached %+v", p.garden.ReadCache())
	}
}

func TestGardenItselfResolvesAgainOnlyOnTheCommandAfterAReload(t *testing.T) {
	t.Parallel()
	p := newConformanceProject(t, "version: null", "autoApply: true")
	running := p.garden.Serve()
	p.writeCache("first", 0)
	p.want("the first deploy", running.Deploy("dev"), "first", 0, 0)
	p.waitForLog("serve", "Starting command run in environment dev.default")

	p.writeCache("second", 0)
	p.want("with a newer file", running.Deploy("dev"), "first", 0, 0)
	p.Remove(rig.TerraformCache)
	p.want("with no file", running.Deploy("dev"), "first", 0, 0)

	running.Reload()
	p.writeCache("third", 0)
	p.want("with a file written after the reload", running.Deploy("dev"), "third", 0, 0)
	p.wantCalls()

	running.Reload()
	p.Remove(rig.TerraformCache)
	p.root.Apply("-var=url=two")
	p.want("with a file deleted after the reload", running.Deploy("dev"), "one", 1, 1)
}

func TestGardenItselfKeepsItsOutputsPastTheTTLWhileItRuns(t *testing.T) {
	t.Parallel()
	p := newConformanceProject(t, "version: null", "autoApply: true")
	running := p.garden.With("GARDEN_CACHE_TTL=1").Serve()
	p.want("the first deploy", running.Deploy("dev"), "one", 1, 0)
	resolvedAt := p.garden.ReadCache().ResolvedAt
	p.root.Apply("-var=url=two")
	rig.Eventually(t, "the TTL to pass", func() bool { return time.Since(resolvedAt) > 2*time.Second })
	p.want("past the TTL", running.Deploy("dev"), "one", 0, 0)
	running.Reload()
	p.want("past the TTL, after a reload", running.Deploy("dev"), "one", 1, 1)
}

func TestGardenItselfResolvesAgainAfterAnEditOfItsConfig(t *testing.T) {
	t.Parallel()
	p := newConformanceProject(t, "version: null", "autoApply: true")
	p.Write("api/garden.yml", "kind: Run\ntype: exec\nname: api\nspec: {command: [\"true\"]}\n")
	running := p.garden.Serve()
	p.want("the first deploy", running.Deploy("dev"), "one", 1, 0)
	for _, file := range []string{"project.garden.yml", "api/garden.yml"} {
		p.writeCache(file, 0)
		p.Write(file, p.Read(file)+"# a comment\n")
		// Garden's watcher waits for the file to settle.
		rig.Eventually(t, "Garden to see the edit of "+file, func() bool {
			return running.Deploy("dev").Outputs["url"] == file
		})
	}
}

func TestGardenItselfGivesEachEnvironmentItsWorkspaceAndVariables(t *testing.T) {
	t.Parallel()
	// With no version, Garden takes its own Terraform, and the default is part of the hash.
	p := newConformanceProject(t, `autoApply: ${local.env.APPLY || false}`, "workspace: ${environment.name}",
		"environments: [dev, prod]", `variables: {url: "${var.host}/é?a&b"}`)
	p.garden = p.garden.With("APPLY=true")
	running := p.garden.Serve()
	p.want("dev", running.Deploy("dev"), "shared/é?a&b", 1, 1)
	p.wantCalls("init", "workspace list", "workspace new dev", "validate -json",
		"plan -detailed-exitcode -input=false -refresh=false -lock=false -var-file infra/garden.tfvars.json",
		"apply -auto-approve -input=false -var-file infra/garden.tfvars.json", "output -json")
	p.want("prod", running.Deploy("prod"), "own/é?a&b", 1, 1)
	p.want("dev again, from memory", running.Deploy("dev"), "shared/é?a&b", 0, 0)
	const selected = "infra/.terraform/environment"
	if p.garden.ReadCache().ConfigHash != p.garden.ConfigHash("prod") || p.Read(selected) != "prod" {
		t.Errorf("want the one file and the root left to prod, got %+v", p.garden.ReadCache())
	}

	running.Reload()
	p.want("dev after a reload, with prod's file", running.Deploy("dev"), "shared/é?a&b", 1, 0)
	if p.Read("infra/garden.tfvars.json") != `{"url":"shared/é?a&b"}` || p.Read(selected) != "dev" {
		t.Error("want dev's variables and workspace in the root")
	}
}

func TestGardenItselfReconfiguresTheBackendOnASwitch(t *testing.T) {
	t.Parallel()
	p := newConformanceProject(t, "version: null", "autoApply: true",
		`backendConfig: {path: "${environment.name}.tfstate"}`)
	p.Remove("infra/terraform.tfstate")
	p.Write("infra/backend.tf", "terraform {\n  backend \"local\" {}\n}\n")
	p.Init(rig.Terraform, "infra", "-backend-config=path=dev.tfstate").Apply()
	running := p.garden.Serve()
	p.want("dev", running.Deploy("dev"), "one", 1, 0)
	p.want("prod", running.Deploy("prod"), "one", 1, 1)
	const plan = "plan -detailed-exitcode -input=false -refresh=false -lock=false"
	p.wantCalls("validate -json", plan, "output -json",
		"init -backend-config path=prod.tfstate -reconfigure", plan, "apply -auto-approve -input=false", "output -json")
}

func TestGardenItselfFailsADeployAndTriesAgainOnTheNext(t *testing.T) {
	t.Parallel()
	p := newConformanceProject(t, "version: null", "autoApply: true")
	running := p.garden.Serve()
	p.Write("infra/more.tf", `variable "unset" {}`)
	d := running.TryDeploy("dev")
	if !d.Failed || d.Plans != 1 || d.Applies != 1 || p.Exists(rig.TerraformCache) {
		t.Fatalf("want a failed plan followed by a failed apply, and no file; got %+v", d)
	}
	p.Remove("infra/more.tf")
	p.want("with no reload", running.Deploy("dev"), "one", 1, 0)

	p.garden.WriteCache("dev", rig.Outputs{"other": "one"}, time.Now())
	running.Reload()
	d = running.TryDeploy("dev")
	if !d.Failed || d.Plans != 0 {
		t.Errorf("want a file that lacks an output to fail the deploy; got %+v", d)
	}
}

func TestGardenItselfAnswersOnlyKnownCommandsWithTheRightKey(t *testing.T) {
	t.Parallel()
	running := newConformanceProject(t, "version: null").garden.Serve()
	for _, c := range []struct {
		key, command string
		want         int
	}{
		{"wrong", "reload", http.StatusUnauthorized},
		{running.Key, "unheard-of", http.StatusNotFound},
		{running.Key, "reload", http.StatusOK},
	} {
		body := strings.NewReader(`{"command":"` + c.command + `"}`)
		response, err := http.Post(running.URL+"/api?key="+c.key, "application/json", body)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != c.want {
			t.Errorf("%s: got %d, want %d", c.command, response.StatusCode, c.want)
		}
	}
	running.WaitForReloads(1)
}

func TestGardenItselfAlwaysAppliesAStackThatReadsAToken(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{Dir: "infra"})
	token := stack.CurrentToken()
	d := s.GardenProject("cluster_name").Deploy("dev")
	if d.Outputs["cluster_name"] != "dev" || d.Plans != 1 || d.Applies != 1 || stack.CurrentToken() == token {
		t.Errorf("want a plan, an apply and a new token; got %+v", d)
	}
}
