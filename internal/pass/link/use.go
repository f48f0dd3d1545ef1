package link

import (
	"cmp"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
)

// merged is the files of one KUBECONFIG.
type merged []*snapshot.File

func (m merged) set() kube.Set {
	var set kube.Set
	for _, f := range m {
		if f.Config != nil {
			set = append(set, f.Config)
		}
	}
	return set
}

// usage makes a snapshot's contexts, and marks what is in use.
type usage struct {
	*snapshot.Snapshot
	byID    map[string]*snapshot.Context
	byName  map[string]*snapshot.Context
	entryOf map[*kube.User]*snapshot.Entry
}

// decideUse marks what Garden's environments in use and unwilt.yaml name. Where they name nothing, it marks what
// Terraform renders, what was exported from state, and the current context, and reports that it went by that default.
func decideUse(s *snapshot.Snapshot) (byDefault bool) {
	u := usage{
		Snapshot: s, byID: map[string]*snapshot.Context{}, byName: map[string]*snapshot.Context{},
		entryOf: map[*kube.User]*snapshot.Entry{},
	}
	for _, e := range s.Entries {
		u.entryOf[e.User] = e
	}
	named := len(s.Config.Kubeconfigs)+len(s.Config.Contexts) > 0 ||
		slices.ContainsFunc(s.Config.Renew, func(rule config.Renewal) bool { return rule.User != "" })
	for i, provider := range s.ClusterProviders {
		u.useProvider(&s.ClusterProviders[i])
		named = named || s.Uses(provider.Environment)
	}
	u.useConfigured()
	if !named {
		u.useDefault()
	}
	u.useExports(!named)
	u.useChosenTwins(!named)
	u.missVanished(!named)
	bindRules(s)
	u.markOwn()
	known := len(s.Contexts)
	for _, live := range s.Lives() {
		u.open(live.Plugin.Sources...)
	}
	for _, c := range s.Contexts[known:] {
		c.OfOtherShell = true
	}
	for _, client := range s.Clients { // last, so that what a client asks for changes no other decision
		u.useForClient(client)
	}
	return !named
}

// markOwn marks the files that Garden's config, unwilt.yaml or a state names, and that are in use.
func (u usage) markOwn() {
	paths := snapshot.RenderedFiles(u.Roots)
	for _, path := range u.Config.Kubeconfigs {
		paths = append(paths, u.Paths.Abs(path))
	}
	for _, rule := range u.Config.Renew {
		if rule.File != "" {
			paths = append(paths, u.Paths.Abs(rule.File))
		}
	}
	for _, provider := range u.ClusterProviders {
		paths = append(paths, provider.Kubeconfig)
	}
	for _, path := range paths {
		if f := u.FilesByPath[path]; f != nil {
			f.Own = f.InUse
		}
	}
	for _, provider := range u.ClusterProviders {
		for _, c := range provider.Contexts {
			u.FilesByPath[c.File].Own = u.FilesByPath[c.File].Own || !provider.InDefaultFiles
		}
	}
}

func (u usage) useForClient(client snapshot.Client) {
	files := u.open(client.Files...)
	if c := u.context(files, client.Context); c != nil {
		c.OnlyForClient = c.OnlyForClient || !c.InUse
		if client.ReachChangedAt.After(c.ReachChangedAt) {
			c.ReachChangedAt = client.ReachChangedAt
		}
	}
	u.use(files, client.Context, files[0].Name, true)
}

// useConfigured opens every file that is left, and marks what unwilt.yaml names.
func (u usage) useConfigured() {
	for _, path := range u.Config.Kubeconfigs {
		u.use(u.open(u.Paths.Abs(path)), "", "", true)
	}
	standard := u.open(u.DefaultFiles...)
	for _, path := range snapshot.RenderedFiles(u.Roots) {
		u.open(path)
	}
	for _, rule := range u.Config.Renew {
		if rule.File != "" {
			u.open(u.Paths.Abs(rule.File))
		}
	}
	for _, name := range u.Config.Contexts {
		files := standard
		if c := u.byName[name]; c != nil {
			files = c.Set
		}
		u.use(files, name, config.FileName, true)
	}
}

func (u usage) useDefault() {
	active := where(u.Roots, func(r *snapshot.Root) bool { return r.Active })
	for _, path := range snapshot.RenderedFiles(active) {
		files := u.open(path)
		files[0].InUse, files[0].Required = true, true
		for _, name := range files.set().ContextNames() {
			markInUse(u.context(files, name))
		}
		for _, name := range files[0].Rendered[0].Rendering.Config.ContextOrder {
			u.use(files, name, files[0].Name, true)
		}
	}
	u.use(u.open(u.DefaultFiles...), "", "", false)
}

// open returns the files of one KUBECONFIG, and makes their contexts.
func (u usage) open(paths ...string) merged {
	var files merged
	for _, path := range paths {
		if f := u.FilesByPath[path]; !slices.Contains(files, f) {
			files = append(files, f)
		}
	}
	for _, name := range files.set().ContextNames() {
		u.context(files, name)
	}
	return files
}

// context returns the record of a context of some merged files, or nil if they do not define it.
func (u usage) context(files merged, name string) *snapshot.Context {
	target, ok := files.set().Resolve(name)
	if !ok {
		return nil
	}
	id := u.FilesByPath[target.File].Name + "#" + name
	if c := u.byID[id]; c != nil {
		return c
	}
	c := &snapshot.Context{Target: target, ID: id, Set: files, Entry: u.entryOf[target.User]}
	if c.Entry != nil {
		c.Entry.Contexts = append(c.Entry.Contexts, c)
	}
	u.byID[id] = c
	if u.byName[name] == nil {
		u.byName[name] = c
	}
	u.Contexts = append(u.Contexts, c)
	return c
}

