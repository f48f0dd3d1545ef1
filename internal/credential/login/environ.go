package login

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// This file says which of a shell's variables decide who a cloud's tool acts as.

// choosers are the starts of the names of the variables by which the known tools choose an account.
var choosers = []string{
	"AWS_", "CLOUDSDK_", "GOOGLE_", "AZURE_", "AAD_", "ARM_", "DIGITALOCEAN_", "HOME=", "XDG_CONFIG_HOME=",
}

// fileNamers are the ends of the names of those that hold a path.
var fileNamers = []string{"_FILE", "_CONFIG", "_CREDENTIALS", "_DIR", "_BUNDLE"}

// volatile are the variables that a shell or a client sets for each command.
var volatile = []string{"PWD", "OLDPWD", "SHLVL", "_", "KUBERNETES_EXEC_INFO"}

func choosing(environ []string) []string {
	return slices.DeleteFunc(Steady(environ), func(pair string) bool {
		return !slices.ContainsFunc(choosers, func(start string) bool { return strings.HasPrefix(pair, start) })
	})
}

// Steady returns an environment in order, without what differs from one command to the next.
func Steady(environ []string) []string {
	values := map[string]string{}
	for _, pair := range environ {
		if name, _, _ := strings.Cut(pair, "="); !slices.Contains(volatile, name) {
			values[name] = pair
		}
	}
	return slices.Sorted(maps.Values(values))
}

// SameAccounts reports whether two shells choose the same accounts.
func SameAccounts(a, b []string) bool { return slices.Equal(choosing(a), choosing(b)) }

// Portable reports whether the program is a known plugin that never prompts, and that acts as the same user in
// any folder. Only such a one may be run away from its client.
func (c Caller) Portable() bool {
	relative := func(word string) bool {
		name, value, _ := strings.Cut(word, "=")
		namesFile := slices.ContainsFunc(fileNamers, func(end string) bool { return strings.HasSuffix(name, end) })
		return namesFile && value != "" && !filepath.IsAbs(value) && !strings.HasPrefix(value, "~")
	}
	return c.Session().Silent && !slices.ContainsFunc(choosing(slices.Concat(c.Environ, c.Env)), relative)
}
