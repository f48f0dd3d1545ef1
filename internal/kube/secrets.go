package kube

import (
	"encoding/base64"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/unwilt/unwilt/internal/system/secret"
)

// Secrets returns every secret in the file, and in the files that it names, for a [secret.Filter].
func (f *File) Secrets() []secret.Value {
	var values []secret.Value
	for _, name := range f.UserNames() {
		values = append(values, f.Users[name].Secrets()...)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Clusters)) {
		if c := f.Clusters[name]; c.entry != nil {
			values = append(values, wrap(passwordOf(c.Server), passwordOf(c.entry.ProxyURL))...)
		}
	}
	return values
}

// Secrets returns every secret of the entry, also those that clients would ignore.
func (u *User) Secrets() []secret.Value {
	values := wrap(u.Credential.Token.Reveal(), u.Credential.Key.Reveal())
	if u.entry == nil {
		return values
	}
	if u.entry.Token != u.Credential.Token.Reveal() {
		values = append(values, wrap(u.entry.Token)...)
	}
	values = append(values, wrap(u.entry.Password, base64.StdEncoding.EncodeToString(u.entry.ClientKeyData))...)
	if provider := u.entry.AuthProvider; provider != nil {
		for _, key := range slices.Sorted(maps.Keys(provider.Config)) {
			// The gcp provider's token-key and expiry-key are JSON paths.
			if value := provider.Config[key]; !strings.HasPrefix(value, "{.") {
				values = append(values, secret.FromEnviron([]string{key + "=" + value})...)
			}
		}
	}
	if exec := u.entry.Exec; exec != nil {
		for _, v := range exec.Env {
			values = append(values, secretsOfVariable(v.Name, v.Value)...)
		}
		values = append(values, secretsOfArgs(exec.Args)...)
	}
	return values
}

// plainVariable matches the variables that choose an account or a place. Messages need their values.
var plainVariable = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:^|_)(?:profile|region|zone|location|project|cluster|context|namespace|name|arn|` +
		`environment|endpoints?|host|url|proxy|path|home|dir|file|config|kubeconfig|lang|mode|method|output|level)$`)
})

// secretsOfVariable takes a plugin's variable for a secret unless it is known to be something else.
func secretsOfVariable(name, value string) []secret.Value {
	values := secret.FromEnviron([]string{name + "=" + value})
	isPath := strings.HasPrefix(value, "/") && secret.Why("", secret.New(value)) == ""
	if !isPath && (!plainVariable().MatchString(name) || secret.Why(name, secret.New(value)) != "") {
		values = append(values, wrap(value)...)
	}
	return values
}

// secretsOfArgs returns the values of flags such as --client-secret, and the arguments that look secret.
func secretsOfArgs(args []string) []secret.Value {
	var values []secret.Value
	flag := ""
	for _, arg := range args {
		value := arg
		if strings.HasPrefix(arg, "-") {
			var attached bool
			if flag, value, attached = strings.Cut(arg, "="); !attached {
				continue
			}
		}
		values = append(values, secret.FromEnviron([]string{flag + "=" + value})...)
		if secret.Why("", secret.New(value)) != "" {
			values = append(values, secret.New(value))
		}
		flag = ""
	}
	return values
}

func passwordOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		if strings.Contains(address, "@") {
			return address
		}
		return ""
	}
	password, _ := u.User.Password()
	return password
}

// wrap leaves out the empty texts.
func wrap(texts ...string) []secret.Value {
	var values []secret.Value
	for _, text := range texts {
		if text != "" {
			values = append(values, secret.New(text))
		}
	}
	return values
}
