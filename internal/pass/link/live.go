package link

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
)

// This file works out the live kubeconfigs, and the routes that they need. Nothing here may depend on the KUBECONFIG of
// the shell that is looking: each file goes by its own sources.

// liveContext is a context that goes into a live kubeconfig.
type liveContext struct {
	kube.Served
	id string
	// context is nil for a twin's that has not been written yet.
	context *snapshot.Context
	origin  *snapshot.Root
	// environment is the first that names it, and named says that the project does.
	environment string
	named       bool
}

// livePlan is the making of one live kubeconfig.
type livePlan struct {
	*snapshot.Snapshot
	live    *snapshot.Live
	plugin  kube.Live
	sources kube.Set
	byID    map[string]*snapshot.Context
	// byDefault says that the project names no context, so that the current one counts as in use.
	byDefault bool
}

func planLives(s *snapshot.Snapshot, byDefault bool) {
	if s.Live == nil {
		return
	}
	byID := map[string]*snapshot.Context{}
	for _, c := range s.Contexts {
		byID[c.ID] = c
	}
	for _, live := range s.Lives() {
		p := &livePlan{Snapshot: s, live: live, plugin: live.Plugin, byID: byID, byDefault: byDefault}
		p.sources = p.setOf(live.Plugin.Sources)
		if live.Environment == "" {
			p.planForShell()
		} else {
			p.planForEnvironment()
		}
		var err error
		if live.Content, err = p.plugin.Bytes(live.OnDisk); err != nil { // it encodes what was decoded from a kubeconfig
			live.Content = live.OnDisk.Content
		}
	}
}

func (p *livePlan) setOf(paths []string) kube.Set {
	var files merged
	for _, path := range paths {
		files = append(files, p.FilesByPath[path])
	}
	return files.set()
}

// contextIn resolves a context among some files.
func (p *livePlan) contextIn(set kube.Set, paths []string, name string) (c liveContext, found bool) {
	if c.Target, found = set.Resolve(name); !found {
		return c, false
	}
	c.Files, c.id = paths, p.FilesByPath[c.File].Name+"#"+name
	if c.context = p.byID[c.id]; c.context != nil {
		c.origin = c.context.Origin
	}
	return c, true
}

// planForShell takes the contexts of the project's own files, and then those of the sources.
func (p *livePlan) planForShell() {
	own := where(p.Files, func(f *snapshot.File) bool {
		return f.Own && f.Config != nil && !f.IsTwin && !kube.IsLivePath(p.Paths.Project, f.Real)
	})
	all := slices.Concat(p.ownContexts(own), p.sourceContexts())
	p.chooseStart(all)
	spare := p.spareContexts(all)
	p.startOnSpare(spare)
	all = append(all, spare...)
	byName := map[string][]liveContext{}
	for _, c := range all {
		byName[c.Name] = append(byName[c.Name], c)
	}
	p.keepGardensChoice(byName)
	current := p.plugin.CurrentAfter(p.live.OnDisk)
	for _, c := range all {
		if namesakes, waits := byName[c.Name]; waits {
			delete(byName, c.Name)
			p.addOneOf(namesakes, c.Name == current)
		}
	}
	for _, f := range own {
		p.plugin.AddLoose(kube.Set{f.Config}, []string{f.Path}, p.arguments([]string{f.Path}))
	}
	p.plugin.AddLoose(p.sources, p.plugin.Sources, p.arguments(p.plugin.Sources))
	if p.live.OnDisk.OriginOf(current).File != "" && !p.plugin.Has(current) && !p.live.OnDisk.Replaced(current) {
		p.live.Gone = current
	}
}

func (p *livePlan) ownContexts(files []*snapshot.File) []liveContext {
	var all []liveContext
	for _, f := range files {
		set := kube.Set{f.Config}
		names := set.ContextNames()
		if i := slices.Index(names, f.Config.Current); i > 0 {
			names = slices.Concat(names[i:i+1], names[:i], names[i+1:])
		}
		for _, name := range names {
			c, _ := p.contextIn(set, []string{f.Path}, name)
			if (c.User == nil || c.Cluster == nil) && slices.Contains(p.plugin.Sources, f.Path) {
				continue // another of the sources may have the rest
			}
			c.Own = true
			if record := c.context; record != nil {
				c.named = record.InUse && !record.OnlyForClient || len(record.Providers) > 0
				c.environment = p.firstOf(func(env string) bool { _, names := record.Providers[env]; return names })
			}
			all = append(all, c)
		}
	}
	return all
}

func (p *livePlan) sourceContexts() []liveContext {
	chosenBy := map[[2]string]bool{}
	for _, provider := range p.ClusterProviders {
		if provider.InDefaultFiles {
			chosenBy[[2]string{contextOf(provider, p.sources, ""), provider.Environment}] = true
		}
	}
	var all []liveContext
	for _, name := range p.sources.ContextNames() {
		c, _ := p.contextIn(p.sources, p.plugin.Sources, name)
		c.environment = p.firstOf(func(env string) bool { return chosenBy[[2]string{name, env}] })
		c.named = c.environment != "" || slices.Contains(p.Config.Contexts, name) ||
			slices.ContainsFunc(p.Config.Renew, func(rule config.Renewal) bool { return rule.User == c.Context.User })
		all = append(all, c)
	}
	return all
}

