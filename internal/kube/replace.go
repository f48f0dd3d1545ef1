package kube

import (
	"bytes"
	"context"
)

// Replace gives a file of any format other bytes, with the care that a kubeconfig gets: its owner, mode, ACL, links
// and mounts stay. It fails with ErrChanged unless the file still has the bytes before.
func Replace(ctx context.Context, path string, before, after []byte) error {
	return rewrite(ctx, path, func(now []byte) ([]byte, error) {
		if !bytes.Equal(now, before) {
			return nil, ErrChanged
		}
		return after, nil
	})
}
