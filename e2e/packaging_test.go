package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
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

// cloneCheckout copies the last commit, not the work tree, to ~/source.
func cloneCheckout(t *testing.T, s *rig.Sandbox) {
	t.Helper()
	if !s.Exists(filepath.Join(rig.Checkout(), ".git")) {
		t.Skip("needs a git checkout")
	}
	s.Write("~/.gitconfig", "[safe]\n\tdirectory = *\n")
	s.Build("~", "git", "clone", "--quiet", "file://"+rig.Checkout(), "source")
}

func TestPackagedCloneInstallsAndRenewsAToken(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	cloneCheckout(t, s)
	version := strings.TrimSpace(s.Build("~/source", "git", "describe", "--tags", "--always").Stdout)
	s.Build("~/source", "make", "install").Says("not on your PATH")
	s.Remove("~/source")
	binary := s.Path("~/.local/bin/unwilt")
	s.Run(binary, "version").OK().Says(version)
	wantMainJobFrom(t, s, binary)
}

// Git sends the module's address to a local clone. The other modules come from the caller's module cache, read as a
// proxy, so that the made-up version does not stay in that cache.
func TestPackagedGoInstallRenewsAToken(t *testing.T) {
	rig.OnlyIfLong(t)
	t.Parallel()
	const module, version = "github.com/unwilt/unwilt", "v1.999.0"
	s := rig.New(t)
	cloneCheckout(t, s)
	s.Build("~/source", "git", "tag", version)
	s.Build("~", "git", "config", "--global", "url.file://"+s.Path("~/source")+".insteadOf", "https://"+module)
	s.Build("~/source", "go", "mod", "download")
	cache := strings.TrimSpace(s.Build("~", "go", "env", "GOMODCACHE").Stdout)
	flags := strings.TrimSpace(s.Build("~", "go", "env", "GOFLAGS").Stdout)
	s.Build("~", "env", "GIT_ALLOW_PROTOCOL=file", "GOPRIVATE="+module, "GOSUMDB=off",
		"GOPROXY=file://"+cache+"/cache/download", "GOMODCACHE="+s.Path("~/modules"),
		// With the other tests' settings, it shares their build cache.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw "+flags,
		"go", "install", module+"/cmd/unwilt@"+version)
	s.Remove("~/source")
	s.Remove("~/modules")
	binary := s.Path("~/go/bin/unwilt")
	s.Run(binary, "version").OK().Says(version)
	wantMainJobFrom(t, s, binary)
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
	printed := s.With("PROJECT="+s.Project).Tool(rig.DockerCompose, config...).OK().Stdout
	if err := json.Unmarshal([]byte(printed), &file); err != nil {
		t.Fatal(err)
	}
	dev, sidecar := file.Services["dev"], file.Services["unwilt"]
	mounts := fmt.Sprintf("[{%s /workspace} {home %s}]", s.Project, sidecar.Env["HOME"])
	if fmt.Sprint(dev.Volumes) != mounts || fmt.Sprint(sidecar.Volumes) != mounts ||
		sidecar.User != dev.User || sidecar.PID != "service:dev" || sidecar.Network != "service:dev" {
		t.Errorf("dev is %+v\nunwilt is %+v", dev, sidecar)
	}
}
