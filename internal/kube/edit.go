package kube

import (
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"

	sigsyaml "sigs.k8s.io/yaml"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// Field is one value to set in one entry.
type Field struct {
	list, name string
	path       []string
	value      secret.Value
}

func (u *User) field(value secret.Value, path ...string) Field {
	return Field{"users", u.Name, append([]string{"user"}, path...), value}
}

func (c *Cluster) field(value secret.Value, key string) Field {
	return Field{"clusters", c.Name, []string{"cluster", key}, value}
}

func encoded(data string) secret.Value {
	return secret.New(base64.StdEncoding.EncodeToString([]byte(data)))
}

// Set returns the fields that give the user the parts that c has.
func (u *User) Set(c credential.Credential) ([]Field, error) {
	var fields []Field
	if !c.Token.Empty() && !c.Token.Equal(u.Credential.Token) {
		switch {
		case u.OIDC != nil:
			fields = append(fields, u.field(c.Token, "auth-provider", "config", "id-token"))
		case u.entry.TokenFile != "":
			return nil, errNotInline
		default:
			fields = append(fields, u.field(c.Token, "token"))
		}
	}
	if !c.Certificate.Empty() && !c.Certificate.Equal(u.Credential.Certificate) {
		if u.entry.ClientCertificate != "" || u.entry.ClientKey != "" {
			return nil, errNotInline
		}
		fields = append(fields,
			u.field(encoded(c.Certificate.Reveal()), "client-certificate-data"),
			u.field(encoded(c.Key.Reveal()), "client-key-data"))
	}
	return fields, nil
}

// Clear returns the fields that empty the user's token, certificate, key and oidc id-token. An oidc refresh token
// stays, since it goes only to its issuer. It fails for a user who would still present something.
func (u *User) Clear() ([]Field, error) { return u.Replace(credential.Credential{}) }

// Replace is Set, and also empties the parts that c lacks, so that nothing is left of the old credential. It fails
// as Clear does.
func (u *User) Replace(c credential.Credential) ([]Field, error) {
	if err := u.checkReplaceable(); err != nil {
		return nil, err
	}
	var fields []Field
	put := func(old, value secret.Value, path ...string) {
		if !old.Equal(value) {
			fields = append(fields, u.field(value, path...))
		}
	}
	token := c.Token
	if u.OIDC != nil {
		put(u.Credential.Token, token, "auth-provider", "config", "id-token")
		token = secret.Value{}
	}
	put(secret.New(u.entry.Token), token, "token")
	put(encoded(u.Credential.Certificate.Reveal()), encoded(c.Certificate.Reveal()), "client-certificate-data")
	put(encoded(u.Credential.Key.Reveal()), encoded(c.Key.Reveal()), "client-key-data")
	return fields, nil
}

func (u *User) checkReplaceable() error {
	switch e := u.entry; {
	case e.TokenFile != "" || e.ClientCertificate != "" || e.ClientKey != "":
		return errNotInline
	case e.Exec != nil || u.Provider != "" && u.OIDC == nil:
		return errors.New("the entry gets its credential from a plugin")
	case e.Username != "" || e.Password != "":
		return errors.New("the entry has a password")
	default:
		return nil
	}
}

// SetRefreshToken returns the field that gives an oidc user a refresh token.
func (u *User) SetRefreshToken(token secret.Value) Field {
	return u.field(token, "auth-provider", "config", "refresh-token")
}

// Move returns the fields that point the cluster at a server and a CA. An empty one stays as it is.
func (c *Cluster) Move(server string, ca []byte) ([]Field, error) {
	var fields []Field
	if server != "" && server != c.Server {
		fields = append(fields, c.field(secret.New(server), "server"))
	}
	if len(ca) > 0 && identify("", ca).CA != c.Identity.CA {
		if c.entry.CertificateAuthority != "" {
			return nil, errors.New("the cluster keeps its CA in another file, and unwilt writes only kubeconfigs")
		}
		if !c.entry.InsecureSkipTLSVerify { // clients refuse a CA beside it
			fields = append(fields, c.field(encoded(string(ca)), "certificate-authority-data"))
		}
	}
	return fields, nil
}

// Apply returns data with the fields set and every other byte as it was. It reads its own result back as
// kubectl would, and refuses if anything else came out changed.
func Apply(data []byte, fields []Field) ([]byte, error) {
	text, encoding := textfile.Decode(data), textfile.EncodingOf(data)
	if again, err := encoding.Encode(text); err != nil || !slices.Equal(again, data) {
		return nil, errors.New("it has bytes that are not valid in its encoding")
	}
	for _, f := range fields {
		edited, err := splice(string(text), f)
		if err == nil {
			err = verify(text, []byte(edited), f)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot set %s of %s: %w", f.path[len(f.path)-1], f.name, err)
		}
		text = []byte(edited)
	}
	return encoding.Encode(text)
}

// tree is a YAML mapping as kubectl's parser gives it, with aliases and merges expanded.
type tree = map[string]any

var errUnsafeEdit = errors.New(
	"the change would alter more than that value; write the entry out in full, without YAML anchors")

func verify(before, after []byte, f Field) error {
	var want, got tree
	if sigsyaml.Unmarshal(before, &want) != nil || sigsyaml.Unmarshal(after, &got) != nil {
		return errUnsafeEdit
	}
	setIn(entryIn(want, f.list, f.name), f.path, f.value.Reveal())
	if reflect.DeepEqual(want, got) {
		return nil
	}
	// Users that share the value through an anchor follow it, which is safe only on the same cluster.
	file, err := Parse("", before)
	if err != nil || f.list != "users" {
		return errUnsafeEdit
	}
	for _, name := range file.UserNames() {
		wanted, value := entryIn(want, f.list, name), f.value.Reveal()
		followed := getIn(wanted, f.path) != value && getIn(entryIn(got, f.list, name), f.path) == value
		if followed && sameClusters(file, f.name, name) {
			setIn(wanted, f.path, value)
		}
	}
	if !reflect.DeepEqual(want, got) {
		return errUnsafeEdit
	}
	return nil
}

// sameClusters reports whether every context of the other user is on the first user's cluster.
func sameClusters(f *File, user, other string) bool {
	own := f.ClusterOf(user, Identity{})
	for _, name := range f.index().contextsOf[other] {
		theirs := f.clusterIn(name)
		if own == nil || theirs == nil || theirs.Identity != own.Identity {
			return false
		}
	}
	return true
}

func entryIn(top tree, list, name string) tree {
	items, _ := top[list].([]any)
	for _, item := range items {
		if entry, ok := item.(tree); ok && entry["name"] == name {
			return entry
		}
	}
	return tree{}
}

func getIn(t tree, path []string) string {
	for _, key := range path[:len(path)-1] {
		t, _ = t[key].(tree)
	}
	value, _ := t[path[len(path)-1]].(string)
	return value
}

func setIn(t tree, path []string, value string) {
	for _, key := range path[:len(path)-1] {
		next, ok := t[key].(tree)
		if !ok {
			next = tree{}
			t[key] = next
		}
		t = next
	}
	t[path[len(path)-1]] = value
}
