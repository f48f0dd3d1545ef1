package link

import (
	"slices"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// planForEnvironment takes the contexts that an environment's providers name, as its own state has them.
func (p *livePlan) planForEnvironment() {
	for _, provider := range p.ClusterProviders {
		if provider.Environment != p.live.Environment {
			continue
		}
		for _, c := range p.contextsOf(provider) {
			c.environment, c.named = provider.Environment, true
			if !p.plugin.Has(c.Name) && p.add(c, shellArguments(provider)...) && p.plugin.Current == "" {
				p.plugin.Current = c.Name
			}
		}
	}
}

// shellArguments have the plugin check its caller's KUBECONFIG, where Garden would go by that without the live file.
func shellArguments(provider snapshot.ClusterProvider) []string {
	switch {
	case !provider.InDefaultFiles || provider.Kubeconfig != "" || provider.KubeconfigUnresolved:
		return nil
	case provider.PicksContext():
		return []string{"--for-shell", string(kube.PickedInShell)}
	default:
		return []string{"--for-shell", string(kube.NamedInShell)}
	}
}

func (p *livePlan) contextsOf(provider snapshot.ClusterProvider) []liveContext {
	var all []liveContext
	switch unwritten := unwrittenFor(p.Snapshot, provider, p.sources); {
	case provider.Twin != nil:
		return twinContexts(provider.Twin, contextOf(provider, kube.Set{provider.Twin.Rendered[0].Rendering.Config}, ""))
	case unwritten != nil:
		return twinContexts(unwritten, provider.Context)
	case provider.InDefaultFiles:
		if c, found := p.contextIn(p.sources, p.plugin.Sources, contextOf(provider, p.sources, p.leadersCurrent())); found {
			all = append(all, c)
		}
	default:
		for _, c := range provider.Contexts {
			all = append(all, liveContext{
				Served: kube.Served{Target: c.Target, Files: c.Paths(), Own: true}, id: c.ID, context: c, origin: c.Origin,
			})
		}
	}
	return where(all, func(c liveContext) bool { return c.context == nil || !p.isAnothers(c.context) })
}

// leadersCurrent returns the current context of the live kubeconfig that the asking shell was on, or "".
func (p *livePlan) leadersCurrent() string {
	for _, live := range p.ShellLives {
		if live.Path == p.plugin.Leader {
			return live.OnDisk.Current()
		}
	}
	return ""
}

// isAnothers reports whether a context has another cluster than state has for this environment; or that of a root which
// is only other environments', although this one has a root in the same folder.
func (p *livePlan) isAnothers(c *snapshot.Context) bool {
	env := p.live.Environment
	own := snapshot.RootsOf(p.StacksOf(env))
	return slices.ContainsFunc(c.Misdirected, func(m snapshot.Misdirection) bool { return m.Environment == env }) ||
		c.Origin != nil && !slices.Contains(own, c.Origin) && len(p.FilesByPath[c.File].Rendered) > 0 &&
			slices.ContainsFunc(own, func(r *snapshot.Root) bool { return r.Dir == c.Origin.Dir })
}

// twinContexts returns a twin's context as state has it, since the twin may not have been written yet.
func twinContexts(twin *snapshot.File, name string) []liveContext {
	from := twin.Rendered[0]
	target, found := kube.Set{from.Rendering.Config}.Resolve(name)
	if !found {
		return nil
	}
	target.File = twin.Path
	return []liveContext{{
		Served: kube.Served{Target: target, Files: []string{twin.Path}, Own: true},
		id:     twin.Name + "#" + target.Name, origin: from.Root,
	}}
}
