package kube

import (
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// LiveVariable is how Garden's config finds the live kubeconfig.
const LiveVariable = "UNWILT_KUBECONFIG"

// LivePath returns where a project's live kubeconfig is.
func LivePath(project string) string { return filepath.Join(project, ".unwilt", "kubeconfig") }

// Live builds a kubeconfig with no secrets, whose users ask a plugin each time.
type Live struct {
	// Command and Env are the plugin, for every user.
	Command string
	Env     map[string]string
	Current string
	config  *api.Config
}

// Add copies a context; args are the plugin's arguments for it. An error says why it was left out.
func (l *Live) Add(t Target, args []string) error {
	if t.Cluster == nil || t.Cluster.URL() == nil || len(t.Cluster.Broken) > 0 {
		return errors.New("its cluster is missing or incomplete")
	}
	proxy, err := url.Parse(t.Cluster.entry.ProxyURL)
	if err != nil || proxy.User != nil || t.Cluster.URL().User != nil {
		return errors.New("its server or proxy-url holds a password")
	}
	user := api.NewAuthInfo()
	switch {
	case t.Cluster.Plain():
	case t.User == nil:
		return errors.New("its user is missing")
	case t.User.Plugin != nil && !t.User.Plugin.holdsSecret():
		user.Exec = t.User.Plugin.config.DeepCopy()
		user.Exec.Command = t.User.Plugin.Command
	case t.User.Plugin != nil:
		// `unwilt credential` hands over to the user's plugin, so that its secret is not copied here.
		user.Exec = t.User.Plugin.config.DeepCopy()
		user.Exec.Command, user.Exec.Args, user.Exec.Env = l.Command, args, l.env()
	case t.User.Static():
		user.Exec = &api.ExecConfig{
			APIVersion: execV1, Command: l.Command, Args: args, Env: l.env(),
			InteractiveMode: api.NeverExecInteractiveMode,
		}
	default:
		return errors.New("its user has a password or an obsolete auth-provider, which no plugin can serve")
	}
	if t.User != nil {
		from := t.User.entry
		user.Impersonate, user.ImpersonateUID = from.Impersonate, from.ImpersonateUID
		user.ImpersonateGroups, user.ImpersonateUserExtra = from.ImpersonateGroups, from.ImpersonateUserExtra
	}
	cluster := t.Cluster.entry.DeepCopy()
	cluster.CertificateAuthority, cluster.CertificateAuthorityData = "", t.Cluster.CA

	if l.config == nil {
		l.config = api.NewConfig()
	}
	// Everything takes the context's name: Garden's client caches a plugin's answer by user name.
	l.config.Clusters[t.Name], l.config.AuthInfos[t.Name] = cluster, user
	l.config.Contexts[t.Name] = &api.Context{Cluster: t.Name, AuthInfo: t.Name, Namespace: t.Context.Namespace}
	return nil
}

func (l *Live) env() []api.ExecEnvVar {
	var env []api.ExecEnvVar
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		env = append(env, api.ExecEnvVar{Name: name, Value: l.Env[name]})
	}
	return env
}

// Bytes returns the file's content.
func (l *Live) Bytes() ([]byte, error) {
	if l.config == nil {
		l.config = api.NewConfig()
	}
	if l.config.Contexts[l.Current] != nil {
		l.config.CurrentContext = l.Current
	}
	data, err := clientcmd.Write(*l.config)
	const header = "# Written by `unwilt kubeconfig`, and rewritten when its sources change. It holds no secrets.\n"
	return append([]byte(header), data...), err
}
