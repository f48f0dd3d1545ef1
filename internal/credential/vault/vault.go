// Package vault keeps refresh tokens and leases under secrets/. Refresh tokens are often single-use, so losing a
// rotated one, or spending an old one again, logs the user out. Writers hold the credential's lock.
package vault

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	maxChains = 20
	maxSpent  = 500
)

// Vault is the refresh tokens of one client at one issuer.
type Vault struct{ path string }

// chain is one login: its present refresh token, and digests of those it replaced.
type chain struct {
	// Name is set for a login made with `unwilt login`, whose token is in no kubeconfig.
	Name    string   `json:"name,omitempty"`
	Current string   `json:"current"`
	Spent   []string `json:"spent,omitempty"`
	Doubt   Doubt    `json:"doubt,omitzero"`
}

// Doubt records that a refresh token was presented and no answer came, so it may have been spent.
type Doubt struct {
	Times int       `json:"times"`
	At    time.Time `json:"at"`
}

// Key names a client at an issuer, for its vault and its lock.
func Key(issuer, clientID string) string { return "client " + issuer + " " + clientID }

// Open returns the vault for a Key. It touches nothing.
func Open(dir statedir.Dir, key string) Vault {
	return Vault{filepath.Join(dir.Secrets(), statedir.Name(key)+".json")}
}

// Latest returns the token that has replaced token, or token itself.
func (v Vault) Latest(token secret.Value) secret.Value {
	chains, _ := v.read() // with no record, the file's token is the best there is
	if i := find(chains, token); i >= 0 {
		return secret.New(chains[i].Current)
	}
	return token
}

// Named returns the token of a login made with Login, or an empty value.
func (v Vault) Named(name string) secret.Value {
	chains, _ := v.read()
	if i := slices.IndexFunc(chains, func(c chain) bool { return c.Name == name }); i >= 0 {
		return secret.New(chains[i].Current)
	}
	return secret.Value{}
}

// Login records the token of a new login.
func (v Vault) Login(name string, token secret.Value) error {
	chains, err := v.read()
	if err != nil {
		return err
	}
	chains = slices.DeleteFunc(chains, func(c chain) bool { return c.Name == name })
	return v.write(append(chains, chain{Name: name, Current: token.Reveal()}))
}

// Logout forgets a login made with Login.
func (v Vault) Logout(name string) error {
	chains, err := v.read()
	named := func(c chain) bool { return c.Name == name }
	if err != nil || !slices.ContainsFunc(chains, named) {
		return err
	}
	return v.write(slices.DeleteFunc(chains, named))
}

// Doubt returns what is not known of a token's fate.
func (v Vault) Doubt(token secret.Value) Doubt {
	chains, _ := v.read()
	if i := find(chains, token); i >= 0 {
		return chains[i].Doubt
	}
	return Doubt{}
}

// SetDoubt records what is not known of the fate of a token that Rotate has recorded.
func (v Vault) SetDoubt(token secret.Value, doubt Doubt) error {
	chains, err := v.read()
	i := find(chains, token)
	if err != nil || i < 0 || chains[i].Doubt == doubt {
		return err
	}
	chains[i].Doubt = doubt
	return v.write(chains)
}

// Rotate records that next replaces spent. With both the same, it proves that the vault can be written.
func (v Vault) Rotate(spent, next secret.Value) error {
	chains, err := v.read()
	if err != nil {
		return err
	}
	var c chain
	if i := find(chains, spent); i >= 0 {
		c = chains[i]
		chains = slices.Delete(chains, i, i+1)
	}
	c.Current = next.Reveal()
	if !spent.Equal(next) {
		c.Spent = append(c.Spent, digest(spent))
		c.Doubt = Doubt{}
	}
	if len(c.Spent) > maxSpent {
		c.Spent = slices.Delete(c.Spent, 1, 2) // the first stays: it is the one in state, or in a backup
	}
	return v.write(append(chains, c))
}

func find(chains []chain, token secret.Value) int {
	spent := digest(token)
	return slices.IndexFunc(chains, func(c chain) bool {
		return c.Current == token.Reveal() || slices.Contains(c.Spent, spent)
	})
}

// digest needs no key, unlike a fingerprint, so the record outlives the loss of that key.
func digest(token secret.Value) string {
	sum := sha256.Sum256([]byte(token.Reveal()))
	return hex.EncodeToString(sum[:16])
}

// file is a vault's content.
type file struct {
	Chains []chain `json:"chains"`
}

func (v Vault) read() ([]chain, error) {
	var f file
	if err := statedir.ReadJSON(v.path, &f); err != nil {
		return nil, err
	}
	return f.Chains, nil
}

// write forgets the oldest chains beyond maxChains, but no login made with Login, whose token is nowhere else.
func (v Vault) write(chains []chain) error {
	excess := len(chains) - maxChains
	var kept []chain
	for i, c := range chains {
		if i >= excess || c.Name != "" {
			kept = append(kept, c)
		}
	}
	return statedir.WriteJSON(v.path, file{kept})
}
