package gardenbridge

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTerraformBinary(t *testing.T) {
	const script = "#!/bin/sh\n"
	foreign := "\x7fELF" + strings.Repeat("\x00", 16)
	for name, test := range map[string]struct {
		tools         files
		version, want string
	}{
		"the version asked for, not the newest": {
			files{"terraform-1-2-9/aa/terraform": script, "terraform-1-4-6/bb/terraform": script},
			"1.2.9", "terraform-1-2-9/aa/terraform",
		},
		"another platform's build is passed over": {
			files{"terraform-1-4-6/aa/terraform": foreign, "terraform-1-4-6/bb/terraform": script},
			"1.4.6", "terraform-1-4-6/bb/terraform",
		},
		"only another version":     {files{"terraform-1-2-9/aa/terraform": script}, "1.4.6", ""},
		"a download under way":     {files{"terraform-1-4-6/aa.1f2e3d4c/terraform": script}, "1.4.6", ""},
		"a folder of that name":    {files{"terraform-1-4-6/aa/terraform/x": script}, "1.4.6", ""},
		"no version":               {files{"terraform-/aa/terraform": script}, "", ""},
		"a version that is a path": {files{"terraform-1/2/aa/terraform": script}, "1/2", ""},
	} {
		home, want := t.TempDir(), ""
		tools := filepath.Join(home, ".garden", "tools")
		for path, content := range test.tools {
			path = filepath.Join(tools, path)
			must(t, os.MkdirAll(filepath.Dir(path), 0o700))
			must(t, os.WriteFile(path, []byte(content), 0o700))
		}
		if test.want != "" {
			want = filepath.Join(tools, test.want)
		}
		if got, found := TerraformBinary(home, test.version); got != want || found != (want != "") {
			t.Errorf("%s: got %q, %v", name, got, found)
		}
	}
}

func TestOnlyABuildForThisPlatformSuits(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	if !runsHere(self) {
		t.Error("the running program does not run here")
	}
	linuxARM := [20]byte{0x7F, 'E', 'L', 'F', 18: 0xB7}
	mac := [20]byte{0xCF, 0xFA, 0xED, 0xFE}
	for name, test := range map[string]struct {
		header            [20]byte
		system, processor string
		want              bool
	}{
		"the same Linux":             {linuxARM, "linux", "arm64", true},
		"another processor":          {linuxARM, "linux", "amd64", false},
		"a container's, on its host": {linuxARM, "darwin", "arm64", false},
		"a host's, in its container": {mac, "linux", "arm64", false},
		"the same macOS":             {mac, "darwin", "arm64", true},
	} {
		if got := suits(test.header, test.system, test.processor); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