// firstOf returns the first of Garden's environments that is wanted, or "".
func (p *livePlan) firstOf(wanted func(string) bool) string {
	return cmp.Or(where(p.Environments(), wanted)...)
}

// chooseStart picks the context for a file that has no current one yet: that of a file of the project's own, else the
// one that kubectl is on. One of the sources' is not taken just because Garden names it.
func (p *livePlan) chooseStart(all []liveContext) {
	inUse := where(all, func(c liveContext) bool {
		return c.Own && c.named && (c.environment == "" || p.Uses(c.environment))
	})
	if i := slices.IndexFunc(inUse, func(c liveContext) bool { return c.environment == p.Environment }); i > 0 {
		inUse = inUse[i:]
	}
	if len(inUse) > 0 {
		p.plugin.Current, p.plugin.Start = inUse[0].Name, kube.Owned
		return
	}
	if _, found := p.sources.Resolve(p.plugin.Current); !found { // the asking shell's may be another project's
		p.plugin.Current, _ = p.sources.Current()
	}
	p.plugin.Start = kube.Borrowed
	if p.live.Asked && !p.Unsettled() {
		p.plugin.Start = kube.Asked
	}
}

// addOneOf picks among the contexts of one name. If the project's are different clusters, either choice would send one
// environment's deploys to the other's cluster.
func (p *livePlan) addOneOf(namesakes []liveContext, isCurrent bool) {
	if was := p.live.OnDisk.OriginOf(namesakes[0].Name); isCurrent && p.live.OnDisk.Settled() != "" && was.File != "" {
		// The person is on it, so no other file's context takes its name.
		if same := where(namesakes, func(c liveContext) bool { return c.File == was.File }); len(same) > 0 {
			namesakes = same
		} else if namesakes = where(namesakes, func(c liveContext) bool { return c.Own == was.Own }); len(namesakes) == 0 {
			return
		}
	}
	named := where(namesakes, func(c liveContext) bool { return c.named })
	c := append(named, namesakes...)[0]
	for _, other := range named {
		if c.Cluster != nil && other.Cluster != nil && c.Cluster.Identity != other.Cluster.Identity {
			p.omit(c.Name, fmt.Errorf("%s and %s use that name for different clusters; rename one, or use the file of "+
				"each environment", p.Paths.Show(c.File), p.Paths.Show(other.File)))
			return
		}
	}
	c.named = c.named || isCurrent && p.byDefault
	p.add(c)
}

// keepGardensChoice sees to it that a provider which picks its own context picks the same one from a shell's live file
// as from its source. Other files' contexts that it would prefer are left out.
func (p *livePlan) keepGardensChoice(byName map[string][]liveContext) {
	i := slices.IndexFunc(p.ClusterProviders, snapshot.ClusterProvider.PicksContext)
	if i < 0 {
		return
	}
	provider := p.ClusterProviders[i]
	choice := provider.ContextName
	if provider.InDefaultFiles {
		choice = contextOf(provider, p.sources, p.live.OnDisk.Settled())
	}
	isOwn := !provider.InDefaultFiles && p.Uses(provider.Environment) && choice != ""
	if isOwn || gardenbridge.IsLocalContext(p.plugin.Current) {
		p.plugin.Current = cmp.Or(choice, gardenbridge.FallbackContext)
	}
	if choice == "" {
		choice = gardenbridge.FallbackContext
		p.plugin.AddPlaceholder(choice)
		delete(byName, choice)
	}
	p.plugin.First = choice
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		pair := []string{choice, name}
		if provider.KubeconfigExpr == "" { // kubectl then reads the file for Garden
			slices.Sort(pair)
		}
		current := p.plugin.CurrentAfter(p.live.OnDisk)
		if name != current && gardenbridge.PickContext(current, pair) != choice {
			delete(byName, name)
			p.omit(name, fmt.Errorf("the %s provider would take it in place of %s", provider.Provider, choice))
		}
	}
}

// add reports whether the context could be added.
func (p *livePlan) add(c liveContext, args ...string) bool {
	c.Args = append(p.arguments(c.Files), args...)
	if c.environment != "" {
		c.Args = append(c.Args, "--env", c.environment)
	}
	if !p.addRouted(c) {
		if err := p.plugin.Add(c.Served); err != nil {
			if c.named {
				p.omit(c.Name, err)
			}
			return false
		}
	}
	p.live.Served = append(p.live.Served, c.Name)
	return true
}

func (p *livePlan) addRouted(c liveContext) bool {
	if p.Gateway == nil || !c.Routable() || !c.named && p.Gateway.Routes[c.id].Port == 0 {
		return false
	}
	route, routed := wantRoute(p.Snapshot, c)
	if routed {
		p.live.Unrouted = p.live.Unrouted || route.Port == 0
		p.plugin.AddRouted(c.Served, route.URL(), p.Gateway.Authority.PEM)
	}
	return routed
}

func (p *livePlan) omit(name string, why error) {
	p.live.Omitted = append(p.live.Omitted, fmt.Sprintf("Context %s is left out of the live kubeconfig: %s.", name, why))
}

func (p *livePlan) arguments(files []string) []string {
	list := strings.Join(files, string(filepath.ListSeparator))
	return []string{"credential", "--project", p.Paths.Project, "--kubeconfig", list}
}
