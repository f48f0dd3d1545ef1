package repair

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
)

// write puts a result into an entry, unless the entry is no longer what the snapshot saw. move, if not nil,
// gives the further fields for its cluster.
func (j *job) write(ctx context.Context, e *snapshot.Entry, result renew.Result, move func(*kube.Cluster) ([]kube.Field, error)) error {
	j.claim(e.User.Credential.With(result.Credential), result.ExpiresAt)
	// A write takes milliseconds, and what it holds may have been costly to get, so a shutdown waits for it.
	err := kube.Update(context.WithoutCancel(ctx), e.File.Path, func(f *kube.File) ([]kube.Field, error) {
		user, was := f.Users[e.User.Name], e.Cluster()
		if user == nil || !user.Credential.Equal(e.User.Credential) || (user.OIDC == nil) != (e.User.OIDC == nil) ||
			user.OIDC != nil && !user.OIDC.RefreshToken.Equal(e.User.OIDC.RefreshToken) || applying(e.File, e.Link) {
			return nil, kube.ErrChanged
		}
		var cluster *kube.Cluster
		if was != nil && was.File == e.File.Path {
			if cluster = f.Clusters[was.Name]; cluster == nil || cluster.Identity != was.Identity {
				return nil, kube.ErrChanged
			}
		}
		fields, err := user.Set(result.Credential)
		if !result.RefreshToken.Empty() && user.OIDC != nil {
			fields = append(fields, user.SetRefreshToken(result.RefreshToken))
		}
		if err != nil || move == nil {
			return fields, err
		}
		more, err := move(cluster)
		return append(fields, more...), err
	})
	return writeError(e.File, err)
}

func writeError(f *snapshot.File, err error) error {
	if err == nil || errors.Is(err, kube.ErrChanged) {
		return err
	}
	return fmt.Errorf("cannot write %s: %w", f.Name, err)
}

// applying reports whether an apply that may write the file has begun since the snapshot.
func applying(f *snapshot.File, link *snapshot.Link) bool {
	return link != nil && link.Root.Root.Busy() ||
		slices.ContainsFunc(f.Rendered, func(r snapshot.Rendered) bool { return r.Root.Root.Busy() })
}

// claim notes a credential as unwilt's own before it reaches a file, so that no pass takes it for news.
func (j *job) claim(c credential.Credential, expiresAt time.Time) {
	if c.Empty() {
		return
	}
	j.Book.Update(func(m *memory.Memory) {
		seen := m.Sight(c.Fingerprint(), j.started)
		seen.Ours = true
		if !expiresAt.IsZero() {
			seen.ExpiresAt = expiresAt
		}
		m.Sightings[c.Fingerprint()] = seen
	})
}

func (j *job) writeLive() error {
	if err := WriteLive(j.s.Live); err != nil {
		return err
	}
	j.succeed()
	return nil
}

// WriteLive writes the live kubeconfig, in a folder that neither git nor Garden counts.
func WriteLive(live *snapshot.Live) error {
	for _, name := range []string{".gitignore", ".gardenignore"} {
		path := filepath.Join(filepath.Dir(live.Path), name)
		if _, err := os.Lstat(path); err == nil {
			continue
		}
		if err := statedir.WriteFile(path, []byte("*\n")); err != nil {
			return err
		}
	}
	if live.Current {
		return nil
	}
	return statedir.WriteFile(live.Path, live.Content)
}
