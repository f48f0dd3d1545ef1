package observe

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/terraform"
)

// This file finds the kubeconfigs that are only outputs or attributes, and the files that they may be exported to.

var (
	exportNames      = []string{"kubeconfig", ".kubeconfig", "kube_config", "kube-config"}
	exportExtensions = []string{"", ".yaml", ".yml"}
)

// unwritten returns the kubeconfigs that states hold and do not write, each once, the active roots' first.
func unwritten(roots []*snapshot.Root) []snapshot.Rendered {
	var found []snapshot.Rendered
	for _, r := range snapshot.ActiveFirst(roots) {
		if r.State == nil || r.OtherBackend {
			continue
		}
		for i, rendering := range r.State.Renderings {
			repeats := func(other *terraform.Rendering) bool { return other.Content.Equal(rendering.Content) }
			if rendering.File == "" && !slices.ContainsFunc(r.State.Renderings[:i], repeats) { // files come first
				found = append(found, snapshot.Rendered{Root: r, Rendering: rendering})
			}
		}
	}
	return found
}

// addExports reads the files that are where an active root's kubeconfig is usually put.
func (s *kubeconfigSearch) addExports() {
	var paths []string
	for _, from := range unwritten(s.Roots) {
		if from.Root.Active {
			paths = append(paths, exportPaths(s.Paths.Project, from)...)
		}
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		s.watch(path)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			s.FilesByPath[path] = s.file(path)
			s.FilesByPath[path].MayBeExport = true
		}
	}
}

func exportPaths(project string, from snapshot.Rendered) (paths []string) {
	names := exportNames
	if name := from.Rendering.Name; strings.Contains(name, "kube") && !strings.Contains(name, ".") { // an output's
		names = append(slices.Clone(names), name)
	}
	for _, dir := range []string{project, from.Root.Dir} {
		for _, name := range names {
			for _, extension := range exportExtensions {
				paths = append(paths, filepath.Join(dir, name+extension))
			}
		}
	}
	if from.Rendering.Export != "" {
		paths = append(paths, from.Rendering.Export)
	}
	return paths
}
