package secret

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// shortest keeps a "secret" such as 1 or true from blanking out ordinary words.
const shortest = 6

const secretWords = `token|secret|passw(?:or)?d|passphrase|credential|signature|(?:api|access|private|auth|client)[-_]?key`

// The first group of each pattern stays; the rest of the match is the secret.
var patterns = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		regexp.MustCompile(`()-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?`),
		regexp.MustCompile(`()eyJ[\w-]{6,}\.[\w-]+\.[\w-]*`),
		regexp.MustCompile(`()(?:ya29\.|k8s-aws-v1\.|sha256~|whsec_|do[opr]_v1_|gh[pousr]_|kubeconfig-u[\w-]*:)[\w.~+/=-]{4,}`),
		regexp.MustCompile(`(://[^/\s:@]*:)[^/\s@]+@`),
		regexp.MustCompile(`(?i)(\b(?:bearer|basic) )[\w.~+/=-]{16,}`),
		regexp.MustCompile(`(?i)([?&](?:key|sig|code)=)[^\s&"']+`),
		regexp.MustCompile(`(?i)((?:` + secretWords + `)\w*(?:\\?["']\s*[=:]\s*|\s*=\s*)\\?["']?)[^\s&"'\\#,]{6,}`),
		regexp.MustCompile(`(?i)((?:` + secretWords + `)\w*:? +["']?)[^\s"'#:]*\d[^\s"'#:]{7,}`),
	}
})

var longWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Za-z0-9+_=-]{24,}`) })

var secretName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + secretWords + `|kube_?config(?:_raw|_yaml|_b(?:ase)?64)?$|_key$|_pass$`)
})

// Hide replaces the known values in text by their fingerprints.
func Hide(text string, known ...Value) string {
	known = slices.SortedFunc(slices.Values(known), func(a, b Value) int {
		return cmp.Compare(len(b.Reveal()), len(a.Reveal()))
	})
	for _, v := range known {
		if s := strings.TrimSpace(v.Reveal()); len(s) >= shortest && strings.Contains(text, s) {
			text = strings.ReplaceAll(text, s, v.String())
		}
	}
	return text
}

// Redact is Hide, and also replaces whatever looks like a token, a key or a password. It is for text that
// another program wrote.
func Redact(text string, known ...Value) string {
	text = Hide(text, known...)
	for _, p := range patterns() {
		text = p.ReplaceAllStringFunc(text, func(match string) string {
			kept := ""
			if groups := p.FindStringSubmatch(match); groups != nil {
				kept = groups[1]
			}
			return kept + New(match[len(kept):]).String()
		})
	}
	return longWord().ReplaceAllStringFunc(text, func(word string) string {
		if looksRandom(word) {
			return New(word).String()
		}
		return word
	})
}

// looksRandom tells generated text from a long name: names seldom switch between letters, digits and case.
func looksRandom(word string) bool {
	switches, last := 0, 0
	for _, r := range word {
		class := 0
		switch {
		case unicode.IsDigit(r):
			class = 1
		case unicode.IsUpper(r):
			class = 2
		case unicode.IsLower(r):
			class = 3
		}
		if class != 0 && last != 0 && class != last && (last != 2 || class != 3) {
			switches++
		}
		last = class
	}
	return switches*5 >= len(word)
}

// IsName reports whether a variable or an output of this name is likely to hold a secret.
func IsName(name string) bool { return secretName().MatchString(name) }

// FromEnviron returns the values of the NAME=value pairs whose names suggest a secret.
func FromEnviron(environ []string) []Value {
	var values []Value
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		if IsName(name) && !strings.HasPrefix(value, "/") {
			values = append(values, New(value))
		}
	}
	return values
}
