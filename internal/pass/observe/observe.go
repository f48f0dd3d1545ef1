// Package observe reads a project into a snapshot. It rereads only what changed, and never waits for a
// program: remote state is pulled in the background and appears in a later snapshot.
package observe

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// writeGrace is how long a file that was good may be missing or broken before that is believed.
const writeGrace = time.Second

// CodeChecks says whether, and how, Terraform code is checked.
type CodeChecks int

// The choices.
const (
	NoChecks   CodeChecks = iota
	AsWarnings            // the active roots, never above a warning
	InFull                // every folder with code
)

// Options are fixed for an observer's life.
type Options struct {
	Checks CodeChecks
	// Live asks for the live kubeconfig even if the project shows no sign of using it.
	Live bool
	// Use puts one more context in use, for a client that asks for its credential.
	Use *Use
	// Nested starts no program.
	Nested bool
	// Wake is called when background work has something new to show.
	Wake func()
}

// Use names a context among merged files.
type Use struct {
	Files   []string
	Context string
}

// Observer reads one project, again and again. It is safe for concurrent use.
type Observer struct {
	project *project.Project
	options Options
	scanner *scanner
	puller  *puller

	mu          sync.Mutex
	configs     memo[config.Config]
	projects    memo[*gardenbridge.Project]
	caches      memo[*gardenbridge.Cache]
	errorLogs   memo[time.Time]
	folders     memo[*terraform.Folder]
	envFiles    memo[map[string]secret.Value]
	sources     memo[terraform.Sources]
	codeFiles   memo[codeFile]
	states      memo[*terraform.State]
	kubeconfigs memo[*kube.File]
	mounts      memo[bool]
	checks      memo[[]report.Finding]
	// lastGarden is the last project whose config could be read.
	lastGarden *gardenbridge.Project
}

// New returns an observer. Its background work ends with ctx; Close waits for that.
func New(ctx context.Context, p *project.Project, options Options) *Observer {
	return &Observer{
		project: p, options: options,
		scanner: &scanner{dir: p.Paths.Project, marks: terraform.Marks(p.Getenv), wake: options.Wake},
		puller:  &puller{ctx: ctx, wake: options.Wake, pulls: map[string]*pull{}},
		configs: memo[config.Config]{}, projects: memo[*gardenbridge.Project]{}, caches: memo[*gardenbridge.Cache]{},
		errorLogs: memo[time.Time]{}, folders: memo[*terraform.Folder]{}, envFiles: memo[map[string]secret.Value]{},
		sources: memo[terraform.Sources]{}, codeFiles: memo[codeFile]{}, states: memo[*terraform.State]{},
		kubeconfigs: memo[*kube.File]{}, mounts: memo[bool]{}, checks: memo[[]report.Finding]{},
	}
}

// pass is one observation under way.
type pass struct {
	*Observer
	s         *snapshot.Snapshot
	paths     report.Paths
	tree      tree
	garden    *gardenbridge.Project
	realPaths map[string]string
	contexts  map[string]*snapshot.Context
	// applying is the folders with an apply running, found at most once.
	applying func() []string
	// wantsLive is usesLive, worked out at most once.
	wantsLive func() bool
	// pullAfter is the moment that remote states must be newer than.
	pullAfter time.Time
	// fallback says that nothing names a context, so what Terraform renders and the current context are in use.
	fallback bool
}

// Observe reads the project. It fails only if the environment asked for does not exist.
func (o *Observer) Observe(m *memory.Memory) (*snapshot.Snapshot, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := &pass{
		Observer: o, paths: o.project.Paths, applying: sync.OnceValue(terraform.Applying),
		realPaths: map[string]string{}, contexts: map[string]*snapshot.Context{},
		s: &snapshot.Snapshot{Time: time.Now(), Paths: o.project.Paths, Memory: m},
	}
	p.wantsLive = sync.OnceValue(p.usesLive)
	p.readConfig()
	var rescan time.Time
	p.tree, rescan = o.scanner.current(p.s.Time)
	p.again(rescan)
	if err := p.readGardenProject(); err != nil {
		return nil, err
	}
	// Garden writes its cache after state, so in this order the state is never the older of the two.
	p.readCaches()
	p.readRoots()
	p.readGardens()
	p.pullForGarden()
	p.readKubeconfigs()
	p.pullForKubeconfigs()
	p.findOutputs()
	p.readBackups()
	p.planLive()
	p.checkCode()

	for _, m := range []interface{ sweep() }{
		o.projects, o.caches, o.folders, o.envFiles, o.sources, o.codeFiles, o.states, o.kubeconfigs, o.mounts, o.checks,
	} {
		m.sweep()
	}
	slices.Sort(p.s.Watch)
	p.s.Watch = slices.Compact(p.s.Watch)
	return p.s, nil
}

// Distrust makes the next observation search the project again and pull every remote state that matters.
func (o *Observer) Distrust() {
	o.scanner.expire()
	o.puller.expire()
}

// Working reports whether background work is under way.
func (o *Observer) Working() bool { return o.puller.working() || o.scanner.working() }

// Close waits for the programs that the observer started, once its context has ended.
func (o *Observer) Close() { o.puller.running.Wait() }

func (p *pass) watch(patterns ...string) { p.s.Watch = append(p.s.Watch, patterns...) }

func (p *pass) again(at time.Time) { p.s.Next = snapshot.Sooner(p.s.Next, at) }

func (p *pass) report(findings ...report.Finding) { p.s.Findings = append(p.s.Findings, findings...) }

// unreadable reports a file of the project's configuration.
func (p *pass) unreadable(where, cause, fix string) {
	p.report(report.Finding{
		Code: report.ProjectUnreadable, Severity: report.Error, Where: where,
		Message: "This file cannot be read: " + strings.TrimSuffix(cause, ".") + ".", Fix: fix,
	})
}

func (p *pass) readConfig() {
	path := filepath.Join(p.paths.Project, config.FileName)
	p.watch(path)
	r := p.configs.get(path, func() (config.Config, []string, error) {
		c, err := config.Load(path)
		return c, []string{path}, err
	})
	p.s.Config = r.good
	misnamed := strings.TrimSuffix(path, ".yaml") + ".yml"
	if p.watch(misnamed); stampOf(misnamed).exists() {
		p.report(report.Finding{
			Code: report.ProjectUnresolved, Severity: report.Warning, Where: filepath.Base(misnamed),
			Message: "This file is not read: the settings belong in " + config.FileName + ".", Fix: "Rename it, or merge it into that file.",
		})
	}
	if fault, ok := errors.AsType[*config.Error](r.err); ok {
		p.s.ConfigLost = !r.hasGood
		fix := "Correct it. Until then the last good version stays in force."
		if p.s.ConfigLost {
			fix = "Correct it. Until then its settings are not used, and Terraform is not asked for plans."
		}
		p.unreadable(report.At(config.FileName, fault.Line), fault.Cause, fix)
	}
}
