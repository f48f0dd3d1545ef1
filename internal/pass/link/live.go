package link

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// liveContext is a context that goes into a live kubeconfig.
type liveContext struct {
	kube.Target
	id    string
	files []string
	// context is nil for a twin's that has not been written yet.
	context *snapshot.Context
	origin  *snapshot.Root
	// environment is the first that names it, and ours says that it is the project's, not just the user's.
	environment string
	ours        bool
}

func liveContextOf(s *snapshot.Snapshot, c *snapshot.Context) liveContext {
	l := liveContext{Target: c.Target, id: c.ID, files: c.Paths(), context: c, origin: c.Origin}
	l.ours = c.InUse && !c.OnlyForClient || len(c.Providers) > 0
	for _, env := range slices.Backward(s.Environments()) {
		if _, named := c.Providers[env]; named {
			l.environment = env
		}
	}
	return l
}

// planLives works out the live kubeconfigs, and the routes that they need.
func planLives(s *snapshot.Snapshot) {
	if s.Live == nil {
		return
	}
	planShared(s)
	for _, live := range s.EnvironmentLives {
		plugin := live.Plugin
		for _, c := range environmentContexts(s, live.Environment) {
			if addContext(s, live, &plugin, c) && plugin.Current == "" {
				plugin.Current = c.Name
			}
		}
		finishLive(live, plugin)
	}
}

func finishLive(live *snapshot.Live, plugin kube.Live) {
	var err error
	live.Content, err = plugin.Bytes(live.OnDisk)
	if err != nil { // it encodes what was decoded from a kubeconfig
		live.Content = live.OnDisk.Content
	}
}

// planShared fills the project's file: the contexts of every environment and those in use, then the others of
// kubectl's own files and of the files that those are in.
func planShared(s *snapshot.Snapshot) {
	plugin := s.Live.Plugin
	plugin.Sources = s.DefaultFiles
	byName := map[string][]liveContext{}
	for _, c := range s.Contexts {
		l := liveContextOf(s, c)
		file := s.FilesByPath[c.File]
		if !file.IsTwin && (l.ours || file.InUse || slices.Contains(s.DefaultFiles, c.File)) {
			byName[c.Name] = append(byName[c.Name], l)
		}
		if l.ours && c.InUse && !file.IsTwin && plugin.Current == "" {
			plugin.Current = c.Name
		}
	}
	keepGardensChoice(s, &plugin, byName)
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if c, err := oneOf(s, byName[name]); err != nil {
			omit(s.Live, name, err)
		} else {
			addContext(s, s.Live, &plugin, c)
		}
	}
	finishLive(s.Live, plugin)
}

// oneOf picks among the contexts of one name. If the project's are different clusters, either choice would send one
// environment's deploys to the other's cluster.
func oneOf(s *snapshot.Snapshot, namesakes []liveContext) (liveContext, error) {
	ours := where(namesakes, func(c liveContext) bool { return c.ours })
	if len(ours) == 0 {
		return namesakes[0], nil
	}
	c := ours[0]
	for _, other := range ours[1:] {
		if c.Cluster != nil && other.Cluster != nil && c.Cluster.Identity != other.Cluster.Identity {
			return c, fmt.Errorf("%s and %s use that name for different clusters; rename one, or use the file of "+
				"each environment", s.Paths.Show(c.File), s.Paths.Show(other.File))
		}
	}
	return c, nil
}

