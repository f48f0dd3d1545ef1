package link

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// This file is about the kubeconfigs that are only outputs or attributes. Nothing shows that anyone uses one, so it
// never takes the place of a context that the person has, and its twin is in use only once it has been chosen.

// useExports finds the files that come from such a kubeconfig of an active root. By default, they are in use.
func (u usage) useExports(byDefault bool) {
	l := newLinker(u.Snapshot)
	for _, f := range where(u.Files, func(f *snapshot.File) bool { return f.MayBeExport && len(f.Rendered) == 0 }) {
		files := u.open(f.Path)
		for _, name := range files.set().ContextNames() {
			if c := u.context(files, name); l.isExported(c) {
				f.IsExport = true
				if byDefault {
					markInUse(c)
				}
			}
		}
	}
}

func (l linker) isExported(c *snapshot.Context) bool {
	e := c.Entry
	if e == nil || c.Cluster == nil || !c.Cluster.Identity.Same(e.Cluster().Identity) {
		return false
	}
	if e.User.Static() {
		link := l.find(e)
		return link != nil && link.Root.Active
	}
	from := l.byCluster[userAt{e.User.Name, c.Cluster.Identity}]
	return from.Root != nil && from.Root.Active
}

// useChosenTwins marks the twins whose context is the current one of a live kubeconfig, where nothing names another.
func (u usage) useChosenTwins(byDefault bool) {
	for _, live := range u.ShellLives {
		name := live.OnDisk.Settled()
		if f := u.FilesByPath[live.OnDisk.OriginOf(name).File]; byDefault && f != nil && f.OnlyInState() && f.Renders(name) {
			u.use(u.open(f.Path), name, u.Paths.Show(live.Path), true)
		}
	}
}

// unwrittenTwins returns the twins of such kubeconfigs. A cluster's resource may have an admin's too, which goes last.
func unwrittenTwins(s *snapshot.Snapshot) []*snapshot.File {
	twins := where(s.Files, (*snapshot.File).OnlyInState)
	admin := func(f *snapshot.File) int { return strings.Count(f.Rendered[0].Rendering.Name, "admin") }
	slices.SortStableFunc(twins, func(a, b *snapshot.File) int { return cmp.Compare(admin(a), admin(b)) })
	return twins
}

// unwrittenFor returns the twin of its own environment that has the context which a provider names, if its files lack
// that. Otherwise it returns nil.
func unwrittenFor(s *snapshot.Snapshot, provider snapshot.ClusterProvider, files kube.Set) *snapshot.File {
	if _, found := files.Resolve(provider.Context); found || !provider.InDefaultFiles {
		return nil
	}
	roots := snapshot.RootsOf(s.StacksOf(provider.Environment))
	return cmp.Or(where(unwrittenTwins(s), func(twin *snapshot.File) bool {
		_, has := twin.Rendered[0].Rendering.Config.Contexts[provider.Context]
		return has && slices.Contains(roots, twin.Rendered[0].Root)
	})...)
}

// spareContexts returns the contexts of exports and twins that get a name in a shell's live kubeconfig, beside the
// others. They are not the start: that would move commands which reach another cluster without unwilt.
func (p *livePlan) spareContexts(others []liveContext) (spare []liveContext) {
	offered := p.ownContexts(where(p.Files, func(f *snapshot.File) bool { return f.IsExport && f.InProject && !f.Own }))
	for _, twin := range unwrittenTwins(p.Snapshot) {
		for _, name := range twin.Rendered[0].Rendering.Config.ContextOrder {
			offered = append(offered, twinContexts(twin, name)...)
		}
	}
	offered = where(offered, func(c liveContext) bool { return c.Cluster != nil })
	for i, c := range offered {
		if c.origin != nil {
			offered[i].Root = c.origin.Name
		}
	}
	var names []string
	for _, c := range offered {
		if !slices.Contains(names, c.Name) {
			names = append(names, c.Name)
		}
	}
	for _, name := range names {
		isNamed := func(c liveContext) bool { return c.Name == name }
		spare = append(spare, p.spareAmong(name, where(offered, isNamed), where(others, isNamed))...)
	}
	return spare
}

// spareAmong returns the one of some namesakes that is served, if any.
func (p *livePlan) spareAmong(name string, offered, others []liveContext) []liveContext {
	if was := p.live.OnDisk.OriginOf(name); name == p.live.OnDisk.Settled() && was.Own {
		// The person is on it. It stays what it is, also once another workspace is selected.
		if same := where(offered, func(c liveContext) bool { return c.File == was.File }); len(same) > 0 {
			return same[:1]
		}
		offered = where(offered, func(c liveContext) bool { return was.Root == "" || c.Root == was.Root })
	}
	offered = where(offered, func(c liveContext) bool { return !p.FilesByPath[c.File].IsTwin || c.origin.Active })
	all := slices.Concat(others, offered)
	for _, c := range offered {
		if all[0].Cluster != nil && !c.Cluster.Identity.Same(all[0].Cluster.Identity) {
			p.live.Omitted = append(p.live.Omitted, fmt.Sprintf("Context %s of %s is left out of the live kubeconfig: "+
				"%s has that name for another cluster.", name, p.title(c), p.title(all[0])))
			return nil
		}
	}
	if len(others) > 0 {
		return nil
	}
	return offered[:min(1, len(offered))]
}

// title words where a context comes from.
func (p *livePlan) title(c liveContext) string {
	f := p.FilesByPath[c.File]
	if f.IsTwin {
		return f.Rendered[0].Rendering.Name + " in " + f.Rendered[0].Root.Where
	}
	return f.Name
}

// startOnSpare gives a person who asks, and who is on no context, the project's one cluster.
func (p *livePlan) startOnSpare(spare []liveContext) {
	if p.plugin.Current != "" || p.plugin.Start != kube.Asked || !p.byDefault || len(spare) == 0 {
		return
	}
	elsewhere := func(c liveContext) bool { return !c.Cluster.Identity.Same(spare[0].Cluster.Identity) }
	if !slices.ContainsFunc(spare, elsewhere) {
		p.plugin.Current = spare[0].Name
	}
}
