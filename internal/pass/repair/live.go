package repair

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// writeLive writes the live kubeconfig, in a folder that neither git nor Garden counts. It makes that folder alone,
// so that a project which has been moved away does not come back.
func writeLive(ctx context.Context, live *snapshot.Live) error {
	dir := filepath.Dir(live.Path)
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot write %s: %w", live.Path, textfile.Cause(err))
	}
	for _, name := range []string{".gitignore", ".gardenignore"} {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			continue
		}
		if err := statedir.WriteFile(path, []byte("*\n")); err != nil {
			return err
		}
	}
	return kube.Replace(ctx, live.Path, live.OnDisk.Content, live.Content)
}
