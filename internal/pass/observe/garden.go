package observe

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// gardenReader reads Garden's config, its cache files and its processes.
type gardenReader struct {
	projects  memo[*gardenbridge.Project]
	caches    memo[*gardenbridge.Cache]
	commands  memo[gardenbridge.Command]
	errorLogs memo[time.Time]
	// lastGood is the last project whose config could be read.
	lastGood *gardenbridge.Project
}

func (g *gardenReader) readProject(d draft) error {
	defer g.projects.sweep()
	read := g.projects.get(strings.Join(d.tree.gardenFiles, "\x00"), func() (*gardenbridge.Project, []string, error) {
		loaded := gardenbridge.Load(gardenbridge.Options{
			Paths: d.Paths, ConfigFiles: d.tree.gardenFiles, Getenv: d.project.Getenv, Flags: d.project.Garden,
		})
		return loaded, loaded.Inputs, nil
	})
	d.watch(read.inputs...)
	d.watch(filepath.Join(d.Paths.Project, "*garden.yml"), filepath.Join(d.Paths.Project, "*garden.yaml"))
	d.Project = read.value
	d.ProjectWrittenAt = lastWrite(read, d.Project.DecidesProviders)
	d.Findings = append(d.Findings, d.Project.Findings...)
	if d.Project.File != "" {
		g.lastGood = d.Project
	} else if g.lastGood != nil && len(d.Project.Findings) > 0 {
		// A half-typed config must not turn attention to whatever the current context is.
		d.Project = g.lastGood
	}

	asked := d.project.Environment
	d.Environment = cmp.Or(asked, d.Project.DefaultEnvironment)
	switch {
	case asked == "" || slices.Contains(d.Project.Environments, asked):
	case d.Project.File != "":
		return fmt.Errorf("%s has no environment %q; it has: %s",
			d.Paths.Show(d.Project.File), asked, strings.Join(d.Project.Environments, ", "))
	case len(d.Project.Findings) == 0: // otherwise it may be in a config that cannot be read
		return fmt.Errorf("there is no environment %q, because %s is no Garden project", asked, d.Paths.Project)
	}
	return nil
}

// lastWrite returns when the newest of some of a reading's inputs was written.
func lastWrite[T any](read *reading[T], among func(path string) bool) (last time.Time) {
	for i, written := range read.stamps {
		if among(read.inputs[i]) && written.exists() && written.time().After(last) {
			last = written.time()
		}
	}
	return last
}

func (g *gardenReader) readCaches(d draft) {
	defer g.caches.sweep()
	defer g.commands.sweep()
	dir := gardenbridge.CacheDir(d.Paths.Project)
	d.watch(filepath.Join(dir, "*.json"))
	d.CacheLifetime = gardenbridge.CacheLifetime(d.project.Getenv)
	d.OtherCaches = map[string]*snapshot.Cache{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		provider, _, _ := strings.Cut(entry.Name(), ".")
		watched := provider == snapshot.TerraformProvider || strings.HasSuffix(provider, "kubernetes")
		if !watched || filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		switch read := g.caches.file(path, gardenbridge.ReadCache); {
		case errors.Is(read.err, fs.ErrNotExist):
		case read.err != nil:
			d.OtherCaches[path] = nil
			noteUnreadableCache(d, path, read)
		default:
			g.addCache(d, &snapshot.Cache{Cache: read.value, SeenAt: read.firstSeen(d.project.Now())})
		}
	}
}

func (g *gardenReader) addCache(d draft, c *snapshot.Cache) {
	moved := false
	if c.Provider == snapshot.TerraformProvider && !c.Ours() {
		writer := g.commands.get(c.Path+c.ResolvedAt.String(), func() (gardenbridge.Command, []string, error) {
			return gardenbridge.CommandBehind(d.Paths.Project, c.Cache), nil, nil
		})
		c.SeenAt, c.CommandStartedAt = writer.firstSeen(d.project.Now()), writer.value.StartedAt
		moved = d.Project.CachedElsewhere(c.ConfigHash, writer.value.Root)
	}
	end := c.ResolvedAt.Add(d.CacheLifetime)
	if moved || !d.Time.Before(end) {
		d.OtherCaches[c.Path] = c
		return
	}
	d.Caches = append(d.Caches, c)
	d.LookAgain(end)
}

