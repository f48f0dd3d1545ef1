package e2e

import (
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/rig"
)

const (
	releaseVersion = "1.2.3"
	releaseStem    = "unwilt_" + releaseVersion + "_" + runtime.GOOS + "_" + runtime.GOARCH
	featurePackage = "devcontainer-feature-unwilt.tgz"
)

// One run of `make dist`, with the real GoReleaser and Syft, serves all the subtests.
func TestPackagedRelease(t *testing.T) {
	t.Parallel()
	needLinux(t)
	rig.Need(t, "goreleaser")
	rig.Need(t, "syft")
	s := rig.New(t)
	dist := filepath.Dir(s.Write("~/down loads/mine.txt", "not part of the release"))
	s.Build(rig.Checkout(), "make", "dist", "VERSION="+releaseVersion, "DIST=~/down loads", onlyThisPlatform)

	for name, test := range map[string]func(t *testing.T, dist string){
		"every file has its checksum":       wantChecksums,
		"the archive renews a token":        wantArchiveToWork,
		"the deb renews a token":            wantDebToWork,
		"the rpm renews a token":            wantRPMToWork,
		"the apk holds the same files":      wantAPKToUnpack,
		"the SBOM names each linked module": wantSBOM,
		"the Feature starts the service":    wantFeaturePackageToWork,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, dist)
		})
	}
}

func wantChecksums(t *testing.T, dist string) {
	files := rig.New(t).Files(dist)
	var want strings.Builder
	for _, name := range []string{
		featurePackage, releaseStem + ".apk", releaseStem + ".deb", releaseStem + ".rpm",
		releaseStem + ".spdx.json", releaseStem + ".tar.gz",
	} {
		path := filepath.Join(dist, name)
		fmt.Fprintf(&want, "%x  %s\n", sha256.Sum256([]byte(files[path])), name)
		delete(files, path)
	}
	if got := files[dist+"/checksums.txt"]; got != want.String() {
		t.Errorf("checksums.txt is\n%s\nwant\n%s", got, &want)
	}
	others := slices.Sorted(maps.Keys(files))
	if !slices.Equal(others, []string{dist + "/checksums.txt", dist + "/mine.txt"}) {
		t.Errorf("the other files are %v", others)
	}
}

func wantArchiveToWork(t *testing.T, dist string) {
	s := rig.New(t)
	binary := unpackArchive(s, dist)
	s.Run(binary, "version").OK().Says("unwilt " + releaseVersion + " ")
	wantLicences(t, s, s.Home, binary)
	for shell, name := range map[string]string{"bash": "unwilt.bash", "zsh": "_unwilt", "fish": "unwilt.fish"} {
		if s.Read("~/completions/"+name) != s.Run(binary, "completion", shell).OK().Stdout {
			t.Errorf("%s is not what `unwilt completion %s` prints", name, shell)
		}
	}
	s.Run("gzip", "-dc", s.Path("~/man/unwilt-fix.1.gz")).OK().Says(".TH", "unwilt "+releaseVersion, "--dry-run")
	wantMainJobFrom(t, s, binary)
}

// unpackArchive unpacks into the home folder, and returns the binary.
func unpackArchive(s *rig.Sandbox, dist string) string {
	s.In("~").Run("tar", "-xzf", filepath.Join(dist, releaseStem+".tar.gz")).OK()
	return s.Path("~/unwilt")
}

// The real dpkg installs into a root of the test's own.
func wantDebToWork(t *testing.T, dist string) {
	s := rig.New(t)
	root := s.Path("~/root")
	s.Write(root+"/var/lib/dpkg/status", "")
	dpkg := func(args ...string) rig.Result {
		// A slim image's dpkg leaves out man pages unless it is told to include them.
		own := []string{"--root=" + root, "--log=/dev/null", "--force-not-root,bad-path", "--path-include=*"}
		return s.Tool("dpkg", append(own, args...)...).OK()
	}
	dpkg("--install", filepath.Join(dist, releaseStem+".deb"))
	dpkg("--status", "unwilt").Says("Version: " + releaseVersion + "\n")
	wantMainJobFrom(t, s, wantPackageFiles(t, s, root, "vendor-completions"))
	dpkg("--purge", "unwilt")
	if s.Exists(root + "/usr") {
		t.Errorf("dpkg --purge left %v", slices.Sorted(maps.Keys(s.Files(root+"/usr"))))
	}
}

