package kube

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/tools/clientcmd/api/latest"
	v1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"
)

// This file keeps what people set in a live kubeconfig when unwilt writes it again.

const liveHeader = "# Written by `unwilt kubeconfig`, and rewritten when its sources change.\n" +
	"# unwilt puts no secret here. What you set here is kept.\n"

// CurrentAfter returns the current context that the file will have.
func (l *Live) CurrentAfter(before LiveFile) string {
	if l.Start == Following || l.Start == Owned {
		return cmp.Or(before.Settled(), l.Current)
	}
	return cmp.Or(before.Current(), l.Current)
}

// Bytes returns the content for a file that is now as given.
func (l *Live) Bytes(before LiveFile) ([]byte, error) {
	old := cmp.Or(before.config, api.NewConfig())
	config := api.NewConfig()
	config.Preferences, config.CurrentContext = old.Preferences, l.CurrentAfter(before)
	written := ledger{Sources: l.Sources, Leader: l.Leader, Command: l.Command}
	if before.Settled() == "" && (l.Start == Following || l.Start == Borrowed) {
		written.Current = config.CurrentContext
	}
	config.Extensions = with(old.Extensions, markName, written)

	for name, c := range old.Contexts {
		if authorOf(c.Extensions, contextDigest(name, c)) != unwilt {
			config.Contexts[name] = c
		}
	}
	contexts := l.withGone(old, config.CurrentContext)
	clusters := newList(config.Clusters, old.Clusters, clusterAuthor, markedCluster)
	users := newList(config.AuthInfos, old.AuthInfos, userAuthor, markedUser)
	for _, c := range contexts {
		context := *c.context
		context.Cluster, context.AuthInfo = clusters.place(c.cluster, c.name), users.place(c.user, c.name)
		m := mark{Digest: contextDigest(c.name, &context), Namespace: context.Namespace, Origin: c.origin}
		context.Extensions = with(nil, markName, m)
		if namespace, set := chosenNamespace(old.Contexts[c.name]); set {
			context.Namespace = namespace
		}
		config.Contexts[c.name] = cmp.Or(config.Contexts[c.name], &context)
	}
	clusters.placeLoose(l.clusters)
	users.placeLoose(l.users)
	if l.Start == Following && config.Contexts[config.CurrentContext] == nil {
		config.CurrentContext = ""
	}
	return l.encode(config)
}

// withGone adds to the contexts those that have left their source, and that the person has made current or given a
// namespace. Their plugin says that they are gone, until they are back.
func (l *Live) withGone(old *api.Config, current string) []liveContext {
	all := slices.Clone(l.contexts)
	for _, name := range slices.Sorted(maps.Keys(old.Contexts)) {
		c := old.Contexts[name]
		m, _ := extended[mark](c.Extensions, markName)
		cluster, user := old.Clusters[c.Cluster], old.AuthInfos[c.AuthInfo]
		wanted := l.Start != Following && (name == current || c.Namespace != m.Namespace)
		if !wanted || m.Digest != contextDigest(name, c) || cluster == nil || user == nil || l.Has(name) {
			continue
		}
		all = append(all, liveContext{
			name: name, context: &api.Context{Namespace: m.Namespace}, origin: m.Origin,
			cluster: named[api.Cluster]{c.Cluster, cluster}, user: named[api.AuthInfo]{c.AuthInfo, user},
		})
	}
	return all
}

// Has reports whether a context has been added.
func (l *Live) Has(name string) bool {
	return slices.ContainsFunc(l.contexts, func(c liveContext) bool { return c.name == name })
}

func chosenNamespace(c *api.Context) (namespace string, set bool) {
	if c == nil {
		return "", false
	}
	m, _ := extended[mark](c.Extensions, markName)
	return c.Namespace, c.Namespace != m.Namespace
}

// list is a file's clusters, or its users, as they are given their names.
type list[T any] struct {
	entries map[string]*T
	// edited are the entries of unwilt's that the person has changed. Each takes the place of the one with its name.
	edited map[string]bool
	marked func(*T) *T
}

// newList puts the person's entries into an empty list.
func newList[T any](entries, old map[string]*T, authorOf func(*T) author, marked func(*T) *T) list[T] {
	l := list[T]{entries: entries, edited: map[string]bool{}, marked: marked}
	for name, entry := range old {
		if by := authorOf(entry); by != unwilt {
			entries[name], l.edited[name] = entry, by == edited
		}
	}
	return l
}

// place adds a context's entry, and returns its name: the source's if that is free, else NAME@CONTEXT.
func (l list[T]) place(e named[T], context string) string {
	name := e.name
	for l.entries[name] != nil && !l.edited[name] {
		name += "@" + context
	}
	l.entries[name], l.edited[name] = cmp.Or(l.entries[name], l.marked(e.entry)), false
	return name
}

func (l list[T]) placeLoose(all []named[T]) {
	for _, e := range all {
		if l.entries[e.name] == nil {
			l.entries[e.name] = l.marked(e.entry)
		}
	}
}

// encode is clientcmd.Write, but for the order of the contexts.
func (l *Live) encode(config *api.Config) ([]byte, error) {
	var file v1.Config
	if err := latest.Scheme.Convert(config, &file, nil); err != nil {
		return nil, err
	}
	file.APIVersion, file.Kind = latest.Version, "Config"
	if i := slices.IndexFunc(file.Contexts, func(c v1.NamedContext) bool { return c.Name == l.First }); i > 0 {
		file.Contexts = slices.Concat(file.Contexts[i:i+1], file.Contexts[:i], file.Contexts[i+1:])
	}
	data, err := yaml.Marshal(file)
	return append([]byte(liveHeader), data...), err
}
