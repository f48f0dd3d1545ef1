package command

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// LookPath finds a program as a shell would that has env and works in dir. It reports false if env has no PATH, or
// none with that program on it.
func LookPath(name string, env []string, dir string) (path string, found bool) {
	for _, folder := range filepath.SplitList(pathIn(env)) {
		if !filepath.IsAbs(folder) {
			folder = filepath.Join(dir, folder)
		}
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(path) {
			return path, true
		}
	}
	return "", false
}

// Installed reports whether a program could be started with env.
func Installed(name string, env []string) bool {
	_, err := exec.LookPath(Spec{Args: []string{name}, Env: env}.program())
	return err == nil
}

func pathIn(env []string) string {
	for _, pair := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			return value
		}
	}
	return ""
}

// program returns what to start. os/exec looks only on this process's PATH, and not on a caller's or an env file's.
func (s Spec) program() string {
	name := s.Args[0]
	if strings.Contains(name, "/") || pathIn(s.Env) == os.Getenv("PATH") {
		return name
	}
	if path, found := LookPath(name, s.Env, s.Dir); found {
		return path
	}
	return name
}
