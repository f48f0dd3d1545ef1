package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Live builds a kubeconfig with no secrets, whose users ask `unwilt credential` each time.
type Live struct {
	// Command and Env are the plugin, for every user.
	Command string
	Env     map[string]string
	// Sources are the files that it stands for. Leader is, for an environment's, the live kubeconfig whose current
	// context counts in place of theirs.
	Sources []string
	Leader  string
	// Current is the context to start on, and First is listed before the others.
	Current, First string
	// Start says what becomes of a current context that the file has already.
	Start Start

	// These are in the order in which they get their names.
	contexts []liveContext
	clusters []named[api.Cluster]
	users    []named[api.AuthInfo]
}

// Start is how firm Live.Current is.
type Start int

// The choices. In each, a context that the person has chosen stays.
const (
	Following Start = iota // it replaces the one that unwilt last set
	Borrowed               // it is the sources', and may yet give way to the project's own
	Asked                  // it is the sources', for good
	Owned                  // it is the project's own, and replaces a borrowed one
)

// named is an entry with the name that it has in its source.
type named[T any] struct {
	name  string
	entry *T
}

// liveContext has a cluster and a user of its own, because each checks that this context is still as it was.
type liveContext struct {
	name    string
	context *api.Context
	origin  Origin
	cluster named[api.Cluster]
	user    named[api.AuthInfo]
}

// Origin is where a context of a live kubeconfig comes from.
type Origin struct {
	File string `json:"file,omitempty"`
	// Own says that the file is the project's, and not one of the sources.
	Own bool `json:"own,omitempty"`
	// Root names the one whose output or attribute it is, if it is one.
	Root string `json:"root,omitempty"`
}

// Original is what a live kubeconfig's cluster stands for. A client chooses its cluster and its user apart, and passes
// this to the user's plugin.
type Original struct {
	// Files define the Context whose cluster it is, or else just a cluster of that Name.
	Files   []string `json:"files"`
	Context string   `json:"context,omitempty"`
	Name    string   `json:"name,omitempty"`
	// Identity is that cluster's. It is empty behind the gateway, whose route knows it.
	Identity string `json:"identity,omitempty"`
	// Server is the address that the live kubeconfig gives.
	Server string `json:"server"`
}

// Served is a context that goes into a live kubeconfig.
type Served struct {
	Target
	// Files are merged to define it.
	Files []string
	// Own and Root are as in Origin.
	Own  bool
	Root string
	// Args are the plugin's first arguments.
	Args []string
}

// Add copies a context. An error says why it was left out.
func (l *Live) Add(c Served) error {
	if err := c.complete(); err != nil {
		return err
	}
	cluster, err := directCluster(c.Cluster, Original{Files: c.Files, Context: c.Name})
	if err != nil {
		return err
	}
	l.put(c, cluster, "--cluster", c.Cluster.Identity.String())
	return nil
}

// Routable reports whether the gateway can serve a context.
func (t Target) Routable() bool { return t.complete() == nil && !t.Cluster.Plain() }

// AddRouted copies a Routable context, with the gateway in place of its cluster.
func (l *Live) AddRouted(c Served, server string, ca []byte) {
	cluster := api.NewCluster()
	cluster.Server, cluster.CertificateAuthorityData = server, ca
	cluster.DisableCompression = c.Cluster.entry.DisableCompression
	cluster.Extensions[execExtension] = extension(Original{Files: c.Files, Context: c.Name, Server: server})
	l.put(c, cluster, "--gateway")
}

// AddPlaceholder adds a context that leads nowhere, for a client that would otherwise take another by itself.
func (l *Live) AddPlaceholder(name string) {
	l.contexts = append(l.contexts, liveContext{
		name: name, context: api.NewContext(), user: named[api.AuthInfo]{name, api.NewAuthInfo()},
		cluster: named[api.Cluster]{name, &api.Cluster{Server: "https://no-local-cluster.invalid"}},
	})
}

// AddLoose copies the users and clusters of a set, for `kubectl --user` and `--cluster`. The file gets those whose
// names no context has taken.
func (l *Live) AddLoose(set Set, files, args []string) {
	for _, f := range set {
		for _, name := range f.UserNames() {
			if u := f.Users[name]; set.User(name) == u && u.servable() {
				l.users = append(l.users, named[api.AuthInfo]{name, l.user(u, args)})
			}
		}
		for name, c := range f.Clusters {
			if cluster, err := directCluster(c, Original{Files: files, Name: name}); err == nil && set.Cluster(name) == c {
				l.clusters = append(l.clusters, named[api.Cluster]{name, cluster})
			}
		}
	}
}

var errIncomplete = errors.New("its cluster is missing or incomplete")

