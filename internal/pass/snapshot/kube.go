package snapshot

import (
	"errors"
	"io/fs"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// File is a kubeconfig file, whether or not it exists.
type File struct {
	Path string
	// Real is Path with symlinks followed, and Name is Path as shown.
	Real, Name string
	// Config is nil if Err is not.
	Config *kube.File
	Err    error
	// InUse says that something in use reads it, and Required that this cannot do without it.
	InUse, Required bool
	// ReadByGarden says that Garden reads it in the active environment.
	ReadByGarden bool
	// Rendered are the states that write it, the active ones first.
	Rendered []Rendered
	// Held says that it is being rewritten, as by an apply: it is neither judged nor touched.
	Held bool
	// LockedSince is when another program took kubectl's lock.
	LockedSince time.Time
	Mounted     bool
}

// Missing reports whether the file is absent or empty.
func (f *File) Missing() bool { return errors.Is(f.Err, fs.ErrNotExist) }

// Rendered is a kubeconfig in a state.
type Rendered struct {
	Root      *Root
	Rendering *terraform.Rendering
}

// Context is one context, as resolved among the files that are merged with its own.
type Context struct {
	kube.Target
	// ID is "FILE#NAME".
	ID string
	// Set is the paths of the merged files.
	Set   []string
	InUse bool
	// Entry is nil if its user is not defined.
	Entry *Entry
	// Providers are the Garden providers that name it, by environment.
	Providers map[string]gardenbridge.Cluster
}

// Absent is a context that is named and not defined.
type Absent struct {
	Name string
	// Where is the place that names it, and Files are those that were searched, as shown.
	Where string
	Files []string
}

// Entry is one user of one file.
type Entry struct {
	// ID is "FILE#USER".
	ID    string
	File  *File
	User  *kube.User
	Info  credential.Info
	InUse bool
	// Contexts are those that use it, the ones in use first.
	Contexts []*Context
	// Link is nil unless Terraform is its source.
	Link *Link
	// Renewer is empty if there is none; Renewal is set if unwilt.yaml names it.
	Renewer report.Renewer
	Renewal *config.Renewal
	// RefreshToken is the one to spend next for an oidc user. It differs from the file's if that is spent.
	RefreshToken secret.Value
	// PluginMissing says that its exec plugin is not installed.
	PluginMissing bool
}

// Fingerprint identifies the entry's present credential.
func (e *Entry) Fingerprint() secret.Fingerprint { return e.User.Credential.Fingerprint() }

// Cluster returns the cluster that the credential is for, or nil.
func (e *Entry) Cluster() *kube.Cluster {
	for _, c := range e.Contexts {
		if c.Cluster != nil {
			return c.Cluster
		}
	}
	return nil
}

// Held reports whether the entry's file or its source is being rewritten.
func (e *Entry) Held() bool { return e.File.Held || e.Link != nil && e.Link.Root.Busy }

// Relation is how the cluster in state stands to the cluster in the file.
type Relation int

// The relations.
const (
	Same     Relation = iota
	Rebuilt           // the file has the cluster that this state's lineage had before
	Unproven          // they differ, and nothing shows that the file's cluster came from this state
)

// Link ties an entry to the same user in a state.
type Link struct {
	Rendered
	User    *kube.User
	Cluster *kube.Cluster
	// Source is nil if state does not show what gave the token.
	Source   *terraform.Source
	Info     credential.Info
	Relation Relation
	// Moved says that a rebuilt cluster has a new address too. If not, the file keeps its own, which may be an alias.
	Moved bool
}

// Personal reports whether the token in state may be a colleague's: in a shared state, only a managed
// resource's token belongs to the stack and not to whoever applied last.
func (r Rendered) Personal(user string) bool {
	source := r.Rendering.Sources[user]
	return r.Root.Shared() && !r.Rendering.Config.Users[user].Credential.Token.Empty() && (source == nil || source.Data)
}

// PreviousCluster returns a user's cluster in the root's previous state, or zero if that is not known.
func (r Rendered) PreviousCluster(user string, like kube.Identity) kube.Identity {
	if r.Root.Previous == nil {
		return kube.Identity{}
	}
	if rendering := r.Root.Previous.Rendering(r.Rendering); rendering != nil {
		if cluster := rendering.Config.ClusterOf(user, like); cluster != nil {
			return cluster.Identity
		}
	}
	return kube.Identity{}
}
