package observe

import (
	"path/filepath"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const maxLiveSize = 64 * textfile.MiB

// liveVariables returns the two variables through which a client may find the live kubeconfig.
func liveVariables(d draft) (offered, merged string) {
	return d.project.Getenv(kube.LiveVariable), d.project.Getenv("KUBECONFIG")
}

func isLive(d draft, path string) bool {
	return path != "" && kube.RealPath(d.Paths.Abs(path)) == kube.LivePath(d.Paths.Project)
}

// readsLive reports whether Garden would read the live kubeconfig for a provider, with this process's variables.
func readsLive(d draft, provider gardenbridge.Cluster) bool {
	offered, merged := liveVariables(d)
	return provider.OffersLive && offered != "" || isLive(d, provider.Kubeconfig) ||
		provider.KubeconfigExpr == "" && isLive(d, merged)
}

// readLive reads the live kubeconfig, if anything uses it. Other projects get no extra folder.
func readLive(d draft, asked bool) {
	path := kube.LivePath(d.Paths.Project)
	d.watch(path)
	offered, merged := liveVariables(d)
	inVariable := slices.ContainsFunc(append(filepath.SplitList(merged), offered), func(name string) bool {
		return isLive(d, name)
	})
	inGarden := slices.ContainsFunc(d.ClusterProviders, func(p snapshot.ClusterProvider) bool {
		return d.Uses(p.Environment) && (p.Kubeconfig == path || p.OffersLive)
	})
	if !asked && !inVariable && !inGarden && !exists(path) {
		return
	}
	// Whoever calls the plugin must find the same state and locks, whatever their own environment.
	plugin := kube.Live{Command: d.project.Executable, Env: map[string]string{}}
	if d.project.Getenv(statedir.Variable) != "" {
		plugin.Env[statedir.Variable] = d.project.State.Path
	}
	if xdg := d.project.Getenv(statedir.XDGVariable); xdg != "" {
		plugin.Env[statedir.XDGVariable] = xdg
	}
	onDisk, _ := textfile.Read(path, maxLiveSize) // one that cannot be read is written again
	d.Live = &snapshot.Live{Path: path, Plugin: plugin, OnDisk: onDisk, Exists: exists(path)}
}
