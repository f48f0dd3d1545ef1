// Package statedir lays out unwilt's own folders, and provides the locks and atomic writes used in them.
package statedir

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// The variables that move the folders.
const (
	Variable    = "UNWILT_STATE_DIR"
	XDGVariable = "XDG_STATE_HOME"
)

const maxFileSize = 64 * textfile.MiB

// Dir is where one project's state lives.
type Dir struct {
	// Path is the project's own folder.
	Path string
	// shared holds what must be the same for every project that uses a kubeconfig: the key and the secrets.
	shared string
	// locks stays under the XDG folder even with UNWILT_STATE_DIR, so that all projects meet there.
	locks string
}

// Locate returns the folders for a project. It touches nothing.
func Locate(project, home string, getenv func(string) string) Dir {
	base := getenv(XDGVariable)
	if !filepath.IsAbs(base) {
		base = filepath.Join(home, ".local", "state")
	}
	base = filepath.Join(base, "unwilt")
	name := filepath.Base(project) + "-" + Name(project)
	d := Dir{Path: filepath.Join(base, name), shared: base, locks: filepath.Join(base, "locks")}
	if own := getenv(Variable); own != "" {
		d.Path, _ = filepath.Abs(own) // fails only without a working folder, and then Prepare does too
		d.shared = d.Path
	}
	return d
}

// Name turns any key into a short file name.
func Name(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:8])
}

// Prepare creates the project's folder and makes fingerprints use the local key.
func (d Dir) Prepare() error {
	if err := os.MkdirAll(d.Path, 0o700); err != nil {
		return fmt.Errorf("cannot create the state folder %s: %w", d.Path, textfile.Cause(err))
	}
	return d.LoadKey()
}

// LoadKey makes fingerprints use the local key. It is enough for a command that stores nothing, which may be run
// from a shell prompt in any folder.
func (d Dir) LoadKey() error {
	path := filepath.Join(d.shared, "fingerprint.key")
	key, err := textfile.Read(path, textfile.MiB)
	if errors.Is(err, fs.ErrNotExist) {
		key, err = createKey(path)
	}
	if err != nil {
		return fmt.Errorf("cannot use %s: %w", path, textfile.Cause(err))
	}
	secret.UseKey(key)
	return nil
}

func createKey(path string) ([]byte, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	unlock, err := Lock(context.Background(), path+".lock", WritePatience)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if key, err := textfile.Read(path, textfile.MiB); err == nil {
		return key, nil
	}
	key := []byte(rand.Text())
	return key, WriteFile(path, key)
}

// Timeline returns the path of the SQLite store.
func (d Dir) Timeline() string { return filepath.Join(d.Path, "timeline.db") }

// Memory returns the path of what earlier passes learned.
func (d Dir) Memory() string { return filepath.Join(d.Path, "memory.json") }

// Pause returns the path of the user's pause.
func (d Dir) Pause() string { return filepath.Join(d.Path, "pause.json") }

// Settings returns the path of the flags and the address that the service last had.
func (d Dir) Settings() string { return filepath.Join(d.Path, "service.json") }

// KeptConfig returns the path of the last good unwilt.yaml, whose commands may hold secrets.
func (d Dir) KeptConfig() string { return filepath.Join(d.Secrets(), "config-"+Name(d.Path)+".yaml") }

// All returns the folder of every project that is known to have one, this one's too.
func (d Dir) All() []string {
	all := []string{d.Path}
	base := filepath.Dir(d.locks)
	entries, _ := os.ReadDir(base) // there may be none yet
	for _, entry := range entries {
		if path := filepath.Join(base, entry.Name()); path != d.Path && entry.IsDir() {
			all = append(all, path)
		}
	}
	return all
}

// Notices returns the folder that shell hooks read. Like the locks, it is the same for every project.
func (d Dir) Notices() string { return filepath.Join(filepath.Dir(d.locks), "notices") }

// Plans returns the folder under which plan files live while they are read.
func (d Dir) Plans() string { return filepath.Join(d.Path, "plans") }

// Secrets returns the folder of saved refresh tokens, leases and renewed outputs.
func (d Dir) Secrets() string { return filepath.Join(d.shared, "secrets") }

// WriteFile replaces one of unwilt's own files, whole or not at all, readable only by its owner.
func WriteFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		err = renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, textfile.Cause(err))
	}
	return nil
}

// ReadJSON reads one of unwilt's own files into value. A missing file leaves value as it is.
func ReadJSON[T any](path string, value *T) error {
	data, err := textfile.Read(path, maxFileSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("cannot read %s: %w", path, err)
	case json.Unmarshal(data, value) != nil:
		return fmt.Errorf("cannot read %s: it is damaged; delete it", path)
	}
	return nil
}

// WriteJSON is WriteFile for a value.
func WriteJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return WriteFile(path, data)
}

// Sweep removes the temporary files that WriteFile left behind when its process was killed.
func (d Dir) Sweep(now time.Time) {
	for _, folder := range []string{d.Path, d.Secrets()} {
		paths, _ := filepath.Glob(filepath.Join(folder, ".*.json*"))
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && now.Sub(info.ModTime()) > time.Minute {
				_ = os.Remove(path)
			}
		}
	}
}
