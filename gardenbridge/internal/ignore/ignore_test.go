package ignore

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var ignoreFiles = map[string]string{
	".gardenignore": "# note\n*.log\n!keep.log\n/top\nbuild/\n!build/back\ndocs/*.md\nall/**\n!all/back\na/**/z\n{x,y}\ntrailing  \ncrlf\r\n\\#hash\n" +
		Line("odd [1]*/kube config") + "\n",
	"sub/.gardenignore": "!again.log\n/local\n",
}

var ignored = map[string]bool{
	"x.log": true, "deep/er/x.log": true, "keep.log": false, "sub/again.log": false, "again.log": true,
	"top": true, "sub/top": false, "sub/local": true, "local": false,
	"build/back": true, "sub/build/f": true, "deep/build": false,
	"docs/a.md": true, "docs/more/a.md": false, "all/f": true, "all/back": false, "a/z": true, "a/b/c/z": true,
	"x": false, "{x,y}": true, "trailing": true, "crlf": true, "#hash": true, "# note": false,
	"odd [1]*/kube config": true, "odd 1/kube config": false,
}

func makeTree(t *testing.T) string {
	dir := t.TempDir()
	write := func(name string) {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(ignoreFiles[name]), 0o600) != nil {
			t.Fatal("cannot write ", name)
		}
	}
	for name := range ignoreFiles {
		write(name)
	}
	for name := range ignored {
		write(name)
	}
	return dir
}

func TestIgnores(t *testing.T) {
	dir := makeTree(t)
	tree := New(dir, []string{".gardenignore"})
	for name, want := range ignored {
		if tree.Ignores(filepath.Join(dir, name)) != want {
			t.Errorf("%s: ignored = %v", name, !want)
		}
	}
}

func TestGitAgreesWithTheTable(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not on PATH")
	}
	git := exec.CommandContext(t.Context(), "sh", "-c", "git init -q && git ls-files -z --others --exclude-per-directory .gardenignore")
	git.Dir = makeTree(t)
	git.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1"}
	listed, err := git.Output()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range ignored {
		if slices.Contains(strings.Split(string(listed), "\x00"), name) == want {
			t.Errorf("%s: git has ignored = %v", name, !want)
		}
	}
}
