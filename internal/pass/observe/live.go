package observe

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/command"
)

// liveReader reads the live kubeconfigs, and the gateway's table.
type liveReader struct {
	files  memo[kube.LiveFile]
	tables memo[routes.Table]
	// remembered stands in for the first live kubeconfig if that has been deleted.
	remembered memory.Live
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
	case !isLive(d, path):
		return snapshot.ReadsNoLive
	case kube.IsEnvironmentLive(path):
		return snapshot.ReadsOwnLive
	default:
		return snapshot.ReadsSharedLive
	}
}

// read works out the shell's own files, and reads the live kubeconfigs if anything uses them. Other projects get no
// extra folder.
func (l *liveReader) read(d draft, asked bool) {
	defer l.files.sweep()
	shell, err := l.shell(d, d.project.Kubeconfigs())
	d.DefaultFiles, d.ShellErr = shell.Sources, err
	asked = asked && err == nil
	first := kube.LivePath(d.Paths.Project)
	d.watch(first, first+".*")
	if !asked && !usesLive(d) {
		return
	}
	d.Live = l.readFile(d, first, shell)
	d.ShellLives = []*snapshot.Live{d.Live}
	for _, path := range kube.FurtherLivePaths(d.Paths.Project) {
		// One that has lost its sources is for the shell that it is named after to write again.
		if live := l.readFile(d, path, kube.Shell{}); live.Err != nil || len(live.Plugin.Sources) > 0 {
			d.ShellLives = append(d.ShellLives, live)
		}
	}
	if asked {
		l.askFor(d, shell)
	}
	for _, env := range d.Environments() {
		live := l.readFile(d, kube.EnvironmentLivePath(d.Paths.Project, env), shell)
		live.Environment = env
		if asked || len(live.OnDisk.Sources()) == 0 { // Garden's config has one name for it, so the last shell has it
			live.Plugin.Sources, live.Plugin.Leader = shell.Sources, shell.Leader
		}
		d.EnvironmentLives = append(d.EnvironmentLives, live)
	}
	if d.Config.Gateway {
		table := routes.Path(d.project.State)
		d.watch(table)
		d.Gateway = &snapshot.Gateway{Table: l.tables.file(table, routes.Read).value} // a damaged one is made anew
	}
}

func usesLive(d draft) bool {
	offered, merged := liveVariables(d)
	inVariable := slices.ContainsFunc(append(filepath.SplitList(merged), offered), func(name string) bool {
		return isLive(d, name)
	})
	inGarden := slices.ContainsFunc(d.ClusterProviders, func(p snapshot.ClusterProvider) bool {
		return d.Uses(p.Environment) && (p.OffersLive || isLive(d, p.Kubeconfig))
	})
	return inVariable || inGarden || d.Config.Gateway || exists(kube.LivePath(d.Paths.Project))
}

// askFor marks the live kubeconfig of a shell's sources. Those that exist keep theirs, for the shells that use them.
func (l *liveReader) askFor(d draft, shell kube.Shell) {
	i := slices.IndexFunc(d.ShellLives, func(live *snapshot.Live) bool {
		return kube.SameSources(live.Plugin.Sources, shell.Sources)
	})
	if i < 0 {
		i = len(d.ShellLives)
		d.ShellLives = append(d.ShellLives, l.readFile(d, kube.FurtherLivePath(d.Paths.Project, shell.Sources), shell))
	}
	d.ShellLives[i].Asked, d.ShellLives[i].Plugin.Current = true, shell.Current
}

func (l *liveReader) shell(d draft, paths []string) (kube.Shell, error) {
	return kube.ReadShell(paths, d.Paths.Home, func(path string) (kube.LiveFile, error) {
		d.watch(path)
		return l.load(d, path)
	})
}

// load returns the last good version of a file that is being written, and what is remembered of one that is gone.
func (l *liveReader) load(d draft, path string) (kube.LiveFile, error) {
	read := l.files.file(path, kube.ReadLive)
	switch {
	case !read.settlesAt(d.Time, writeGrace).IsZero():
		return read.good, nil
	case read.err == nil || kube.RealPath(path) != kube.LivePath(d.Paths.Project):
		return read.value, read.err
	}
	standIn := kube.RememberedLive(l.remembered.Sources, l.remembered.Current)
	standIn.Content = read.value.Content
	return standIn, read.err
}

func (l *liveReader) readFile(d draft, path string, shell kube.Shell) *snapshot.Live {
	d.watch(path, kube.LockPath(path))
	live := &snapshot.Live{Path: path, Exists: exists(path)}
	var err error
	if live.OnDisk, err = l.load(d, path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		live.Err = err
	}
	live.Plugin = kube.Live{Sources: shell.Sources, Leader: live.OnDisk.Leader(), Env: stateVariables(d)}
	if recorded := live.OnDisk.Sources(); len(recorded) > 0 {
		its, _ := l.shell(d, recorded) // an earlier release may have taken another project's live file for a source
		live.Plugin.Sources = its.Sources
	}
	live.Plugin.Command, live.NoCommand = pluginCommand(d, live.OnDisk)
	// kubectl truncates the file before it writes the user's change.
	locked := kube.LockedSince(path)
	if !locked.IsZero() && d.Time.Sub(locked) < writeGrace || !l.files.peek(path).settlesAt(d.Time, writeGrace).IsZero() {
		live.InFlux, d.InGrace = true, true
		d.LookAgain(d.Time.Add(writeGrace))
	}
	return live
}

// stateVariables lead whoever calls the plugin to the same state and locks, whatever their own environment.
func stateVariables(d draft) map[string]string {
	env := map[string]string{}
	if d.project.Getenv(statedir.Variable) != "" {
		env[statedir.Variable] = d.project.State.Path
	}
	if xdg := d.project.Getenv(statedir.XDGVariable); xdg != "" {
		env[statedir.XDGVariable] = xdg
	}
	return env
}

// pluginCommand returns this binary; or, once that has been moved, another that is there.
func pluginCommand(d draft, onDisk kube.LiveFile) (path string, missing bool) {
	for _, path := range []string{d.project.Executable, onDisk.Command()} {
		if exists(path) {
			return path, false
		}
	}
	path, found := command.LookPath("unwilt", d.project.Environ, d.Paths.Project)
	return cmp.Or(path, d.project.Executable), !found
}
