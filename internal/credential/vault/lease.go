package vault

import (
	"os"
	"path/filepath"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Lease is a credential that was renewed while its kubeconfig could not be written.
type Lease struct {
	Credential credential.Credential
	// Cluster is the one that it was got for, and the only one that it may go to.
	Cluster kube.Identity
	At      time.Time
	// over is a digest of the file's credential at the time.
	over string
}

type savedLease struct {
	Token       string        `json:"token,omitempty"`
	Certificate string        `json:"certificate,omitempty"`
	Key         string        `json:"key,omitempty"`
	Cluster     kube.Identity `json:"cluster"`
	At          time.Time     `json:"at"`
	Over        string        `json:"over"`
}

// EntryKey names a user of the kubeconfig whose path, with symlinks followed, is given.
func EntryKey(realPath, user string) string { return "entry " + realPath + " " + user }

// LeasePath returns where the lease for an EntryKey is.
func LeasePath(dir statedir.Dir, key string) string {
	return filepath.Join(dir.Secrets(), "lease-"+statedir.Name(key)+".json")
}

// ReadLease returns the lease at path, or zero. One that cannot be read is renewed again.
func ReadLease(path string) Lease {
	var s savedLease
	if statedir.ReadJSON(path, &s) != nil {
		return Lease{}
	}
	c := credential.Credential{Token: secret.New(s.Token), Certificate: secret.New(s.Certificate), Key: secret.New(s.Key)}
	return Lease{Credential: c, Cluster: s.Cluster, At: s.At, over: s.Over}
}

// SaveLease keeps a lease that stands in for the credential that the file has.
func SaveLease(path string, l Lease, inFile credential.Credential) error {
	c := l.Credential
	return statedir.WriteJSON(path, savedLease{
		Token: c.Token.Reveal(), Certificate: c.Certificate.Reveal(), Key: c.Key.Reveal(),
		Cluster: l.Cluster, At: l.At, Over: credentialDigest(inFile),
	})
}

// DropLease removes the lease at path, once the file has a newer credential.
func DropLease(path string) { _ = os.Remove(path) } // one that stays no longer Replaces the file's

// Replaces reports whether the lease is to be used in place of the file's credential. It ends when the file gets
// another credential, or another cluster.
func (l Lease) Replaces(inFile credential.Credential, cluster *kube.Cluster) bool {
	return !l.Credential.Empty() && cluster != nil && l.Cluster == cluster.Identity && l.over == credentialDigest(inFile)
}

func credentialDigest(c credential.Credential) string {
	return digest(secret.New(c.Token.Reveal() + c.Certificate.Reveal()))
}
