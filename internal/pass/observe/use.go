package observe

import (
	"fmt"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// decideUse opens every kubeconfig and marks what is in use: what Garden's active environment and unwilt.yaml
// name, or failing that what Terraform renders and the current context.
func (p *pass) decideUse() {
	for _, env := range p.environments() {
		for _, provider := range p.garden.Clusters(env, p.providerOutputs(env)) {
			p.useProvider(env, provider)
			if env == p.s.Environment {
				p.s.Providers = append(p.s.Providers, provider)
			}
		}
	}
	var sets []merged
	for _, path := range p.s.Config.Kubeconfigs {
		files := p.open(p.paths.Abs(path))
		p.use(files, "", "", true)
		sets = append(sets, files)
	}
	standard := p.open(p.defaultFiles()...)
	sets = append(sets, standard)
	for _, path := range renderedFiles(p.s.Roots) {
		sets = append(sets, p.open(path))
	}
	for _, rule := range p.s.Config.Renew {
		if rule.File != "" {
			sets = append(sets, p.open(p.paths.Abs(rule.File)))
		}
	}
	for _, files := range sets {
		p.allContexts(files)
	}
	for _, name := range p.s.Config.Contexts {
		p.useNamed(name, standard)
	}

	namesUser := slices.ContainsFunc(p.s.Config.Renew, func(rule config.Renewal) bool { return rule.User != "" })
	p.fallback = !namesUser && len(p.s.Providers)+len(p.s.Config.Kubeconfigs)+len(p.s.Config.Contexts) == 0
	if p.fallback {
		for _, path := range renderedFiles(p.activeRoots()) {
			files := p.open(path)
			files[0].InUse, files[0].Required = true, true
			for _, c := range p.allContexts(files) {
				p.markInUse(c)
			}
		}
		p.use(standard, "", "", false)
	}
	if use := p.options.Use; use != nil {
		files := p.open(use.Files...)
		p.allContexts(files)
		p.use(files, use.Context, files[0].Name, true)
	}
	for i, rule := range p.s.Config.Renew {
		if rule.User != "" {
			p.bindRenewal(&p.s.Config.Renew[i])
		}
	}
}

func (p *pass) activeRoots() []*snapshot.Root {
	return slices.DeleteFunc(slices.Clone(p.s.Roots), func(r *snapshot.Root) bool { return !r.Active })
}

func (p *pass) stacksOf(env string) []*snapshot.Stack {
	return slices.DeleteFunc(slices.Clone(p.s.Stacks), func(s *snapshot.Stack) bool { return s.Environment != env })
}

// providerOutputs returns what providers.terraform.outputs is in an environment, or nil.
func (p *pass) providerOutputs(env string) outputs.Set {
	for _, stack := range p.stacksOf(env) {
		if !stack.Provider {
			continue
		}
		roots := snapshot.RootsOf([]*snapshot.Stack{stack})
		if len(roots) > 1 {
			roots = slices.DeleteFunc(roots, func(r *snapshot.Root) bool { return r.State == nil || !r.Active || env != p.s.Environment })
		}
		if len(roots) == 1 && roots[0].State != nil {
			return roots[0].State.Outputs
		}
	}
	return nil
}

func needsOutputs(c gardenbridge.Cluster) bool { return c.NeedsOutputs }

// useProvider finds the context of one of Garden's kubernetes providers.
func (p *pass) useProvider(env string, provider gardenbridge.Cluster) {
	active := env == p.s.Environment
	roots := snapshot.RootsOf(p.stacksOf(env))
	waiting := provider.NeedsOutputs && p.providerOutputs(env) == nil
	if active && (!waiting || !slices.ContainsFunc(roots, func(r *snapshot.Root) bool { return r.Busy || r.Unread })) {
		p.report(provider.Findings...)
	}

	var candidates []merged
	switch {
	case provider.KubeconfigUnresolved || provider.Kubeconfig == p.livePath():
		// Fall back on what is on disk: what this environment's Terraform renders, else kubectl's own files.
		for _, path := range renderedFiles(roots) {
			candidates = append(candidates, p.open(path))
		}
		if standard := p.open(p.defaultFiles()...); len(candidates) == 0 && !waiting && (provider.Context != "" || !provider.NeedsOutputs) {
			candidates = []merged{standard}
		}
	case provider.Kubeconfig != "":
		candidates = []merged{p.open(provider.Kubeconfig)}
	case !provider.ContextUnresolved || !provider.NeedsOutputs:
		candidates = []merged{p.open(p.defaultFiles()...)}
	}
	if i := slices.IndexFunc(candidates, func(files merged) bool { return p.context(files, provider.Context) != nil }); i >= 0 {
		candidates = candidates[i : i+1]
	}

	for _, files := range candidates {
		name := provider.Context
		if name == "" {
			name, _ = files.set().Current()
		}
		if active {
			p.use(files, provider.Context, provider.Where, provider.Kubeconfig != "" || provider.Context != "" || provider.KubeconfigUnresolved)
			for _, f := range files {
				f.ReadByGarden = true
			}
		}
		p.allContexts(files)
		if c := p.context(files, name); c != nil {
			if c.Providers == nil {
				c.Providers = map[string]gardenbridge.Cluster{}
			}
			c.Providers[env] = provider
		}
	}
}

func (p *pass) allContexts(files merged) []*snapshot.Context {
	var contexts []*snapshot.Context
	for _, name := range files.set().ContextNames() {
		contexts = append(contexts, p.context(files, name))
	}
	return contexts
}

// use puts a context of some merged files in use: the one named at where, or else their current one.
// Without required, it is fine for there to be no file at all.
func (p *pass) use(files merged, name, where string, required bool) {
	if name == "" {
		var file string
		name, file = files.set().Current()
		where = p.paths.Show(file)
	}
	c := p.context(files, name)
	explained := false
	for _, f := range files {
		f.InUse = true
		// One absent file among several is usual, unless the context is lost with it.
		f.Required = f.Required || required && len(files.set()) == 0 || c == nil && name != "" && len(f.Rendered) > 0
		explained = explained || f.Held || f.Err != nil && (f.Required || !f.Missing())
	}
	if c != nil {
		p.markInUse(c)
		return
	}
	if name != "" && !explained {
		absent := snapshot.Absent{Name: name, Where: where}
		for _, f := range files {
			absent.Files = append(absent.Files, f.Name)
		}
		p.s.Absent = append(p.s.Absent, absent)
	}
}

func (p *pass) markInUse(c *snapshot.Context) {
	c.InUse = true
	if c.Entry != nil {
		c.Entry.InUse, c.Entry.File.InUse = true, true
	}
}

// useNamed puts a context that unwilt.yaml names in use, from the first file that has it.
func (p *pass) useNamed(name string, standard merged) {
	if i := slices.IndexFunc(p.s.Contexts, func(c *snapshot.Context) bool { return c.Name == name }); i >= 0 {
		p.use(p.open(p.s.Contexts[i].Set...), name, config.FileName, true)
		return
	}
	p.use(standard, name, config.FileName, true)
}

// bindRenewal gives a rule to the user that it names. A name alone may stand for users on several clusters,
// and then the rule's token could go to the wrong one, so it binds to none.
func (p *pass) bindRenewal(rule *config.Renewal) {
	keep := func(entries []*snapshot.Entry, wanted func(*snapshot.Entry) bool) []*snapshot.Entry {
		return slices.DeleteFunc(slices.Clone(entries), func(e *snapshot.Entry) bool { return !wanted(e) })
	}
	named := keep(p.s.Entries, func(e *snapshot.Entry) bool {
		return e.User.Name == rule.User && (rule.File == "" || e.File.Real == p.realPath(p.paths.Abs(rule.File)))
	})
	meant := keep(named, func(e *snapshot.Entry) bool {
		return e.InUse || slices.ContainsFunc(e.Contexts, func(c *snapshot.Context) bool {
			return c.Providers[p.garden.DefaultEnvironment].Provider != ""
		})
	})
	if len(meant) == 0 {
		meant = keep(named, func(e *snapshot.Entry) bool { return len(e.Contexts) > 0 || len(named) == 1 })
	}
	problem := ""
	switch {
	case len(meant) == 0 && p.blameUnreadable():
	case len(meant) == 0 && !p.s.Unsettled():
		problem = fmt.Sprintf("renew names user %s, which no watched kubeconfig has.", rule.User)
	case slices.ContainsFunc(meant, func(e *snapshot.Entry) bool {
		return e.Cluster() != nil && meant[0].Cluster() != nil && e.Cluster().Identity != meant[0].Cluster().Identity
	}):
		problem = fmt.Sprintf("renew names user %s, which several kubeconfigs have for different clusters; it is applied to none.", rule.User)
	}
	if problem != "" {
		p.report(report.Finding{
			Code: report.ProjectUnresolved, Severity: report.Warning, Where: config.FileName, Subject: rule.User,
			Message: problem, Fix: "Check the name, and add `file:` with its kubeconfig's path.",
		})
		return
	}
	for _, e := range meant {
		e.Renewal, e.File.InUse = rule, true
		if !e.InUse && !slices.ContainsFunc(e.Contexts, func(c *snapshot.Context) bool { return len(c.Providers) > 0 }) {
			e.InUse = true
			for _, c := range e.Contexts {
				c.InUse = true
			}
		}
	}
}

// blameUnreadable puts the unreadable kubeconfigs in use, since a user that cannot be found may be in one of them,
// and reports whether there are any.
func (p *pass) blameUnreadable() (found bool) {
	for _, f := range p.s.Files {
		if f.Err != nil && !f.Missing() {
			f.InUse, found = true, true
		}
	}
	return found
}

// renewerOf picks the first renewer that applies.
func renewerOf(e *snapshot.Entry) report.Renewer {
	switch rule := e.Renewal; {
	case !e.User.Static():
		return ""
	case rule != nil && rule.OAuth2 != nil:
		return report.ByOAuth2
	case rule != nil && rule.Google != nil:
		return report.ByGoogle
	case rule != nil:
		return report.ByCommand
	case !e.RefreshToken.Empty():
		return report.ByOIDC
	case e.Link != nil && e.Link.Source != nil && e.Link.Relation != snapshot.Unproven && e.User.Inline() && e.Info.Kind != report.Certificate:
		return report.ByTerraform
	default:
		return ""
	}
}
