package link

import (
	"slices"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// pulls collects the remote states that something depends on.
type pulls struct {
	*snapshot.Snapshot
	index map[*snapshot.Root]int
}

// choosePulls fills in Pulls. byDefault says that nothing names a context, so any state may explain what is in use.
func choosePulls(s *snapshot.Snapshot, byDefault bool) {
	p := pulls{Snapshot: s, index: map[*snapshot.Root]int{}}
	p.forCaches()
	p.forNextApply()
	p.forGardenConfig()
	p.forOutputs()
	p.forCopies()
	p.forKubeconfigs(byDefault)
}

// once asks for one look into a state.
func (p pulls) once(r *snapshot.Root) {
	_, listed := p.index[r]
	if r.Pulled && !listed && (!r.Busy || r.State == nil && len(p.Clients)+len(p.WantedOutputs) > 0) {
		p.index[r] = len(p.Pulls)
		p.Pulls = append(p.Pulls, snapshot.Pull{Root: r})
	}
}

// keepCurrent asks for a state again and again.
func (p pulls) keepCurrent(roots ...*snapshot.Root) {
	for _, r := range roots {
		p.once(r)
		if i, listed := p.index[r]; listed {
			r.Needed, p.Pulls[i].KeepCurrent = true, true
		}
	}
}

func (p pulls) forCaches() {
	for _, c := range p.Caches {
		if c.Rootless() {
			continue
		}
		// Another environment's state is read only if no earlier one explains the cache.
		for _, r := range snapshot.RootsOf(c.Stacks) {
			p.keepCurrent(r)
			ours := c.Ours() && slices.ContainsFunc(p.Feeds, func(f *snapshot.Feed) bool {
				return f.Cache == c && f.Root == r
			})
			if ours || holds(c, r) || r.Unread && r.Failure == nil {
				break
			}
		}
	}
	for _, g := range p.Gardens {
		p.keepCurrent(snapshot.RootsOf(g.Stacks)...)
	}
}

// forNextApply keeps current the states that Garden's next command may apply to, with a file or without.
func (p pulls) forNextApply() {
	for _, f := range p.Feeds {
		if f.AutoApply && f.Wanted {
			p.keepCurrent(f.Root)
		}
	}
}

// forGardenConfig looks into the states whose outputs name a cluster, or may hold a token that Garden uses.
func (p pulls) forGardenConfig() {
	for _, stack := range p.Stacks {
		active := p.Uses(stack.Environment)
		namesCluster := slices.ContainsFunc(p.ClusterProviders, func(c snapshot.ClusterProvider) bool {
			return c.Environment == stack.Environment && c.NeedsOutputs
		})
		used := len(stack.UsedOutputs) > 0 || stack.UsesAllOutputs
		if !stack.Provider || (!active || !used) && (p.Live == nil || !namesCluster) {
			continue
		}
		for _, r := range stack.Roots {
			r.Needed = r.Needed || active
			p.once(r)
		}
	}
}

// forOutputs keeps the states current whose outputs are handed to programs.
func (p pulls) forOutputs() {
	for _, ref := range slices.Concat(p.HandedOutputs(), p.ReadOutputs) {
		roots := p.RootsFor(ref)
		found := where(roots, func(r *snapshot.Root) bool { return len(ref.NamesIn(r)) > 0 })
		for _, r := range roots {
			p.once(r)
		}
		if len(found) > 0 {
			roots = found
		}
		p.keepCurrent(roots...)
	}
}

// forCopies looks into the states that may have copied a token, and keeps those current that have.
func (p pulls) forCopies() {
	for _, r := range p.Roots {
		if r.Active && r.Code.MentionsToken {
			p.once(r)
		}
	}
	for _, c := range p.Copies {
		p.keepCurrent(c.Token.Root)
	}
}

// forKubeconfigs keeps the states that feed a credential in use current. To find them, it looks once into each
// whose code mentions a kubeconfig, for as long as something in use is unexplained.
func (p pulls) forKubeconfigs(unexplained bool) {
	for _, e := range where(p.Entries, func(e *snapshot.Entry) bool { return e.InUse }) {
		if e.Link != nil {
			p.keepCurrent(e.Link.Root)
		}
		unexplained = unexplained || e.User.Static() && e.Link == nil && e.Token.Renewal.By == ""
	}
	for _, f := range where(p.Files, func(f *snapshot.File) bool { return f.Required && f.Missing() }) {
		unexplained = true
		if len(f.Rendered) > 0 {
			p.keepCurrent(f.Rendered[0].Root)
		}
	}
	for _, r := range p.Roots {
		if (unexplained || p.Live != nil) && r.Active && (r.Code.MentionsKubeconfig || r.Configured) {
			p.once(r)
		}
	}
}
