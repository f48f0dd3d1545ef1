package kube

import (
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd/api"
)

// LiveVariable is how Garden's config finds the live kubeconfig.
const LiveVariable = "UNWILT_KUBECONFIG"

const liveFolder, liveName = ".unwilt", "kubeconfig"

// LivePath returns where a project's live kubeconfig is.
func LivePath(project string) string { return filepath.Join(project, liveFolder, liveName) }

// EnvironmentLivePath returns where the live kubeconfig of one Garden environment is.
func EnvironmentLivePath(project, environment string) string {
	return filepath.Join(project, liveFolder, filepath.Base(environment)+"."+liveName)
}

// IsLivePath reports whether an absolute path is one of a project's live kubeconfigs.
func IsLivePath(project, path string) bool {
	return filepath.Dir(path) == filepath.Join(project, liveFolder) && strings.HasSuffix(path, liveName)
}

// Live builds a kubeconfig with no secrets, whose users ask a plugin each time.
type Live struct {
	// Command and Env are the plugin, for every user.
	Command string
	Env     map[string]string
	// Current is the current context, unless the user has chosen one. First is listed before the others.
	Current, First string
	// Sources are the files that KUBECONFIG named, for a process in which it names only this one.
	Sources []string
	config  *api.Config
}

// Add copies a context; args are the plugin's arguments for it. An error says why it was left out.
func (l *Live) Add(t Target, args []string) error {
	if err := t.complete(); err != nil {
		return err
	}
	proxy, err := url.Parse(t.Cluster.entry.ProxyURL)
	if err != nil || proxy.User != nil || t.Cluster.URL().User != nil {
		return errors.New("its server or proxy-url holds a password")
	}
	user := api.NewAuthInfo()
	switch {
	case t.Cluster.Plain():
	case t.User.Plugin == nil:
		user.Exec = l.plugin(args)
	case t.User.Plugin.holdsSecret():
		// `unwilt credential` hands over to the user's plugin, so that its secret is not copied here.
		user.Exec = t.User.Plugin.config.DeepCopy()
		user.Exec.Command, user.Exec.Args, user.Exec.Env = l.Command, args, l.env()
	default:
		user.Exec = t.User.Plugin.config.DeepCopy()
		user.Exec.Command = t.User.Plugin.Command
	}
	cluster := t.Cluster.entry.DeepCopy()
	cluster.CertificateAuthority, cluster.CertificateAuthorityData = "", t.Cluster.CA
	l.put(t, cluster, user)
	return nil
}

// Routable reports whether the gateway can serve a context.
func (t Target) Routable() bool { return t.complete() == nil && !t.Cluster.Plain() }

// AddRouted copies a Routable context, with the gateway in place of its cluster.
func (l *Live) AddRouted(t Target, server string, ca []byte, args []string) {
	cluster := &api.Cluster{Server: server, CertificateAuthorityData: ca}
	cluster.DisableCompression = t.Cluster.entry.DisableCompression
	l.put(t, cluster, &api.AuthInfo{Exec: l.plugin(args)})
}

// AddPlaceholder adds a context that leads nowhere, for a client that would otherwise take another by itself.
func (l *Live) AddPlaceholder(name string) {
	l.put(Target{Name: name}, &api.Cluster{Server: "https://no-local-cluster.invalid"}, api.NewAuthInfo())
}

func (t Target) complete() error {
	switch {
	case t.Cluster == nil || t.Cluster.URL() == nil || len(t.Cluster.Broken) > 0:
		return errors.New("its cluster is missing or incomplete")
	case t.Cluster.Plain():
		return nil
	case t.User == nil:
		return errors.New("its user is missing")
	case t.User.Plugin == nil && !t.User.Static():
		return errors.New("its user has a password or an obsolete auth-provider, which no plugin can serve")
	default:
		return nil
	}
}

func (l *Live) put(t Target, cluster *api.Cluster, user *api.AuthInfo) {
	if t.User != nil {
		from := t.User.entry
		user.Impersonate, user.ImpersonateUID = from.Impersonate, from.ImpersonateUID
		user.ImpersonateGroups, user.ImpersonateUserExtra = from.ImpersonateGroups, from.ImpersonateUserExtra
	}
	if l.config == nil {
		l.config = api.NewConfig()
	}
	// Everything takes the context's name: Garden's client caches a plugin's answer by user name.
	l.config.Clusters[t.Name], l.config.AuthInfos[t.Name] = cluster, user
	l.config.Contexts[t.Name] = &api.Context{Cluster: t.Name, AuthInfo: t.Name, Namespace: t.Context.Namespace}
}

func (l *Live) plugin(args []string) *api.ExecConfig {
	return &api.ExecConfig{
		APIVersion: execV1, Command: l.Command, Args: args, Env: l.env(), InteractiveMode: api.NeverExecInteractiveMode,
	}
}

func (l *Live) env() []api.ExecEnvVar {
	var env []api.ExecEnvVar
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		env = append(env, api.ExecEnvVar{Name: name, Value: l.Env[name]})
	}
	return env
}
