package snapshot

import (
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Root is one workspace of a Terraform root, with its state.
type Root struct {
	terraform.Root
	// Name is the root's path as shown, with its workspace unless that is the default.
	Name string
	// Where is the state file as shown, or Name for a remote backend.
	Where string
	// Active says that the active environment uses this workspace, or that it is the selected one of a root
	// that Garden does not know.
	Active bool
	Code   Code

	// State is nil if there is none, or if it has not been read. While Busy it is the one from before.
	State *terraform.State
	// Previous is the backup of a local state. It is read only where memory cannot answer.
	Previous *terraform.State
	// WrittenAt is a local state file's time, and AsOf the moment that State is known to be true for.
	WrittenAt, AsOf time.Time
	// Pulled says that only `state pull` can read it, and Feeds that something in use depends on it.
	Pulled, Feeds bool
	// Unread says that there may be a state other than State, and Failure why it could not be read.
	Unread  bool
	Failure error
	// Busy says that Terraform is at work on it.
	Busy bool
	// Errored says that a failed apply left errored.tfstate.
	Errored bool
}

// Known reports whether State can be gone by.
func (r *Root) Known() bool { return r.State != nil && !r.Unread && !r.Busy }

// Shared reports whether others may write the state too.
func (r *Root) Shared() bool { return r.Backend != terraform.LocalBackend }

// Title names the root in a sentence.
func (r *Root) Title() string {
	if r.Name == "." {
		return "the top folder"
	}
	return r.Name
}

// OutputID returns the subject of an output's events and chain.
func (r *Root) OutputID(name string) string { return r.Name + "#" + name }

// Code is a root's code and variables.
type Code struct {
	Digest secret.Fingerprint
	// Newest is the file that was written last, and WrittenAt when.
	Newest    string
	WrittenAt time.Time
	// VarFiles are all variable files that apply, in rising precedence.
	VarFiles []string
	// Broken says that a file does not parse.
	Broken bool
	// MentionsKubeconfig is the only sign, short of reading its state, that a root may feed a kubeconfig.
	MentionsKubeconfig bool
}

// Output is a token in an output that Garden's config uses, or that the user gave a command for.
type Output struct {
	Root  *Root
	Name  string
	Token secret.Value
	Info  credential.Info
	// Renewal is nil if the user gave no command.
	Renewal *config.Renewal
}
