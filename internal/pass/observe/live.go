package observe

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
)

// liveReader reads the live kubeconfigs, and the gateway's table.
type liveReader struct {
	files  memo[kube.LiveFile]
	tables memo[routes.Table]
}

// liveVariables returns the two variables through which a client may find the live kubeconfig.
func liveVariables(d draft) (offered, merged string) {
	return d.project.Getenv(kube.LiveVariable), d.project.Getenv("KUBECONFIG")
}

func isLive(d draft, path string) bool {
	return path != "" && kube.IsLivePath(d.Paths.Project, kube.RealPath(d.Paths.Abs(path)))
}

// liveRead returns which live kubeconfig Garden would read for a provider, with this process's variables.
func liveRead(d draft, provider gardenbridge.Cluster) snapshot.LiveUse {
	offered, merged := liveVariables(d)
	path := provider.Kubeconfig
	switch {
	case provider.OffersLive && offered != "":
		path = cmp.Or(provider.LiveKubeconfig, kube.LivePath(d.Paths.Project))
	case path == "" && !provider.KubeconfigUnresolved:
		path = merged
	}
	switch {
	case isLive(d, path) && filepath.Base(path) == filepath.Base(kube.LivePath(d.Paths.Project)):
		return snapshot.ReadsSharedLive
	case isLive(d, path):
		return snapshot.ReadsOwnLive
	default:
		return snapshot.ReadsNoLive
	}
}

// read reads them if anything uses them. Other projects get no extra folder.
func (l *liveReader) read(d draft, asked bool) {
	defer l.files.sweep()
	path := kube.LivePath(d.Paths.Project)
	d.watch(path)
	offered, merged := liveVariables(d)
	inVariable := slices.ContainsFunc(append(filepath.SplitList(merged), offered), func(name string) bool {
		return isLive(d, name)
	})
	inGarden := slices.ContainsFunc(d.ClusterProviders, func(p snapshot.ClusterProvider) bool {
		return d.Uses(p.Environment) && (p.OffersLive || isLive(d, p.Kubeconfig))
	})
	if !asked && !inVariable && !inGarden && !d.Config.Gateway && !exists(path) {
		return
	}
	d.Live = l.readFile(d, path, "")
	for _, env := range d.Environments() {
		d.EnvironmentLives = append(d.EnvironmentLives, l.readFile(d, kube.EnvironmentLivePath(d.Paths.Project, env), env))
	}
	if d.Config.Gateway {
		table := routes.Path(d.project.State)
		d.watch(table)
		d.Gateway = &snapshot.Gateway{Table: l.tables.file(table, routes.Read).value} // a damaged one is made anew
	}
}

func (l *liveReader) readFile(d draft, path, environment string) *snapshot.Live {
	d.watch(path)
	// Whoever calls the plugin must find the same state and locks, whatever their own environment.
	plugin := kube.Live{Command: d.project.Executable, Env: map[string]string{}}
	if d.project.Getenv(statedir.Variable) != "" {
		plugin.Env[statedir.Variable] = d.project.State.Path
	}
	if xdg := d.project.Getenv(statedir.XDGVariable); xdg != "" {
		plugin.Env[statedir.XDGVariable] = xdg
	}
	read := l.files.file(path, kube.ReadLive)
	live := &snapshot.Live{Path: path, Environment: environment, Plugin: plugin, OnDisk: read.value, Exists: exists(path)}
	// kubectl truncates the file before it writes the user's change. One that stays unreadable is written anew.
	if live.Exists && (!kube.LockedSince(path).IsZero() && d.Time.Sub(kube.LockedSince(path)) < writeGrace ||
		!read.settlesAt(d.Time, writeGrace).IsZero()) {
		live.InFlux = true
		d.LookAgain(d.Time.Add(writeGrace))
	}
	return live
}
