// Package vault keeps refresh tokens, the only secrets that unwilt stores. They are often single-use, so losing
// a rotated one, or spending an old one again, logs the user out. Writers hold the client's credential lock.
package vault

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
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
	}
	if len(c.Spent) > maxSpent {
		c.Spent = slices.Delete(c.Spent, 1, 2) // the first stays: it is the one in state, or in a backup
	}
	return v.write(append(chains, c))
}

func find(chains []chain, token secret.Value) int {
	spent := digest(token)
	return slices.IndexFunc(chains, func(c chain) bool { return c.Current == token.Reveal() || slices.Contains(c.Spent, spent) })
}

// digest needs no key, unlike a fingerprint, so the record outlives the loss of that key.
func digest(token secret.Value) string {
	sum := sha256.Sum256([]byte(token.Reveal()))
	return hex.EncodeToString(sum[:16])
}

func (v Vault) read() ([]chain, error) {
	data, err := textfile.Read(v.path, 16*textfile.MiB)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var file struct {
		Chains []chain `json:"chains"`
	}
	if err == nil && json.Unmarshal(data, &file) != nil {
		err = errors.New("it is damaged; delete it")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", v.path, err)
	}
	return file.Chains, nil
}

func (v Vault) write(chains []chain) error {
	data, _ := json.Marshal(map[string][]chain{"chains": chains[max(0, len(chains)-maxChains):]}) // plain strings
	return statedir.WriteFile(v.path, data)
}
