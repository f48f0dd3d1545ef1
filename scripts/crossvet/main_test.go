package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestFaultsAreFoundInTheFilesThatMacOSBuilds(t *testing.T) {
	const (
		linuxOnly   = "package m\n\nimport \"syscall\"\n\nfunc f() { _, _ = syscall.InotifyInit() }\n"
		wrongFormat = "package m\n\nimport \"fmt\"\n\nfunc f() { fmt.Printf(\"%d\", \"text\") }\n"
	)
	for _, c := range []struct {
		file, source string
		refused      bool
	}{
		{"x.go", linuxOnly, true},
		{"x_test.go", linuxOnly, true},
		{"x_linux.go", linuxOnly, false},
		{"x_darwin.go", wrongFormat, true},
	} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, fstest.MapFS{
			"go.mod": {Data: []byte("module m\n")}, "m.go": {Data: []byte("package m\n")}, c.file: {Data: []byte(c.source)},
		}); err != nil {
			t.Fatal(err)
		}
		err := check(dir, "darwin", "arm64")
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), c.file+":5") {
			t.Errorf("%s: got %v", c.file, err)
		}
	}
}