func (c *Cluster) complete() bool { return c != nil && c.URL() != nil && len(c.Broken) == 0 }

func (u *User) servable() bool { return u.Plugin != nil || u.Static() }

func (t Target) complete() error {
	switch {
	case !t.Cluster.complete():
		return errIncomplete
	case t.Cluster.Plain():
		return nil
	case t.User == nil:
		return errors.New("its user is missing")
	case !t.User.servable():
		return errors.New("its user has a password or an obsolete auth-provider, which no plugin can serve")
	default:
		return nil
	}
}

// directCluster keeps the path of a CA, by which Tilt and Skaffold know a minikube.
func directCluster(c *Cluster, original Original) (*api.Cluster, error) {
	if !c.complete() {
		return nil, errIncomplete
	}
	if proxy, err := url.Parse(c.entry.ProxyURL); err != nil || proxy.User != nil || c.URL().User != nil {
		return nil, errors.New("its server or proxy-url holds a password")
	}
	cluster := c.entry.DeepCopy()
	if path := cluster.CertificateAuthority; path != "" && !filepath.IsAbs(path) {
		cluster.CertificateAuthority = filepath.Join(filepath.Dir(c.File), path)
	}
	original.Identity, original.Server = c.Identity.String(), c.Server
	cluster.Extensions = with(cluster.Extensions, execExtension, original)
	return cluster, nil
}

func (l *Live) put(c Served, cluster *api.Cluster, args ...string) {
	user := named[api.AuthInfo]{c.Name, impersonation(c.User)}
	if !c.Cluster.Plain() {
		args = slices.Concat(c.Args, []string{"--context", c.Name}, args)
		user = named[api.AuthInfo]{c.User.Name, l.user(c.User, args)}
	}
	l.contexts = append(l.contexts, liveContext{
		name: c.Name, context: &api.Context{Namespace: c.Context.Namespace}, user: user,
		cluster: named[api.Cluster]{c.Cluster.Name, cluster}, origin: Origin{File: c.File, Own: c.Own, Root: c.Root},
	})
}

// user returns an entry that asks unwilt, also for a user with a plugin: only so is a changed source never missed.
func (l *Live) user(u *User, args []string) *api.AuthInfo {
	exec := &api.ExecConfig{
		APIVersion: execV1, InteractiveMode: api.NeverExecInteractiveMode, ProvideClusterInfo: true,
		Command: l.Command, Args: slices.Concat(args, []string{"--user", u.Name, "--who", u.Who()}),
	}
	if u.Plugin != nil {
		exec.APIVersion, exec.InteractiveMode = u.Plugin.APIVersion, u.Plugin.config.InteractiveMode
	}
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		exec.Env = append(exec.Env, api.ExecEnvVar{Name: name, Value: l.Env[name]})
	}
	user := impersonation(u)
	user.Exec = exec
	return user
}

// impersonation returns the part of a user that the client itself sends.
func impersonation(u *User) *api.AuthInfo {
	user := api.NewAuthInfo()
	if u != nil {
		user.Impersonate, user.ImpersonateUID = u.entry.Impersonate, u.entry.ImpersonateUID
		user.ImpersonateGroups, user.ImpersonateUserExtra = u.entry.ImpersonateGroups, u.entry.ImpersonateUserExtra
	}
	return user
}

// Who stands for what a live kubeconfig has copied of a user: its name, and whom it impersonates.
func (u *User) Who() string { return shortDigest(u.Name, impersonated(u.entry)) }

func impersonated(u *api.AuthInfo) string {
	if u.Impersonate+u.ImpersonateUID == "" && len(u.ImpersonateGroups)+len(u.ImpersonateUserExtra) == 0 {
		return ""
	}
	return fmt.Sprintf("%q %q %q %q", u.Impersonate, u.ImpersonateUID, u.ImpersonateGroups, u.ImpersonateUserExtra)
}

// payload is what unwilt keeps in an extension of a kubeconfig.
type payload interface{ Original | mark | ledger }

func extension[T payload](value T) runtime.Object {
	raw, _ := json.Marshal(value) // plain data
	return &runtime.Unknown{Raw: raw, ContentType: runtime.ContentTypeJSON}
}

// with returns a copy of some extensions that has one more.
func with[T payload](extensions map[string]runtime.Object, name string, value T) map[string]runtime.Object {
	more := map[string]runtime.Object{}
	maps.Copy(more, extensions)
	more[name] = extension(value)
	return more
}

func extended[T payload](extensions map[string]runtime.Object, name string) (value T, found bool) {
	saved, found := extensions[name].(*runtime.Unknown)
	found = found && json.Unmarshal(saved.Raw, &value) == nil
	return value, found
}
