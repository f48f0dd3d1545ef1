package e2e

import (
	"crypto/tls"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/unwilt/unwilt/internal/rig"
)

// feature is a Feature as the Dev Container CLI has read it.
type feature struct {
	ID, Version, PostStartCommand string
	Options                       map[string]json.RawMessage
	// Value holds the options that devcontainer.json sets.
	Value map[string]string
	// CachePath is the folder that the CLI would copy into the image.
	CachePath string
}

func TestPackagedFeatureCopyStartsAServiceThatOutlivesItsShell(t *testing.T) {
	t.Parallel()
	needLinux(t)
	p := newCommandProject(t, rig.Token{})
	p.Build(rig.Checkout(), "make", "feature", "VERSION=v1.2.3-4-g5a6b7c8", "PROJECT="+p.Root, onlyThisPlatform)
	wantWorkingFeature(t, p, readFeature(t, p.Sandbox, "./unwilt"))
}

// wantFeaturePackageToWork names the Feature of a release by its address, on a loopback server.
func wantFeaturePackageToWork(t *testing.T, dist string) {
	p := newCommandProject(t, rig.Token{})
	ca := rig.NewCA()
	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(dist)))
	server.TLS = &tls.Config{Certificates: ca.ServerCert().TLS()}
	server.StartTLS()
	defer server.Close()
	trusting := p.With("NODE_EXTRA_CA_CERTS=" + p.Write("~/ca.pem", ca.PEM))
	wantWorkingFeature(t, p, readFeature(t, trusting, server.URL+"/"+featurePackage))
}

func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("this installs on Linux only")
	}
}

// readFeature has the real Dev Container CLI fetch a Feature that devcontainer.json names. No engine is used: `true`
// stands in for docker, and so lists no container.
func readFeature(t *testing.T, s *rig.Sandbox, reference string) feature {
	t.Helper()
	rig.Need(t, rig.Node)
	cli := filepath.Join(rig.Checkout(), ".tools", "node", "node_modules", ".bin", "devcontainer")
	if _, err := exec.LookPath(cli); err != nil {
		cli = rig.Need(t, "devcontainer")
	}
	s.Write(filepath.Join(s.Root, ".devcontainer", "devcontainer.json"), rig.JSON(map[string]any{
		"image": "never-pulled",
		"features": map[string]any{
			reference: map[string]string{"projectFolder": "project", "upFlags": "--listen 127.0.0.1:0"},
		},
	}))
	// The CLI's copy of the Feature goes to TMPDIR, which must be among the files that an ordinary user is given.
	result := s.With("TMPDIR="+s.Root).Run(cli, "read-configuration", "--include-features-configuration",
		"--workspace-folder", s.Root, "--docker-path", "true").OK()
	var read struct {
		FeaturesConfiguration struct {
			FeatureSets []struct{ Features []feature }
		}
	}
	if err := json.Unmarshal([]byte(result.Stdout), &read); err != nil {
		t.Fatal(err)
	}
	sets := read.FeaturesConfiguration.FeatureSets
	if len(sets) != 1 || len(sets[0].Features) != 1 {
		t.Fatalf("want one Feature:\n%s", result)
	}
	return sets[0].Features[0]
}

// wantWorkingFeature stands in for the container: it runs install.sh with the options as variables, and then the
// start command in a shell of its own, which it kills with all its group.
func wantWorkingFeature(t *testing.T, p commandProject, f feature) {
	t.Helper()
	if f.ID != "unwilt" || f.Version != releaseVersion {
		t.Errorf("the Feature is %s %s, want unwilt %s", f.ID, f.Version, releaseVersion)
	}
	p.renewWith(p.Script("renew.sh", "echo "+p.client.Mint(rig.Token{})))
	prefix := filepath.Join(p.Root, "it's a prefix")
	install := p.In(f.CachePath).With("UNWILT_PREFIX=" + prefix)
	for option, value := range f.Value {
		if f.Options[option] == nil {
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
	wantLicences(t, p.Sandbox, prefix+"/share/licenses/unwilt", prefix+"/bin/unwilt")
	t.Cleanup(func() { asUser(workspace, "unwilt down -C project") })
	asUser(workspace, f.PostStartCommand+" && kill -s KILL 0").Exits(-1).Says("http://127.0.0.1:")
	p.seeRenewal()
	asUser(workspace, f.PostStartCommand).OK().Says("already running")
	asUser(workspace, "unwilt down -C project").OK()
	p.wantNoProcess()

	p.Remove(p.Project)
	asUser(workspace, f.PostStartCommand).OK().Says("unwilt is not running")
	p.Remove(f.CachePath + "/bin")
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
