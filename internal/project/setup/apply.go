package setup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// Apply makes all the changes or none: when one fails, it takes back those before it. A file that is no longer as it
// was is a failure.
func (plan Plan) Apply(ctx context.Context) error {
	for i, change := range plan.Changes {
		err := change.apply(ctx)
		if err == nil {
			continue
		}
		var stuck error
		for _, made := range slices.Backward(plan.Changes[:i]) {
			made.Before, made.After = made.After, made.Before
			stuck = errors.Join(stuck, made.apply(context.WithoutCancel(ctx)))
		}
		if stuck != nil {
			return fmt.Errorf("%w; and a change that was made stays: %w", err, stuck)
		}
		return fmt.Errorf("%w; nothing was changed", err)
	}
	return nil
}

func (c Change) apply(ctx context.Context) error {
	var err error
	switch {
	case c.Before == nil:
		err = create(c.Path, c.After)
	case c.After == nil:
		err = remove(c.Path, c.Before)
	default:
		err = kube.Replace(ctx, c.Path, c.Before, c.After)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", c.Name, textfile.Cause(err))
	}
	return nil
}

// create gives a file that root makes to the owner of its folder, who could otherwise not edit it.
func create(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if folder, err := os.Stat(filepath.Dir(path)); err == nil && os.Geteuid() == 0 {
		owner := folder.Sys().(*syscall.Stat_t)
		_ = f.Chown(int(owner.Uid), int(owner.Gid)) // some mounts have no owners
	}
	_, err = f.Write(content)
	if err = cmp.Or(err, f.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

func remove(path string, content []byte) error {
	if now, _ := textfile.Read(path, maxSize); !bytes.Equal(now, content) { // one that cannot be read differs
		return kube.ErrChanged
	}
	return os.Remove(path)
}