// useProvider finds the context of one of Garden's kubernetes providers.
func (u usage) useProvider(provider *snapshot.ClusterProvider) {
	active := u.Uses(provider.Environment)
	roots := snapshot.RootsOf(u.StacksOf(provider.Environment))
	beingRead := slices.ContainsFunc(roots, func(r *snapshot.Root) bool { return r.Busy || r.Unread })
	if active && (!provider.Waiting || !beingRead) {
		u.Findings = append(u.Findings, provider.Findings...)
	}
	for _, files := range u.filesOf(provider, roots) {
		provider.Twin = twinOf(files, roots)
		if provider.Twin != nil && provider.Reads == snapshot.ReadsOwnLive {
			files = u.open(provider.Twin.Path)
		}
		provider.ContextName = contextOf(*provider, files.set(), "")
		if twin := unwrittenFor(u.Snapshot, *provider, files.set()); twin != nil && provider.Reads != snapshot.ReadsNoLive {
			files = u.open(twin.Path)
		}
		if active {
			u.useForGarden(*provider, files, provider.ContextName)
		}
		attach(provider, u.context(files, provider.ContextName))
		provider.Found = provider.Found || provider.ContextName != "" || slices.ContainsFunc(files, (*snapshot.File).Troubled)
	}
}

func attach(provider *snapshot.ClusterProvider, c *snapshot.Context) {
	if c == nil {
		return
	}
	if c.Providers == nil {
		c.Providers = map[string]gardenbridge.Cluster{}
	}
	c.Providers[provider.Environment] = provider.Cluster
	provider.Contexts = append(provider.Contexts, c)
}

// twinOf returns the copy of a lone file that one of some roots has to itself, or nil.
func twinOf(files merged, roots []*snapshot.Root) *snapshot.File {
	if len(files) != 1 {
		return nil
	}
	own := where(files[0].Twins, func(twin *snapshot.File) bool { return slices.Contains(roots, twin.Rendered[0].Root) })
	if len(own) != 1 {
		return nil
	}
	return own[0]
}

// contextOf returns the name of the context that a provider takes from some files, or "". A current context that is
// given counts in place of theirs.
func contextOf(provider snapshot.ClusterProvider, set kube.Set, current string) string {
	if current == "" {
		current, _ = set.Current()
	}
	switch {
	case !provider.PicksContext():
		return cmp.Or(provider.Context, current)
	case provider.Kubeconfig != "" && len(set) == 1:
		return gardenbridge.PickContext(current, set[0].ContextOrder)
	default:
		return gardenbridge.PickContext(current, set.ContextNames())
	}
}

func (u usage) useForGarden(provider snapshot.ClusterProvider, files merged, name string) {
	required := provider.Kubeconfig != "" || provider.Context != "" || provider.KubeconfigUnresolved
	if provider.Context == "" && !provider.PicksContext() {
		name = "" // the current one, which is named in its file
	}
	u.use(files, name, provider.Where, required)
	for _, f := range files {
		f.ReadByGarden = f.ReadByGarden || provider.Reads == snapshot.ReadsNoLive
	}
}

// filesOf returns what a provider reads, or each thing that it may read if its settings are unresolved.
func (u usage) filesOf(provider *snapshot.ClusterProvider, roots []*snapshot.Root) []merged {
	switch {
	case provider.KubeconfigUnresolved || kube.IsLivePath(u.Paths.Project, provider.Kubeconfig):
		return u.guessFiles(provider, roots)
	case provider.Kubeconfig != "":
		return []merged{u.open(provider.Kubeconfig)}
	case !provider.ContextUnresolved || !provider.NeedsOutputs:
		return u.defaultsFor(provider)
	default:
		return nil
	}
}

func (u usage) defaultsFor(provider *snapshot.ClusterProvider) []merged {
	provider.InDefaultFiles = true
	return []merged{u.open(u.DefaultFiles...)}
}

// guessFiles goes by what is on disk: what the environment's Terraform renders, else kubectl's own files.
func (u usage) guessFiles(provider *snapshot.ClusterProvider, roots []*snapshot.Root) []merged {
	var candidates []merged
	for _, path := range snapshot.RenderedFiles(roots) {
		files := u.open(path)
		if u.context(files, provider.Context) != nil {
			return []merged{files}
		}
		candidates = append(candidates, files)
	}
	if len(candidates) == 0 && !provider.Waiting && (provider.Context != "" || !provider.NeedsOutputs) {
		return u.defaultsFor(provider)
	}
	return candidates
}

// use puts a context of some merged files in use: the one named at where, or else their current one.
// Without required, it is fine for there to be no file at all.
func (u usage) use(files merged, name, where string, required bool) {
	if name == "" {
		var file string
		name, file = files.set().Current()
		where = u.Paths.Show(file)
	}
	c := u.context(files, name)
	for _, f := range files {
		f.InUse = true
		// One absent file among several is usual, unless the context is lost with it.
		f.Required = f.Required || required && len(files.set()) == 0 || c == nil && name != "" && len(f.Rendered) > 0
	}
	switch {
	case c != nil:
		markInUse(c)
	case name != "" && !slices.ContainsFunc(files, (*snapshot.File).Troubled):
		u.Absent = append(u.Absent, snapshot.Absent{Name: name, Where: where, Files: files})
	}
}

func markInUse(c *snapshot.Context) {
	c.InUse = true
	if c.Entry != nil {
		c.Entry.InUse, c.Entry.File.InUse = true, true
	}
}
