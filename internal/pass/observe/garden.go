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
	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

func (p *pass) readGardenProject() error {
	r := p.projects.get(strings.Join(p.tree.gardenFiles, "\x00"), func() (*gardenbridge.Project, []string, error) {
		g := gardenbridge.Load(gardenbridge.Options{Paths: p.paths, ConfigFiles: p.tree.gardenFiles, Getenv: p.project.Getenv})
		return g, g.Inputs, nil
	})
	p.watch(r.inputs...)
	for _, name := range []string{"*garden.yml", "*garden.yaml"} {
		p.watch(filepath.Join(p.paths.Project, name))
	}
	p.garden = r.value
	p.report(p.garden.Findings...)
	if p.garden.File != "" {
		p.lastGarden = p.garden
	} else if p.lastGarden != nil && len(p.garden.Findings) > 0 {
		// A half-typed config must not turn attention to whatever the current context is.
		p.garden = p.lastGarden
	}

	p.s.Environment = cmp.Or(p.project.Environment, p.garden.DefaultEnvironment)
	if asked := p.project.Environment; asked != "" && p.garden.File != "" && !slices.Contains(p.garden.Environments, asked) {
		return fmt.Errorf("%s has no environment %q; it has: %s", p.paths.Show(p.garden.File), asked, strings.Join(p.garden.Environments, ", "))
	}
	return nil
}

// environments returns Garden's environments, the active one first.
func (p *pass) environments() []string {
	if p.garden.File == "" {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(p.garden.Environments), func(env string) bool { return env == p.s.Environment })
	return append([]string{p.s.Environment}, others...)
}

func (p *pass) readCaches() {
	dir := gardenbridge.CacheDir(p.paths.Project)
	p.watch(filepath.Join(dir, "*.json"))
	lifetime := gardenbridge.CacheLifetime(p.project.Getenv)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		provider, _, _ := strings.Cut(entry.Name(), ".")
		if filepath.Ext(entry.Name()) != ".json" || provider != snapshot.TerraformProvider && !strings.HasSuffix(provider, "kubernetes") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		r := p.caches.get(path, func() (*gardenbridge.Cache, []string, error) {
			c, err := gardenbridge.ReadCache(path)
			return c, []string{path}, err
		})
		switch {
		case errors.Is(r.err, fs.ErrNotExist):
		case r.err != nil:
			p.unreadableCache(path, r)
		case p.s.Time.Before(r.value.ResolvedAt.Add(lifetime)):
			p.s.Caches = append(p.s.Caches, &snapshot.Cache{Cache: r.value, SeenAt: r.seenAt})
			p.again(r.value.ResolvedAt.Add(lifetime))
			if provider == snapshot.TerraformProvider && r.seenAt.After(p.pullAfter) {
				p.pullAfter = r.seenAt
			}
		}
	}
}

func (p *pass) unreadableCache(path string, r *reading[*gardenbridge.Cache]) {
	until := r.settlesAt(p.s.Time, writeGrace)
	if fresh := r.stamps[0].time().Add(writeGrace); until.IsZero() && r.stamps[0].size == 0 && p.s.Time.Before(fresh) {
		until = fresh // Garden has created it, and is about to write
	}
	if !until.IsZero() {
		p.again(until)
		return
	}
	name := p.paths.Show(path)
	p.report(report.Finding{
		Code: report.GardenCacheUnreadable, Severity: report.Warning, Where: name,
		Message: "This cache file of Garden's cannot be read, so it is not checked: " + r.err.Error() + ".",
		Fix:     "Garden replaces a damaged one on its next command. To be rid of it now, Run: rm " + report.ShellWord(name),
	})
}

// attachStacks tells each cache of the terraform provider whose outputs it may hold.
func (p *pass) attachStacks() {
	for _, c := range p.s.Caches {
		if c.Provider != snapshot.TerraformProvider {
			continue
		}
		for _, stack := range p.s.Stacks {
			if stack.Provider && (c.Environment == "" || stack.Environment == "" || c.Environment == stack.Environment) {
				c.Stacks = append(c.Stacks, stack)
			}
		}
	}
}

