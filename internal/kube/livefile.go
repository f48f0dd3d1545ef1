package kube

import (
	"cmp"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/tools/clientcmd/api/latest"
	v1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// This file keeps what people set in a live kubeconfig when unwilt writes it again.

const (
	liveHeader = "# Written by `unwilt kubeconfig`, and rewritten when its sources change. unwilt puts no secret here.\n" +
		"# The current context, namespaces and further contexts that you set are kept.\n"
	ledgerName  = "unwilt"
	maxLiveSize = 64 * textfile.MiB
)

// ledger is what unwilt put into the file, in an extension that kubectl keeps. Whatever differs is the user's.
type ledger struct {
	Sources  []string               `json:"sources,omitempty"`
	Current  string                 `json:"current,omitempty"`
	Contexts map[string]ledgerEntry `json:"contexts"`
}

type ledgerEntry struct {
	Namespace string `json:"namespace,omitempty"`
	Command   string `json:"command,omitempty"`
}

// LiveFile is a live kubeconfig as it is on disk. Its zero value is one that does not exist.
type LiveFile struct {
	Content []byte
	// config is nil if the file cannot be read, or has no ledger. It is then written anew.
	config *api.Config
	ledger ledger
}

// ReadLive reads the live kubeconfig at path.
func ReadLive(path string) (LiveFile, error) {
	content, err := textfile.Read(path, maxLiveSize)
	if err != nil {
		return LiveFile{}, err
	}
	f := LiveFile{Content: content}
	config, _, err := decode(textfile.Decode(content))
	if err != nil {
		return f, err
	}
	if saved, ok := config.Extensions[ledgerName].(*runtime.Unknown); ok && json.Unmarshal(saved.Raw, &f.ledger) == nil {
		f.config = config
	}
	return f, nil
}

// Sources returns the Live.Sources that the file was written with.
func (f LiveFile) Sources() []string { return f.ledger.Sources }

// Bytes returns the content for a file that is now as given.
func (l *Live) Bytes(before LiveFile) ([]byte, error) {
	config := api.NewConfig()
	if l.config != nil {
		config = l.config.DeepCopy()
	}
	if config.Contexts[l.Current] != nil {
		config.CurrentContext = l.Current
	}
	written := ledger{Sources: l.Sources, Current: config.CurrentContext, Contexts: map[string]ledgerEntry{}}
	for name, context := range config.Contexts {
		written.Contexts[name] = ledgerEntry{Namespace: context.Namespace, Command: commandOf(config.AuthInfos[name])}
	}
	if before.config != nil {
		before.carryOver(config, written)
	}
	raw, _ := json.Marshal(written) // plain data
	config.Extensions[ledgerName] = &runtime.Unknown{Raw: raw, ContentType: runtime.ContentTypeJSON}
	return l.encode(config)
}

// carryOver puts the user's changes into config, and takes the contexts that they have made their own out of written.
func (f LiveFile) carryOver(config *api.Config, written ledger) {
	for name, context := range f.config.Contexts {
		own := config.Contexts[name]
		switch {
		case !f.isOurs(name):
			delete(written.Contexts, name)
			f.keepWhole(config, name)
		case own != nil && context.Namespace != f.ledger.Contexts[name].Namespace:
			own.Namespace = context.Namespace
		}
	}
	if chosen := f.config.CurrentContext; chosen != f.ledger.Current && config.Contexts[chosen] != nil {
		config.CurrentContext = chosen
	}
	f.keepLoose(config)
}

// isOurs reports whether a context is still the one that unwilt wrote. With KUBECONFIG naming this file, a cloud's
// get-credentials command writes here, and what it wrote may be nowhere else.
func (f LiveFile) isOurs(name string) bool {
	entry, listed := f.ledger.Contexts[name]
	context, user := f.config.Contexts[name], f.config.AuthInfos[name]
	return listed && context != nil && context.Cluster == name && context.AuthInfo == name && user != nil &&
		commandOf(user) == entry.Command && user.Token == "" && len(user.ClientKeyData) == 0 && user.AuthProvider == nil
}

// keepWhole copies a context of the user's. Its cluster or user may be one of unwilt's, which stays current.
func (f LiveFile) keepWhole(config *api.Config, name string) {
	context := f.config.Contexts[name]
	config.Contexts[name] = context
	if cluster := f.config.Clusters[context.Cluster]; cluster != nil && !f.isOurs(context.Cluster) {
		config.Clusters[context.Cluster] = cluster
	}
	if user := f.config.AuthInfos[context.AuthInfo]; user != nil && !f.isOurs(context.AuthInfo) {
		config.AuthInfos[context.AuthInfo] = user
	}
}

// keepLoose copies the user's clusters and users that no context names yet: kubectl sets them up one at a time.
func (f LiveFile) keepLoose(config *api.Config) {
	for name, cluster := range f.config.Clusters {
		if _, ours := f.ledger.Contexts[name]; !ours {
			config.Clusters[name] = cmp.Or(config.Clusters[name], cluster)
		}
	}
	for name, user := range f.config.AuthInfos {
		if _, ours := f.ledger.Contexts[name]; !ours {
			config.AuthInfos[name] = cmp.Or(config.AuthInfos[name], user)
		}
	}
}

func commandOf(user *api.AuthInfo) string {
	if user == nil || user.Exec == nil {
		return ""
	}
	return user.Exec.Command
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