// keepGardensChoice sees to it that a provider which picks its own context picks the same one from the project's
// live file as from its source. Other files' contexts that it would prefer are left out.
func keepGardensChoice(s *snapshot.Snapshot, plugin *kube.Live, byName map[string][]liveContext) {
	i := slices.IndexFunc(s.ClusterProviders, snapshot.ClusterProvider.PicksContext)
	if i < 0 {
		return
	}
	provider := s.ClusterProviders[i]
	choice := provider.ContextName
	if choice == "" {
		choice = gardenbridge.FallbackContext
		plugin.AddPlaceholder(choice)
	}
	plugin.First = choice
	if gardenbridge.IsLocalContext(plugin.Current) || s.Uses(provider.Environment) && provider.ContextName != "" {
		plugin.Current = choice
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		pair := []string{choice, name}
		if provider.KubeconfigExpr == "" { // kubectl then reads the file for Garden
			slices.Sort(pair)
		}
		if gardenbridge.PickContext(plugin.Current, pair) != choice {
			delete(byName, name)
			omit(s.Live, name, fmt.Errorf("the %s provider would take it in place of %s", provider.Provider, choice))
		}
	}
}

// environmentContexts returns those that an environment's providers name, as its own state has them.
func environmentContexts(s *snapshot.Snapshot, env string) []liveContext {
	var all []liveContext
	for _, provider := range s.ClusterProviders {
		if provider.Environment != env {
			continue
		}
		if twin := provider.Twin; twin != nil {
			all = append(all, twinContexts(provider)...)
			continue
		}
		for _, c := range provider.Contexts {
			wrong := slices.ContainsFunc(c.Misdirected, func(m snapshot.Misdirection) bool { return m.Environment == env })
			if !wrong && !belongsToAnother(s, c, env) {
				l := liveContextOf(s, c)
				l.environment = env
				all = append(all, l)
			}
		}
	}
	return all
}

// belongsToAnother reports whether a context has the cluster of a root that is only other environments', although
// this one has a root in the same folder.
func belongsToAnother(s *snapshot.Snapshot, c *snapshot.Context, env string) bool {
	own := snapshot.RootsOf(s.StacksOf(env))
	return c.Origin != nil && !slices.Contains(own, c.Origin) && len(s.FilesByPath[c.File].Rendered) > 0 &&
		slices.ContainsFunc(own, func(r *snapshot.Root) bool { return r.Dir == c.Origin.Dir })
}

func twinContexts(provider snapshot.ClusterProvider) []liveContext {
	twin := provider.Twin
	from := twin.Rendered[0]
	target, found := kube.Set{from.Rendering.Config}.Resolve(contextOf(provider, kube.Set{from.Rendering.Config}))
	if !found {
		return nil
	}
	target.File = twin.Path
	return []liveContext{{
		Target: target, id: twin.Name + "#" + target.Name, files: []string{twin.Path}, origin: from.Root,
		environment: provider.Environment, ours: true,
	}}
}

// addContext reports whether the context could be added.
func addContext(s *snapshot.Snapshot, live *snapshot.Live, plugin *kube.Live, c liveContext) bool {
	if s.Gateway != nil && c.Routable() && (c.ours || s.Gateway.Routes[c.id].Port != 0) {
		route := wantRoute(s, c)
		live.Unrouted = live.Unrouted || route.Port == 0
		plugin.AddRouted(c.Target, route.URL(), s.Gateway.Authority.PEM,
			[]string{"credential", "--project", s.Paths.Project, "--gateway"})
	} else if err := plugin.Add(c.Target, credentialArguments(s, c)); err != nil {
		if c.ours {
			omit(live, c.Name, err)
		}
		return false
	}
	live.Contexts++
	return true
}

func omit(live *snapshot.Live, name string, why error) {
	live.Omitted = append(live.Omitted, fmt.Sprintf("Context %s is left out of the live kubeconfig: %s.", name, why))
}

func credentialArguments(s *snapshot.Snapshot, c liveContext) []string {
	files := strings.Join(c.files, string(filepath.ListSeparator))
	args := []string{"credential", "--project", s.Paths.Project, "--context", c.Name, "--kubeconfig", files}
	if c.Cluster != nil {
		args = append(args, "--cluster", c.Cluster.Identity.String())
	}
	if c.environment != "" {
		args = append(args, "--env", c.environment)
	}
	return args
}