func (p *pass) readGardens() {
	log := gardenbridge.ErrorLog(p.paths.Project)
	list := gardenbridge.ProcessList(p.paths.Home)
	p.watch(log, list)
	p.s.UnauthorizedAt = p.errorLogs.get(log, func() (time.Time, []string, error) {
		return gardenbridge.LastUnauthorized(p.paths.Project), []string{log}, nil
	}).value

	processes, err := gardenbridge.Processes(p.paths.Home, p.paths.Project)
	if err != nil {
		p.s.GardensUnknown = true
		p.report(report.Finding{
			Code: report.ProjectUnreadable, Severity: report.Warning, Where: p.paths.Show(list),
			Message: "Garden's list of running processes cannot be read, so none of them is reloaded: " + err.Error() + ".",
			Fix:     "Correct or delete the file, then restart garden dev.",
		})
	}
	if g := p.s.Config.Garden; g.URL != "" {
		remote := gardenbridge.Remote(g.URL, secret.New(p.project.Getenv(g.KeyEnv)))
		if !slices.ContainsFunc(processes, func(found gardenbridge.Process) bool { return found.URL == remote.URL }) {
			processes = append(processes, remote)
		}
	}
	for _, process := range processes {
		process.Environment = cmp.Or(process.Environment, p.s.Environment)
		g := &snapshot.Garden{Process: process, ID: fmt.Sprintf("%d %d %s", process.PID, process.StartedAt.UnixMilli(), process.URL)}
		for _, stack := range p.s.Stacks {
			if stack.Environment == process.Environment || stack.Environment == "" {
				g.Stacks = append(g.Stacks, stack)
			}
		}
		p.s.Gardens = append(p.s.Gardens, g)
	}
}

// attachContexts tells each running Garden, and each cache of a kubernetes provider, which contexts it uses.
func (p *pass) attachContexts() {
	live := p.livePath()
	for _, c := range p.s.Contexts {
		for _, cache := range p.s.Caches {
			for env, provider := range c.Providers {
				if provider.Provider == cache.Provider && cmp.Or(cache.Environment, p.s.Environment) == env {
					cache.Contexts = append(cache.Contexts, c)
				}
			}
		}
		for _, g := range p.s.Gardens {
			provider, used := c.Providers[g.Environment]
			if !used || g.PID == 0 || c.Cluster == nil {
				continue
			}
			offered, merged := g.LiveKubeconfig, g.Kubeconfig
			if !g.EnvironKnown {
				offered, merged = p.project.Getenv(kube.LiveVariable), p.project.Getenv("KUBECONFIG")
			}
			if provider.OffersLive && offered != "" || provider.Kubeconfig == live ||
				provider.KubeconfigExpr == "" && p.paths.Abs(merged) == live {
				g.Live = append(g.Live, c)
			} else {
				g.Pinned = append(g.Pinned, c)
			}
		}
	}
}

// findOutputs collects the outputs that hold a token which will expire, and that matter.
func (p *pass) findOutputs() {
	for _, r := range p.s.Roots {
		if !r.Active || r.State == nil {
			continue
		}
		wanted := map[string]*snapshot.Output{}
		for _, stack := range p.s.Stacks {
			if stack.Environment == p.s.Environment && slices.Contains(stack.Roots, r) {
				for _, name := range stack.UsedOutputs {
					wanted[name] = &snapshot.Output{}
				}
			}
		}
		for i, rule := range p.s.Config.Renew {
			if rule.Output != "" {
				wanted[rule.Output] = &snapshot.Output{Renewal: &p.s.Config.Renew[i]}
			}
		}
		for _, name := range r.State.Outputs.Names() {
			o := wanted[name]
			if o == nil {
				continue
			}
			o.Root, o.Name = r, name
			o.Token, _ = r.State.Outputs.Text(name)
			if o.Info = p.inspect(credential.Credential{Token: o.Token}, r.WrittenAt, time.Time{}); o.Info.Ends() {
				p.s.Outputs = append(p.s.Outputs, o)
			}
		}
	}
}
