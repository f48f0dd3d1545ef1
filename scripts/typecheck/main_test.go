package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestWhatOnlyLinuxHasIsAFaultOnMacOS(t *testing.T) {
	const source = "package m\n\nimport \"syscall\"\n\nfunc f() { _, _ = syscall.InotifyInit() }\n"
	for file, refused := range map[string]bool{"x.go": true, "x_test.go": true, "x_linux.go": false} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, fstest.MapFS{
			"go.mod": {Data: []byte("module m\n")}, "m.go": {Data: []byte("package m\n")}, file: {Data: []byte(source)},
		}); err != nil {
			t.Fatal(err)
		}
		err := check(dir, "darwin", "arm64")
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), file+":5") {
			t.Errorf("%s: got %v", file, err)
		}
	}
}
