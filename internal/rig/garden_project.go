package rig

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/fakegarden"
)

// outputsAction is the Deploy action that records the outputs which it is given.
const outputsAction = "record-outputs"

// RealGarden says whether a [GardenProject] runs the `garden` on PATH, rather than the stand-in.
func RealGarden() bool { return os.Getenv("UNWILT_TEST_GARDEN") == "real" }

func gardenProgram(t testing.TB) string {
	t.Helper()
	if !RealGarden() {
		return filepath.Join(run.dir, "garden")
	}
	path, err := exec.LookPath("garden")
	if err != nil {
		t.Fatal("UNWILT_TEST_GARDEN=real, but there is no garden on PATH")
	}
	return path
}

// GardenProject runs Garden in a project: the real one under [RealGarden], else the stand-in. The name of a test
// that uses it starts with TestGarden, which is how `make test-garden` finds it.
//
// Only the real Garden resolves a kubernetes provider. Give that provider a kubeconfig, or Garden downloads kubectl.
// A preInit script can call unwilt once the test has called [Binary].
//
// An environment is given as --env takes it; "" is the default one.
type GardenProject struct {
	s *Sandbox
	// private holds what Garden's runs leave for the test, outside the project.
	private string
	// flags are given to each deploy, and to `garden serve`.
	flags []string
}

// GardenProject adds to the Garden project in the working folder an action that refers to these Terraform outputs
// by name. With no names it refers to the outputs as a whole. The test writes the project's own config.
// One for another project is s.In(dir).GardenProject().
func (s *Sandbox) GardenProject(outputs ...string) *GardenProject {
	s.t.Helper()
	Need(s.t, Terraform)
	p := &GardenProject{s: s, private: filepath.Join(s.Root, "garden-"+rand.Text())}
	check(s.t, os.Mkdir(p.private, 0o755))
	// Garden works only in a repository.
	s.Tool("git", "init", "--quiet").OK()
	// What unwilt runs from a preInit script is not counted as Garden's.
	if exists(filepath.Join(s.Bin, "unwilt")) {
		s.Script(filepath.Join(p.private, "bin", "unwilt"),
			fmt.Sprintf(`unset %s; exec %s "$@"`, callLogVariable, report.ShellWord(binaryPath())))
	}

	template := "${jsonEncode(providers.terraform.outputs)}"
	if len(outputs) > 0 {
		var fields []string
		for _, name := range outputs {
			fields = append(fields, fmt.Sprintf("%q: ${jsonEncode(providers.terraform.outputs.%s)}", name, name))
		}
		template = "{" + strings.Join(fields, ", ") + " }"
	}
	command := []string{"sh", "-c", `printf %s "$OUTPUTS" >"$0"`, p.outputsFile()}
	s.Write(filepath.Join(s.dir, outputsAction+".garden.yml"), fmt.Sprintf(
		"kind: Deploy\ntype: exec\nname: %s\ninclude: []\nspec:\n  deployCommand: %s\n  env:\n    OUTPUTS: '%s'\n",
		outputsAction, JSON(command), template))
	return p
}

// With returns a view of the project whose Garden gets further variables, each "NAME=VALUE".
func (p *GardenProject) With(variables ...string) *GardenProject {
	return &GardenProject{s: p.s.With(variables...), private: p.private, flags: p.flags}
}

// WithVariable returns a view of the project whose Garden is given `--var NAME=VALUE`.
func (p *GardenProject) WithVariable(pair string) *GardenProject {
	return &GardenProject{s: p.s, private: p.private, flags: slices.Concat(p.flags, []string{"--var", pair})}
}

// Deployment is what one deploy did.
type Deployment struct {
	// Outputs are those that the action got, as encoding/json decodes them. They are nil if the deploy failed.
	Outputs Outputs
	// Plans and Applies count the runs of Terraform that Garden made during it.
	Plans, Applies int
	Failed         bool
	// Log is what Garden printed or answered.
	Log string
}

// Deploy runs a one-shot `garden deploy`, which must succeed.
func (p *GardenProject) Deploy(environment string) Deployment {
	p.s.t.Helper()
	return p.mustSucceed(p.TryDeploy(environment))
}

// TryDeploy is Deploy for a deploy that may fail.
func (p *GardenProject) TryDeploy(environment string) Deployment {
	p.s.t.Helper()
	args := append([]string{"deploy"}, p.flags...)
	if environment != "" {
		args = append(args, "--env", environment)
	}
	args = append(args, outputsAction)
	return p.observe(environment, func() (string, bool) {
		result := p.start(args...).Wait()
		return result.String(), result.Code == 0
	})
}

// Run runs any one-shot command of Garden.
func (p *GardenProject) Run(args ...string) Result {
	p.s.t.Helper()
	return p.start(args...).Wait()
}

