package snapshot

import (
	"context"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// Token is a credential as a renewer sees it: where a new one comes from. Its copies are the places that hold it.
type Token struct {
	// Root and Source are nil unless state shows what gave it. As is that root, with the variables to plan it with.
	Root   *Root
	Source *terraform.Source
	As     terraform.Root
	// User is the kubeconfig user whose own rule or auth-provider says how it is renewed, or nil.
	User    *Entry
	Renewal Renewal
	Copies  []*Copy
}

// Renewal is how a token is renewed. It is zero if nothing renews it.
type Renewal struct {
	By report.Renewer
	// Source names where new credentials come from, for people.
	Source string
	// Inputs stands for all that decides whether another try could go better.
	Inputs secret.Fingerprint
	// Client is the vault.Key of the OAuth 2.0 client whose refresh tokens it spends, if it does.
	Client string
}

// Key stands for a source in state, from pass to pass. It is empty for a token that has none.
func (t *Token) Key() secret.Fingerprint {
	if t.Source == nil {
		return ""
	}
	return secret.Digest(t.Root.Key(), t.Source.Address)
}

// Provider returns the settings of the provider that read the token's source, or nil if they are not known.
func (t *Token) Provider() tfcode.Settings {
	if t.Source == nil || !t.As.Garden.JSON.Equal(t.Root.Garden.JSON) {
		return nil
	}
	return t.Root.Providers.Settings[t.Source.Provider]
}

// Copy is one place that holds a token. Each goes stale alone, so each is judged and renewed by itself; those that
// fall due together share one reading of their source.
type Copy struct {
	// ID is the subject of its events, and Name words it, as in "user dev".
	ID, Name string
	Token    *Token
	// Credential is what it holds now. Info dates that, and Hints are what holds for any token from its source.
	Credential credential.Credential
	Info       credential.Info
	Hints      credential.Hints
	// Rule is nil unless unwilt.yaml names it.
	Rule *config.Renewal
	// TriedAt are the clusters that must accept a new token, and ContextIDs the contexts whose probes bear on it.
	TriedAt    []*kube.Cluster
	ContextIDs []string
	// Place is nil for a kubeconfig's user, which is written under kubectl's lock, or else leased.
	Place Place
	// Shown has its place in a chain. ByApply says that only an apply gives it a new token.
	Shown   report.Copy
	ByApply bool
}

// Place is what is particular to a kind of copy.
type Place interface {
	// Symptom returns the finding for a token of which this is to be said, such as "expired 2 min ago". It is an
	// error once the token is dead, unless it is given as a warning.
	Symptom(trouble string) report.Finding
	// Obstacle says why a new token could not be put there, or is empty.
	Obstacle() string
	// Put keeps a token that has been tried.
	Put(ctx context.Context, dir statedir.Dir, fresh Fresh) error
}

// Fresh is a new token from a source in state.
type Fresh struct {
	Token         secret.Value
	At, ExpiresAt time.Time
	// Minted has what was read with it.
	Minted terraform.Minted
}

// Fingerprint identifies the copy's present credential.
func (c *Copy) Fingerprint() secret.Fingerprint { return c.Credential.Fingerprint() }

// Verdict judges a copy's present credential.
func (s *Snapshot) Verdict(c *Copy) credential.Verdict { return s.Judge(c, c.Credential, c.Info) }

// Judge gives the verdict on a credential in a copy's place.
func (s *Snapshot) Judge(c *Copy, held credential.Credential, info credential.Info) credential.Verdict {
	return credential.Judge(held, info, s.Memory.Evidence(held, s.Time, c.ContextIDs...), s.Time)
}

// SourceHints returns what is known of the life of any token from a source, which may be nil.
func (s *Snapshot) SourceHints(r *Root, source *terraform.Source) credential.Hints {
	if source == nil {
		return credential.Hints{}
	}
	longest := source.Longest(r.Providers.Settings[source.Provider], r.Getenv(s.Environ))
	return credential.Hints{Lifetime: source.Lifetime, Longest: longest}
}