// The real rpm checks the package and takes out its files. Installing into another root would need a chroot.
func wantRPMToWork(t *testing.T, dist string) {
	s := rig.New(t)
	file := filepath.Join(dist, releaseStem+".rpm")
	query := s.Tool("rpm", "--dbpath", s.Path("~/db"), "--query", "--package", file)
	query.OK().Says("unwilt-" + releaseVersion + "-1.")
	s.In("~").Run("/bin/sh", "-c", `"$0" - <"$1" | tar -xz`, rig.Need(t, "rpm2archive"), file).OK()
	wantMainJobFrom(t, s, wantPackageFiles(t, s, s.Home, "site-functions"))
}

// tar stands in for apk.
func wantAPKToUnpack(t *testing.T, dist string) {
	s := rig.New(t)
	s.In("~").Run("tar", "-xzf", filepath.Join(dist, releaseStem+".apk")).OK()
	if info := s.Read("~/.PKGINFO"); !strings.Contains(info, "pkgver = "+releaseVersion+"\n") {
		t.Errorf(".PKGINFO is\n%s", info)
	}
	wantPackageFiles(t, s, s.Home, "site-functions")
}

// wantPackageFiles checks what a Linux package has put under root, and returns the binary.
func wantPackageFiles(t *testing.T, s *rig.Sandbox, root, zshFolder string) string {
	t.Helper()
	binary := root + "/usr/bin/unwilt"
	s.Run(binary, "version").OK().Says("unwilt " + releaseVersion + " ")
	wantLicences(t, s, root+"/usr/share/licenses/unwilt", binary)
	for _, name := range []string{
		"man/man1/unwilt.1.gz", "man/man1/unwilt-fix.1.gz", "bash-completion/completions/unwilt",
		"zsh/" + zshFolder + "/_unwilt", "fish/vendor_completions.d/unwilt.fish",
	} {
		if !s.Exists(root + "/usr/share/" + name) {
			t.Errorf("the package lacks /usr/share/%s", name)
		}
	}
	return binary
}

func wantSBOM(t *testing.T, dist string) {
	s := rig.New(t)
	type entry struct{ Name, VersionInfo string }
	var sbom struct{ Packages []entry }
	if err := json.Unmarshal([]byte(s.Read(filepath.Join(dist, releaseStem+".spdx.json"))), &sbom); err != nil {
		t.Fatal(err)
	}
	for _, module := range linkedModules(t, unpackArchive(s, dist)) {
		if !slices.Contains(sbom.Packages, entry{module.Path, module.Version}) {
			t.Errorf("the SBOM lacks %s %s", module.Path, module.Version)
		}
	}
}

// wantLicences checks that dir has unwilt's licence, and a notice for each module that the binary says it holds.
func wantLicences(t *testing.T, s *rig.Sandbox, dir, binary string) {
	t.Helper()
	if s.Read(dir+"/LICENSE") != s.Read(rig.Checkout()+"/LICENSE") {
		t.Errorf("%s/LICENSE is not unwilt's", dir)
	}
	notices := s.Read(dir + "/THIRD-PARTY-NOTICES.txt")
	want := []string{"The Go standard library", "Mozilla Public License"}
	for _, module := range linkedModules(t, binary) {
		want = append(want, "\n"+module.Path+" "+module.Version+"\nSource: ")
	}
	for _, text := range want {
		if !strings.Contains(notices, text) {
			t.Errorf("the notices lack %q", text)
		}
	}
}

func linkedModules(t *testing.T, binary string) []*debug.Module {
	t.Helper()
	info, err := buildinfo.ReadFile(binary)
	if err != nil || len(info.Deps) == 0 {
		t.Fatalf("%s names no modules: %v", binary, err)
	}
	return info.Deps
}

func TestPackagedVersionIsOneThatPackageManagersAccept(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	for version, want := range map[string]string{
		"1.2.3": "1.2.3", "v1.2.3": "1.2.3", "v1.2.3-rc1": "1.2.3-rc1", "v1.2.3-4-g5a6b7c8-dirty": "1.2.3",
		"5a6b7c8": "0.0.0", "dev": "0.0.0",
	} {
		if got := s.Run(rig.Checkout()+"/scripts/package-version.sh", version).OK().Stdout; got != want+"\n" {
			t.Errorf("%s gives %q, want %s", version, got, want)
		}
	}
}
