package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// program links example.com/lib everywhere, and example.com/mac, which has no licence, only on macOS.
func program(t *testing.T) string {
	t.Helper()
	files := fstest.MapFS{}
	for name, content := range map[string]string{
		"go.mod": "module example.com/app\ngo 1.26\n" +
			"require example.com/lib v1.2.3\nreplace example.com/lib => ./lib\n" +
			"require example.com/mac v1.0.0\nreplace example.com/mac => ./mac\n",
		"LICENSE":        "the program's own terms",
		"main.go":        "package main\nimport _ \"example.com/lib/copied/part\"\nfunc main() {}",
		"main_darwin.go": "package main\nimport _ \"example.com/mac\"",

		"lib/go.mod":              "module example.com/lib",
		"lib/LICENSE.md":          "the library's terms",
		"lib/NOTICE":              "the library's notice",
		"lib/license.go":          "package lib // not a licence",
		"lib/copied/COPYING":      "the copied code's terms",
		"lib/copied/part/part.go": "package part",
		"lib/unused/LICENSE":      "the unused code's terms",

		"mac/go.mod": "module example.com/mac",
		"mac/NOTICE": "a notice alone",
		"mac/mac.go": "package mac",
	} {
		files[name] = &fstest.MapFile{Data: []byte(content)}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestNoticesHoldTheTermsOfWhatIsLinked(t *testing.T) {
	t.Parallel()
	got, err := notices(program(t), ".", []string{"linux/amd64", "linux/arm64"})
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{
		"The Go standard library":                         1,
		"example.com/lib v1.2.3":                          1,
		"the library's terms":                             1,
		"the library's notice":                            1,
		"--- copied/COPYING\n\nthe copied code's terms\n": 1,
		"the unused code's terms":                         0,
		"the program's own terms":                         0,
		"not a licence":                                   0,
	} {
		if count := strings.Count(got, text); count != want {
			t.Errorf("%q is there %d times, want %d", text, count, want)
		}
	}
}

func TestAModuleWithoutALicenceIsRefused(t *testing.T) {
	t.Parallel()
	_, err := notices(program(t), ".", []string{"linux/amd64", "darwin/arm64"})
	if err == nil || !strings.Contains(err.Error(), "example.com/mac: there is no licence file") {
		t.Errorf("got %v", err)
	}
}
