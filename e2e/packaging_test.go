package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

const onlyThisPlatform = "PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH

// wantMainJobFrom has an installed binary renew an expired token through the real Terraform.
func wantMainJobFrom(t *testing.T, s *rig.Sandbox, binary string) {
	t.Helper()
	stack := s.GKEAuth(rig.Stack{Token: rig.Expired})
	state := stack.State()
	s.Run(binary, "status").Exits(1)
	s.Run(binary, "fix").OK()
	if user := stack.Cluster.WhoIs(t, stack.CurrentToken()); user != rig.DefaultSubject || stack.State() != state {
		t.Errorf("the token is taken for %q; state changed: %v", user, stack.State() != state)
	}
}

func TestPackagedArchiveRenewsAToken(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Build(rig.Checkout(), "make", "dist", "VERSION=1.2.3", "DIST=~/down loads", onlyThisPlatform)
	name := fmt.Sprintf("unwilt_1.2.3_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	want := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(s.Read("~/down loads/"+name))), name)
	if got := s.Read("~/down loads/checksums.txt"); got != want {
		t.Errorf("checksums.txt is %q, want %q", got, want)
	}
	s.In("~/down loads").Run("tar", "-xzf", name, "unwilt", "LICENSE").OK()
	binary := s.Path("~/down loads/unwilt")
	s.Run(binary, "version").OK().Says("1.2.3")
	wantMainJobFrom(t, s, binary)
}

// This builds the last commit, not the work tree.
func TestPackagedCloneInstallsAndRenewsAToken(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	if !s.Exists(filepath.Join(rig.Checkout(), ".git")) {
		t.Skip("needs a git checkout")
	}
	s.Write("~/.gitconfig", "[safe]\n\tdirectory = *\n")
	s.Build("~", "git", "clone", "--quiet", "file://"+rig.Checkout(), "source")
	version := strings.TrimSpace(s.Build("~/source", "git", "describe", "--tags", "--always").Stdout)
	s.Build("~/source", "make", "install").Says("not on your PATH")
	s.Remove("~/source")
	binary := s.Path("~/.local/bin/unwilt")
	s.Run(binary, "version").OK().Says(version)
	wantMainJobFrom(t, s, binary)
}

// The test stands in for the dev-container tool: it runs install.sh with the options as variables, and then
// the start command in a shell of its own, which it kills with all its group.
func TestPackagedFeatureStartsAServiceThatOutlivesItsShell(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("a Feature installs into a Linux container")
	}
	p := newCommandProject(t, rig.Token{})
	p.renewWith(p.Script("renew.sh", "echo "+p.client.Mint(rig.Token{})))
	p.Build(rig.Checkout(), "make", "feature", "PROJECT="+p.Root, onlyThisPlatform)
	folder, prefix := filepath.Join(p.Root, ".devcontainer", "unwilt"), filepath.Join(p.Root, "it's a prefix")
	var feature struct {
		ID, Version, Name, PostStartCommand string
		Options                             map[string]json.RawMessage
	}
	if err := json.Unmarshal([]byte(p.Read(folder+"/devcontainer-feature.json")), &feature); err != nil {
		t.Fatal(err)
	}
	if feature.ID != filepath.Base(folder) || feature.Version == "" || feature.Name == "" {
		t.Errorf("the manifest lacks a required field: %+v", feature)
	}
	install := p.In(folder).With("UNWILT_PREFIX=" + prefix)
	for option, value := range map[string]string{"projectFolder": "project", "upFlags": "--listen 127.0.0.1:0"} {
		if feature.Options[option] == nil {
			t.Errorf("the manifest has no option %s", option)
		}
		install = install.With(strings.ToUpper(option) + "=" + value)
	}
	workspace := p.In(p.Root).With("PATH="+prefix+"/bin:/usr/bin:/bin", "TMPDIR="+p.Root)
	user := giveToOrdinaryUser(t, p.Root)
	asUser := func(s *rig.Sandbox, script string) rig.Result {
		cmd := s.Command("/bin/sh", "-c", script)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: user}
		return rig.Launch(t, cmd).Wait()
	}

	asUser(install, `test "$(id -u)" != 0 && ./install.sh`).OK()
	t.Cleanup(func() { asUser(workspace, "unwilt down -C project") })
	asUser(workspace, feature.PostStartCommand+" && kill -s KILL 0").Exits(-1).Says("http://127.0.0.1:")
	p.seeRenewal()
	asUser(workspace, feature.PostStartCommand).OK().Says("already running")
	asUser(workspace, "unwilt down -C project").OK()
	p.wantNoProcess()

	p.Remove(p.Project)
	asUser(workspace, feature.PostStartCommand).OK().Says("unwilt is not running")
	p.Remove(folder + "/bin")
	asUser(install, "./install.sh").Exits(1).Says("make feature")
}

// giveToOrdinaryUser hands a temporary folder to a user other than root. It is nil if the test runs as one.
func giveToOrdinaryUser(t *testing.T, dir string) *syscall.Credential {
	t.Helper()
	if os.Getuid() != 0 {
		return nil
	}
	const nobody = 65534
	if err := filepath.WalkDir(filepath.Dir(dir), func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, nobody, nobody)
	}); err != nil {
		t.Fatal(err)
	}
	return &syscall.Credential{Uid: nobody, Gid: nobody}
}

func TestPackagedExampleProjectIsUnderstood(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	for _, name := range []string{"project.garden.yml", "infra/main.tf"} {
		s.Write(name, s.Read(filepath.Join(rig.Checkout(), "examples", "devcontainer", name)))
	}
	got := s.Report("status")
	if len(got.Roots) != 1 || got.Roots[0].Dir != "infra" || len(rig.Findings(got, report.ProjectUnreadable)) > 0 {
		t.Errorf("got %+v", got)
	}
}

// No Docker engine is used: this is what docker-compose makes of the file.
func TestPackagedSidecarSharesWhatItNeedsWithTheDevContainer(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	config := []string{"--file", filepath.Join(rig.Checkout(), "docker-compose.yml"), "config", "--format", "json"}
	s.Tool(rig.DockerCompose, config...).Exits(1).Says("set PROJECT")
	var file struct {
		Services map[string]struct {
			User, PID string
			Network   string `json:"network_mode"`
			Volumes   []struct{ Source, Target string }
			Env       map[string]string `json:"environment"`
		}
	}
	if err := json.Unmarshal([]byte(s.With("PROJECT="+s.Project).Tool(rig.DockerCompose, config...).OK().Stdout), &file); err != nil {
		t.Fatal(err)
	}
	dev, sidecar := file.Services["dev"], file.Services["unwilt"]
	mounts := fmt.Sprintf("[{%s /workspace} {home %s}]", s.Project, sidecar.Env["HOME"])
	if fmt.Sprint(dev.Volumes) != mounts || fmt.Sprint(sidecar.Volumes) != mounts ||
		sidecar.User != dev.User || sidecar.PID != "service:dev" || sidecar.Network != "service:dev" {
		t.Errorf("dev is %+v\nunwilt is %+v", dev, sidecar)
	}
}
