package kube

import (
	"bytes"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// This file reads a live kubeconfig, and tells unwilt's entries from the person's.

// markName names the extension, of the file and of each entry, that kubectl keeps when it edits.
const markName = "unwilt"

// ledger is what unwilt has recorded in the file.
type ledger struct {
	Sources []string `json:"sources,omitempty"`
	Leader  string   `json:"leader,omitempty"`
	Command string   `json:"command,omitempty"`
	// Current is the current context that unwilt set, for as long as unwilt may set another.
	Current string `json:"current,omitempty"`
	// Contexts took the place of marks in the format of 24158bd.
	Contexts map[string]struct{ Namespace, Command string } `json:"contexts,omitempty"`
}

// mark says that unwilt wrote an entry. It is in the entry and not in the ledger, because kubectl reads before it
// locks, and may then put old entries back.
type mark struct {
	// Digest is of the entry as it was written. One that differs has been edited.
	Digest string `json:"digest"`
	// Namespace and Origin are a context's.
	Namespace string `json:"namespace,omitempty"`
	Origin
}

// author says whose an entry is.
type author int

const (
	person author = iota
	edited        // unwilt's, with a change of the person's
	unwilt
)

// LiveFile is a live kubeconfig as it is on disk. Its zero value is one that does not exist.
type LiveFile struct {
	Content []byte
	config  *api.Config
	ledger  ledger
}

// ReadLive reads the live kubeconfig at path. Its errors are those of Load.
func ReadLive(path string) (LiveFile, error) {
	content, err := textfile.Read(path, maxSize)
	if err != nil {
		return LiveFile{}, err
	}
	f, text := LiveFile{Content: content}, textfile.Decode(content)
	if len(bytes.TrimSpace(text)) == 0 {
		return f, ErrEmpty
	}
	config, _, err := decode(text)
	if err != nil {
		return f, explainUnreadable(text, err)
	}
	f.config = config
	f.ledger, _ = extended[ledger](config.Extensions, markName)
	if f.ledger.Command == "" {
		f.markOlderEntries()
		if !IsEnvironmentLive(path) {
			f.ledger.Current = ""
		}
	}
	return f, nil
}

// RememberedLive returns what stands in for a live kubeconfig that has been deleted.
func RememberedLive(sources []string, current string) LiveFile {
	return LiveFile{config: &api.Config{CurrentContext: current}, ledger: ledger{Sources: sources}}
}

// Sources returns the Live.Sources that the file was written with.
func (f LiveFile) Sources() []string { return f.ledger.Sources }

// Leader is Live.Leader.
func (f LiveFile) Leader() string { return f.ledger.Leader }

// Command is Live.Command.
func (f LiveFile) Command() string { return f.ledger.Command }

// Current returns the current context.
func (f LiveFile) Current() string {
	if f.config == nil {
		return ""
	}
	return f.config.CurrentContext
}

// Settled returns the current context if only the person may change it, and else "".
func (f LiveFile) Settled() string {
	if f.Current() == f.ledger.Current {
		return ""
	}
	return f.Current()
}

// OriginOf returns where a context came from; zero if that is not known.
func (f LiveFile) OriginOf(name string) Origin {
	if f.config == nil || f.config.Contexts[name] == nil {
		return Origin{}
	}
	m, _ := extended[mark](f.config.Contexts[name].Extensions, markName)
	return m.Origin
}

// Replaced reports whether a context that the file has is the person's.
func (f LiveFile) Replaced(name string) bool {
	c := f.config.Contexts[name]
	return authorOf(c.Extensions, contextDigest(name, c)) != unwilt
}

// FixedUser returns the user of a context if that has a credential of its own in the file, which nothing renews.
func (f LiveFile) FixedUser(name string) (user string, fixed bool) {
	if f.config == nil || f.config.Contexts[name] == nil {
		return "", false
	}
	user = f.config.Contexts[name].AuthInfo
	return user, f.config.AuthInfos[user] != nil && holdsCredential(f.config.AuthInfos[user])
}

func holdsCredential(u *api.AuthInfo) bool {
	return u.Token+u.TokenFile+u.ClientKey+u.Username != "" || len(u.ClientKeyData) > 0 || u.AuthProvider != nil
}

// markOlderEntries marks what an earlier release wrote: a context, a cluster and a user of one name. A cluster or a
// user that one of the person's contexts names becomes the person's, since unwilt's own may now have other names.
func (f *LiveFile) markOlderEntries() {
	config, kept := f.config, map[string]bool{}
	var written []string
	for name, c := range config.Contexts {
		if f.isOlder(name) {
			written = append(written, name)
		} else {
			kept[c.Cluster], kept[c.AuthInfo] = true, true
		}
	}
	for _, name := range written {
		c := config.Contexts[name]
		m := mark{Digest: contextDigest(name, c), Namespace: c.Namespace}
		if entry, listed := f.ledger.Contexts[name]; listed {
			m.Namespace = entry.Namespace
		}
		c.Extensions = with(c.Extensions, markName, m)
		if !kept[name] {
			config.Clusters[name] = markedCluster(config.Clusters[name])
			config.AuthInfos[name] = markedUser(config.AuthInfos[name])
		}
	}
}

func (f LiveFile) isOlder(name string) bool {
	c, user := f.config.Contexts[name], f.config.AuthInfos[name]
	if c.Cluster != name || c.AuthInfo != name || f.config.Clusters[name] == nil || user == nil || holdsCredential(user) {
		return false
	}
	var exec api.ExecConfig
	if user.Exec != nil {
		exec = *user.Exec
	}
	entry, listed := f.ledger.Contexts[name]
	return listed && entry.Command == exec.Command || slices.Index(exec.Args, "credential") == 0 &&
		slices.Index(exec.Args, "--project") == 1
}

// The digests name each field, so that a field which client-go gains does not make every entry an edited one.

func contextDigest(name string, c *api.Context) string {
	return shortDigest(name, c.Cluster, c.AuthInfo)
}

func clusterDigest(c *api.Cluster) string {
	return shortDigest(c.Server, c.TLSServerName, c.CertificateAuthority, string(c.CertificateAuthorityData), c.ProxyURL,
		fmt.Sprint(c.InsecureSkipTLSVerify, c.DisableCompression))
}

func userDigest(u *api.AuthInfo) string {
	parts := []string{fmt.Sprint(holdsCredential(u)), u.ClientCertificate, impersonated(u)}
	if u.Exec != nil {
		parts = slices.Concat(parts, []string{u.Exec.Command}, u.Exec.Args)
		for _, v := range u.Exec.Env {
			parts = append(parts, v.Name, v.Value)
		}
	}
	return shortDigest(parts...)
}

func markedCluster(c *api.Cluster) *api.Cluster {
	marked := *c
	marked.Extensions = with(c.Extensions, markName, mark{Digest: clusterDigest(c)})
	return &marked
}

func markedUser(u *api.AuthInfo) *api.AuthInfo {
	marked := *u
	marked.Extensions = with(u.Extensions, markName, mark{Digest: userDigest(u)})
	return &marked
}

func authorOf(extensions map[string]runtime.Object, digest string) author {
	switch m, found := extended[mark](extensions, markName); {
	case !found:
		return person
	case m.Digest != digest:
		return edited
	default:
		return unwilt
	}
}

func clusterAuthor(c *api.Cluster) author { return authorOf(c.Extensions, clusterDigest(c)) }
func userAuthor(u *api.AuthInfo) author   { return authorOf(u.Extensions, userDigest(u)) }
