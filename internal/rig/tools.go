package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Tool is a real program that tests need.
type Tool string

// The tools. Any other program's name works as a Tool too.
const (
	Terraform     Tool = "terraform"
	Tofu          Tool = "tofu"
	Etcd          Tool = "etcd"
	KubeAPIServer Tool = "kube-apiserver"
	Kubectl       Tool = "kubectl"
	DockerCompose Tool = "docker-compose"
	Helm          Tool = "helm"
	K9s           Tool = "k9s"
	Node          Tool = "node"
	Chromium      Tool = "chromium"
)

// Need returns a tool's path, from .tools/env in the checkout, else from PATH. Without the tool it skips
// the test, or fails it when CI=true.
func Need(t testing.TB, tool Tool) string {
	t.Helper()
	path, ok := tool.find()
	if !ok {
		missing(t, string(tool))
	}
	return path
}

func (tool Tool) find() (string, bool) {
	names := []string{filepath.Join(Checkout(), ".tools", "env", "bin", string(tool)), string(tool)}
	if tool == Chromium {
		// Debian's build without a window takes far less CPU. Its script in /usr/bin would not pass a kill on.
		names = []string{"/usr/lib/chromium/chromium-headless-shell", string(tool), "chromium-browser", "google-chrome"}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

func missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed, and CI skips nothing", what)
	}
	t.Skipf("needs %s, which is not installed", what)
}

// EachTool runs test in parallel subtests, with Terraform and with OpenTofu.
func EachTool(t *testing.T, test func(t *testing.T, tool Tool)) {
	t.Helper()
	for _, tool := range []Tool{Terraform, Tofu} {
		t.Run(string(tool), func(t *testing.T) {
			t.Parallel()
			Need(t, tool)
			test(t, tool)
		})
	}
}

// ClientNode returns the URL from which an ES module imports @kubernetes/client-node 1.4.0, the Kubernetes
// client that Garden uses. It also needs [Node], which is then on a sandbox's PATH.
func ClientNode(t testing.TB) string {
	t.Helper()
	Need(t, Node)
	entry := filepath.Join(Checkout(), ".tools", "node", "node_modules", "@kubernetes", "client-node", "dist", "index.js")
	if !exists(entry) {
		missing(t, "@kubernetes/client-node")
	}
	return "file://" + entry
}

// Providers returns a filesystem mirror of the providers that scripts/tools.sh has installed, under the names of both
// Terraform's registry and OpenTofu's.
func Providers(t testing.TB) string {
	t.Helper()
	mirror, err := providerMirror()
	check(t, err)
	if !exists(mirror) {
		missing(t, "the Terraform provider mirror")
	}
	return mirror
}

var providerMirror = sync.OnceValues(func() (string, error) {
	mirror := filepath.Join(run.dir, "providers")
	for _, tool := range []Tool{Terraform, Tofu} {
		path, ok := tool.find()
		if !ok {
			continue
		}
		if err := addToMirror(mirror, filepath.Join(path, "..", "..")); err != nil {
			return "", err
		}
		if exists(mirror) {
			return mirror, addToMirror(mirror, cloudPrefix())
		}
	}
	return mirror, nil
})

// addToMirror links the providers that are installed under a prefix.
func addToMirror(mirror, prefix string) error {
	source := filepath.Join(prefix, "plugins", "registry.terraform.io")
	platforms, _ := filepath.Glob(filepath.Join(source, "*", "*", "*", "*")) // with none, tests say what is missing
	// The search of a mirror follows a symlink only at the last level.
	for _, platform := range platforms {
		for _, registry := range []string{"registry.terraform.io", "registry.opentofu.org"} {
			link := filepath.Join(mirror, registry, strings.TrimPrefix(platform, source))
			if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
				return err
			}
			if err := os.Symlink(platform, link); err != nil {
				return err
			}
		}
	}
	return nil
}

func cloudPrefix() string { return filepath.Join(Checkout(), ".tools", "cloud") }

// Cloud reports whether the tests with the large tools in .tools/cloud are wanted, as by `make test-cloud`.
func Cloud() bool { return os.Getenv("UNWILT_TEST_CLOUD") != "" }

// OnlyIfCloud skips a test of that tier, unless it is wanted.
func OnlyIfCloud(t testing.TB) {
	t.Helper()
	if !Cloud() {
		t.Skip("it runs the clouds' large tools; `make test-cloud` runs it")
	}
}

// NeedCloud is [Need] for a program in .tools/cloud. It never takes one from PATH, which may be set up for a cloud.
func NeedCloud(t testing.TB, tool Tool) string {
	t.Helper()
	path := filepath.Join(cloudPrefix(), "bin", string(tool))
	if !exists(path) {
		missing(t, string(tool)+" in .tools/cloud")
	}
	return path
}
