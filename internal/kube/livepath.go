package kube

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file says where live kubeconfigs are, and which files a KUBECONFIG that names one stands for.

// LiveVariable is how Garden's config finds the live kubeconfig.
const LiveVariable = "UNWILT_KUBECONFIG"

const liveFolder, liveName = ".unwilt", "kubeconfig"

// LivePath returns where a project's first live kubeconfig is.
func LivePath(project string) string { return filepath.Join(project, liveFolder, liveName) }

// FurtherLivePath returns where the live kubeconfig is for sources other than those of the first.
func FurtherLivePath(project string, sources []string) string {
	return LivePath(project) + "." + shortDigest(sources...)
}

// FurtherLivePaths lists the ones that exist.
func FurtherLivePaths(project string) []string {
	var paths []string
	entries, _ := os.ReadDir(filepath.Join(project, liveFolder)) // a write there says why it cannot be read
	for _, entry := range entries {
		if isFurther(entry.Name()) {
			paths = append(paths, filepath.Join(project, liveFolder, entry.Name()))
		}
	}
	return paths
}

// EnvironmentLivePath returns where the live kubeconfig of one Garden environment is.
func EnvironmentLivePath(project, environment string) string {
	return filepath.Join(project, liveFolder, filepath.Base(environment)+"."+liveName)
}

// IsEnvironmentLive reports whether the path of a live kubeconfig is an environment's.
func IsEnvironmentLive(path string) bool { return strings.HasSuffix(path, "."+liveName) }

// IsLivePath reports whether an absolute path is one of a project's live kubeconfigs.
func IsLivePath(project, path string) bool {
	name := filepath.Base(path)
	return filepath.Dir(path) == filepath.Join(project, liveFolder) &&
		(name == liveName || isFurther(name) || IsEnvironmentLive(name))
}

// IsLive reports whether an absolute path leads to a live kubeconfig of any project.
func IsLive(path string) bool {
	return slices.ContainsFunc([]string{path, RealPath(path)}, func(path string) bool {
		return IsLivePath(filepath.Dir(filepath.Dir(path)), path)
	})
}

func isFurther(name string) bool {
	digest, found := strings.CutPrefix(name, liveName+".")
	return found && len(digest) == 2*digestBytes && strings.Trim(digest, "0123456789abcdef") == ""
}

const digestBytes = 4

// shortDigest is the same on every machine, unlike a fingerprint.
func shortDigest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:digestBytes])
}

// Shell is what a KUBECONFIG comes to.
type Shell struct {
	// Sources are its files, with each live kubeconfig replaced by that one's own sources.
	Sources []string
	// Leader is its first file if that is a live kubeconfig, and Current then that file's current context.
	Leader, Current string
}

// SameSources reports whether two lists name the same files in the same order.
func SameSources(a, b []string) bool {
	return slices.EqualFunc(a, b, func(a, b string) bool { return a == b || RealPath(a) == RealPath(b) })
}

// ReadShell works out what the absolute paths of a KUBECONFIG come to. The error names a live kubeconfig whose sources
// cannot be told; the result then goes without them.
func ReadShell(paths []string, home string, read func(string) (LiveFile, error)) (shell Shell, err error) {
	seen := map[string]bool{"": true}
	var add func(path string)
	add = func(path string) {
		if seen[path] {
			return
		}
		seen[path] = true
		if !IsLive(path) {
			shell.Sources = append(shell.Sources, path)
			return
		}
		live, readErr := read(path)
		// A dev container names the first one before it has been made.
		if readErr != nil && (!errors.Is(readErr, fs.ErrNotExist) || isFurther(filepath.Base(path))) {
			err = cmp.Or(err, fmt.Errorf("KUBECONFIG names %s, which cannot be read: %w", path, readErr))
		}
		if slices.Index(paths, path) == 0 {
			shell.Leader, shell.Current = RealPath(path), live.Current()
		}
		for _, source := range live.Sources() {
			add(source)
		}
	}
	for _, path := range paths {
		add(path)
	}
	if len(shell.Sources) == 0 && home != "" {
		add(filepath.Join(home, ".kube", "config"))
	}
	return shell, err
}

// ShellUse is how Garden would find an environment's context in its own KUBECONFIG.
type ShellUse string

// The choices.
const (
	NamedInShell  ShellUse = "named"
	PickedInShell ShellUse = "picked" // by the rules of local-kubernetes
)