func noteUnreadableCache(d draft, path string, read *reading[*gardenbridge.Cache]) {
	until := read.settlesAt(d.Time, writeGrace)
	created := read.stamps[0].time()
	if until.IsZero() && read.stamps[0].size == 0 && d.Time.Before(created.Add(writeGrace)) {
		until = created.Add(writeGrace) // Garden has created it, and is about to write
	}
	if until.IsZero() {
		d.fault(snapshot.CacheUnreadable, d.Paths.Show(path), "", read.err.Error())
		return
	}
	d.CacheInFlux = true
	d.LookAgain(until)
}

// listProcesses returns the running Gardens, and notes their last 401.
func (g *gardenReader) listProcesses(d draft) []gardenbridge.Process {
	log, list := gardenbridge.ErrorLog(d.Paths.Project), gardenbridge.ProcessList(d.Paths.Home)
	d.watch(log, list)
	d.UnauthorizedAt = g.errorLogs.file(log, func(string) (time.Time, error) {
		return gardenbridge.LastUnauthorized(d.Paths.Project), nil
	}).value

	processes, err := gardenbridge.Processes(d.Paths.Home, d.Paths.Project)
	if err != nil {
		d.GardensUnknown = true
		d.fault(snapshot.ProcessListUnreadable, d.Paths.Show(list), "", err.Error())
	}
	if named := d.Config.Garden; named.URL != "" {
		remote := gardenbridge.Remote(named.URL, secret.New(d.project.Getenv(named.KeyEnv)))
		if !slices.ContainsFunc(processes, func(found gardenbridge.Process) bool { return found.URL == remote.URL }) {
			processes = append(processes, remote)
		}
	}
	return processes
}

func addGardens(d draft, processes []gardenbridge.Process) {
	for _, process := range processes {
		process.Environment = cmp.Or(process.Environment, d.Environment)
		if !process.EnvironKnown {
			process.LiveKubeconfig, process.Kubeconfig = liveVariables(d)
		}
		process.LiveKubeconfig = takenLive(d, process)
		id := fmt.Sprintf("%d %d %s", process.PID, process.StartedAt.UnixMilli(), process.URL)
		d.Gardens = append(d.Gardens, &snapshot.Garden{
			Process: process, ID: id, Stacks: d.StacksOf(process.Environment),
			FindsUnwilt: process.GuardState != "" && sameFolder(process.GuardState, d.project.State.Path),
		})
	}
}

// sameFolder goes by the name for one that has not been made yet.
func sameFolder(theirs, ours string) bool {
	a, _ := os.Stat(theirs)
	b, err := os.Stat(ours)
	return os.SameFile(a, b) || errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(theirs, ours)
}

// readClusterProviders evaluates each environment's kubernetes providers with that environment's outputs.
func readClusterProviders(d draft) {
	for _, env := range d.Environments() {
		known := providerOutputs(d, env)
		for _, cluster := range d.Project.Clusters(env, known) {
			d.ClusterProviders = append(d.ClusterProviders, snapshot.ClusterProvider{
				Cluster: cluster, Environment: env, Waiting: cluster.NeedsOutputs && known == nil,
				Reads: liveRead(d, inThisShell(d, cluster)),
			})
		}
	}
}

// providerOutputs returns what providers.terraform.outputs is in an environment, or nil.
func providerOutputs(d draft, env string) outputs.Set {
	for _, stack := range d.StacksOf(env) {
		if !stack.Provider {
			continue
		}
		roots := slices.Clone(stack.Roots)
		if len(roots) > 1 {
			roots = slices.DeleteFunc(roots, func(r *snapshot.Root) bool {
				return r.State == nil || !r.Active || !d.Uses(env)
			})
		}
		if len(roots) == 1 && roots[0].State != nil {
			return roots[0].State.Outputs
		}
	}
	return nil
}
