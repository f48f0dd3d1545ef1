package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestResolverAgreesWithEvalSymlinks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	err := errors.Join(
		os.MkdirAll(dir+"/real/deep", 0o700), os.WriteFile(dir+"/real/file", nil, 0o600),
		os.Symlink("real/deep", dir+"/link"), os.Symlink("../file", dir+"/real/deep/up"),
		os.Symlink("loop", dir+"/loop"), os.Symlink("nothing", dir+"/dangling"),
	)
	if err != nil {
		t.Fatal(err)
	}
	resolver := Resolver{}
	for _, name := range []string{
		"real/file", "link", "link/up", "link/../file", "link/absent", "loop/x", "dangling", "real/file/x", "real/file",
	} {
		want, wantErr := filepath.EvalSymlinks(dir + "/" + name)
		if got, err := resolver.Resolve(dir + "/" + name); got != want || (err == nil) != (wantErr == nil) {
			t.Errorf("%s: got %q (%v), want %q (%v)", name, got, err, want, wantErr)
		}
	}
}
