package secret

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

var secretName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(secretWords + `|kube_?(?:admin_)?config(?:_raw|_yaml|_b(?:ase)?64)?$|` +
		`_keys?(?:_pem|_data|_json|_b(?:ase)?64)?$|(?:^|_)(?:pass|pwd|pw|creds|psk)$`)
})

var wholeUUID = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + uuid + `$`) })

// The last words of names, in the singular.
var (
	// idWords say that a value names something, however random it looks.
	idWords = []string{"id", "uid", "arn", "name", "sha", "commit", "digest", "checksum", "etag", "revision", "version",
		"tag", "image", "bucket", "fingerprint", "thumbprint", "host", "hostname", "fqdn", "domain",
		"release", "rev"}
	// aboutWords say that a value tells where or how a thing is kept, and is not the thing itself.
	aboutWords = []string{"url", "uri", "endpoint", "link", "path", "file", "dir", "namespace", "region", "type", "ttl",
		"length", "count", "enabled", "expiry", "expiration", "at", "in", "issuer", "audience", "policy", "ref",
		"prefix", "suffix", "mount", "location"}
	// labelWords name the other parts of a connection that open nothing.
	labelWords = []string{"database", "dbname", "schema", "user", "username", "server", "port",
		"project", "zone", "engine", "environment"}
	// plainKeys are the kinds of key that open nothing.
	plainKeys = []string{"public", "partition", "hash", "range", "sort", "state", "object", "s3", "tag", "label", "kms"}
)

// IsName reports whether a variable or a flag of this name is likely to hold a secret.
func IsName(name string) bool { return secretName().MatchString(strings.Join(wordsOf(name), "_")) }

// FromEnviron returns the values of the NAME=value pairs whose names suggest a secret, and the passwords inside
// the others.
func FromEnviron(environ []string) []Value {
	var values []Value
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		if namesSecret(name, value) && !isPath(value) && !isFileName(name, value) {
			values = append(values, New(value))
		}
		for _, password := range passwordsIn(value) {
			values = append(values, New(password))
		}
	}
	return values
}

// isFileName is for the variables that hold either a file's name, as in KUBECONFIG=kc.yaml and
// GOOGLE_CREDENTIALS=key.json, or its content, as text or in base64.
func isFileName(name, value string) bool {
	name = strings.Join(wordsOf(name), "")
	either := strings.HasSuffix(name, "kubeconfig") ||
		strings.HasSuffix(name, "credentials") && strings.HasSuffix(value, ".json")
	isText := strings.ContainsAny(value, "\n{") || strings.Contains(value, ": ")
	return either && !isText && !isRandomBase64(value) && len(randomWords(value)) == 0
}

// namesSecret is IsName, less the names such as secret_name or token_url, which only refer to a secret.
func namesSecret(name, value string) bool {
	if !IsName(name) {
		return false
	}
	words := wordsOf(name)
	last := lastWord(words)
	switch {
	case last == "key" && len(words) > 1 && slices.Contains(plainKeys, words[len(words)-2]):
		return false
	case slices.Contains(idWords, last) || slices.Contains(aboutWords, last):
		// The secret_id of a Vault AppRole is the secret itself.
		return wholeUUID().MatchString(value) || len(randomWords(value)) > 0
	default:
		return true
	}
}

func namesID(name string) bool { return slices.Contains(idWords, lastWord(wordsOf(name))) }

// namesLabel reports whether a value of this name says which thing is meant, or where it is.
func namesLabel(name string) bool {
	last := lastWord(wordsOf(name))
	return !IsName(name) && slices.Contains(slices.Concat(idWords, aboutWords, labelWords), last)
}

func lastWord(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return strings.TrimSuffix(words[len(words)-1], "s")
}

// wordsOf splits snake_case, kebab-case and camelCase into lower-case words.
func wordsOf(name string) []string {
	var spaced strings.Builder
	var last rune
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		last = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !isAlphanumeric(r) })
}