func (p *GardenProject) start(args ...string) *Process {
	p.s.t.Helper()
	return p.s.With(
		"GARDEN_OFFLINE=true", "GARDEN_DISABLE_ANALYTICS=true", "GARDEN_DISABLE_VERSION_CHECK=true", "NO_COLOR=1",
		"PATH="+filepath.Join(p.private, "bin")+":"+p.s.Env["PATH"], callLogVariable+"="+p.callLog(),
	).Start(gardenProgram(p.s.t), args...)
}

func (p *GardenProject) observe(environment string, deploy func() (log string, ok bool)) Deployment {
	p.s.t.Helper()
	p.seedTerraform(environment)
	check(p.s.t, os.RemoveAll(p.outputsFile()))
	plans, applies := p.Plans(), p.Applies()
	log, ok := deploy()
	d := Deployment{Plans: p.Plans() - plans, Applies: p.Applies() - applies, Failed: !ok, Log: log}
	if ok {
		check(p.s.t, json.Unmarshal([]byte(p.s.Read(p.outputsFile())), &d.Outputs))
	}
	return d
}

func (p *GardenProject) mustSucceed(d Deployment) Deployment {
	p.s.t.Helper()
	if d.Failed {
		p.s.t.Fatalf("Garden's deploy failed:\n%s", d.Log)
	}
	return d
}

// seedTerraform puts the sandbox's Terraform where Garden would download the release that the provider asks for.
func (p *GardenProject) seedTerraform(environment string) {
	p.s.t.Helper()
	provider, err := p.provider(environment)
	if err != nil {
		return // the deploy reports a bad config
	}
	path := provider.Download(p.s.Home)
	if path != "" && !exists(path) {
		p.s.Script(path, "exec "+report.ShellWord(filepath.Join(p.s.Bin, string(Terraform)))+` "$@"`)
	}
}

// TerraformCalls returns every run of terraform or tofu by this project's Gardens. Sandbox.TerraformCalls has
// none of them.
func (p *GardenProject) TerraformCalls() []Call {
	p.s.t.Helper()
	return p.s.readCalls(p.callLog())
}

// Plans counts the plans that Garden has run so far.
func (p *GardenProject) Plans() int { return p.count("plan") }

// Applies counts the applies that Garden has run so far.
func (p *GardenProject) Applies() int { return p.count("apply") }

func (p *GardenProject) count(subcommand string) (count int) {
	for _, call := range p.TerraformCalls() {
		if call.Subcommand() == subcommand {
			count++
		}
	}
	return count
}

// CacheStatus is the content of a provider's status file.
type CacheStatus = fakegarden.Status

// CacheFile returns the absolute path of the terraform provider's status file.
func (p *GardenProject) CacheFile() string { return fakegarden.CacheFile(p.s.dir, "terraform") }

// ReadCache returns the content of CacheFile, which must be of a shape that Garden accepts.
func (p *GardenProject) ReadCache() CacheStatus {
	p.s.t.Helper()
	status, err := fakegarden.ReadStatus(p.CacheFile())
	check(p.s.t, err)
	return status
}

// WriteCache writes CacheFile with the hash that Garden expects for the environment, and returns its path.
func (p *GardenProject) WriteCache(environment string, outputs Outputs, resolvedAt time.Time) string {
	p.s.t.Helper()
	status := CacheStatus{Outputs: outputs, ResolvedAt: resolvedAt, ConfigHash: p.ConfigHash(environment)}
	p.s.nextFileTime()
	check(p.s.t, status.Write(p.CacheFile()))
	backdate(p.s.t, p.CacheFile(), resolvedAt)
	return p.CacheFile()
}

// AgeCache dates the status file back, if there is one, as if that much time had passed for it.
func (p *GardenProject) AgeCache(by time.Duration) {
	p.s.t.Helper()
	if !exists(p.CacheFile()) {
		return
	}
	info, err := os.Stat(p.CacheFile())
	check(p.s.t, err)
	status := p.ReadCache()
	status.ResolvedAt = status.ResolvedAt.Add(-by)
	check(p.s.t, status.Write(p.CacheFile()+".new"))
	// The code and the state keep their times, so the file must too, or they would seem to be newer.
	check(p.s.t, os.Chtimes(p.CacheFile()+".new", info.ModTime(), info.ModTime()))
	check(p.s.t, os.Rename(p.CacheFile()+".new", p.CacheFile()))
}

// ConfigHash returns the configHash that Garden expects for the environment.
func (p *GardenProject) ConfigHash(environment string) string {
	p.s.t.Helper()
	provider, err := p.provider(environment)
	check(p.s.t, err)
	return provider.Hash
}

func (p *GardenProject) provider(environment string) (*fakegarden.Provider, error) {
	loaded, err := fakegarden.Load(p.s.dir, fakegarden.Choice{Environment: environment}, p.s.environ())
	if err != nil {
		return nil, err
	}
	return loaded.Terraform()
}

func (p *GardenProject) outputsFile() string { return filepath.Join(p.private, "outputs.json") }

func (p *GardenProject) callLog() string { return filepath.Join(p.private, "terraform-calls.log") }
