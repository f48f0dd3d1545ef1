package login

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/unwilt/unwilt/internal/report"
)

// Caller is a program that uses a login: an exec plugin, a renewal command or Terraform. Its zero value knows nothing,
// and reads no file.
type Caller struct {
	// Args is its command line, if that says something of the login.
	Args []string
	// Environ is unwilt's environment. Env is what is set for this program alone, and so not in the person's shell.
	Environ, Env []string
	Paths        report.Paths
	// printed is what it said of its login, if that is known.
	printed string
}

func (c Caller) getenv(name string) string {
	value, _ := lookup(slices.Concat(c.Environ, c.Env), name)
	return value
}

func lookup(env []string, name string) (string, bool) {
	for _, pair := range slices.Backward(env) {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// flag returns the last value that is given under any of these names.
func (c Caller) flag(names ...string) (value string) {
	for i, arg := range c.Args {
		switch name, attached, hasValue := strings.Cut(arg, "="); {
		case !slices.Contains(names, name):
		case hasValue:
			value = attached
		case i+1 < len(c.Args):
			value = c.Args[i+1]
		}
	}
	return value
}

// has reports whether all these words are among the arguments.
func (c Caller) has(words ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(c.Args, word) })
}

// path resolves a name as the program would. It is "" if nothing is known of the caller.
func (c Caller) path(name string) string {
	paths := c.Paths
	if home := c.getenv("HOME"); home != "" {
		paths.Home = home
	}
	if paths.Project == "" || paths.Home == "" && strings.HasPrefix(name, "~") {
		return ""
	}
	return paths.Abs(name)
}

// command words a login command. It starts with those of the variables that only this caller sets, because without
// them the login would go to another folder.
func (c Caller) command(variables []string, words ...string) string {
	var parts []string
	for _, name := range variables {
		if value, set := lookup(c.Env, name); set && value != "" {
			parts = append(parts, name+"="+report.ShellWord(value))
		}
	}
	for _, word := range words {
		parts = append(parts, report.ShellWord(word))
	}
	return strings.Join(parts, " ")
}

// option returns a flag with its value, or nothing if there is no value.
func option(name, value string) []string {
	if value == "" {
		return nil
	}
	return []string{name, value}
}

// settings are the sections of an INI file. Each has what [DEFAULT] sets too, as in the clouds' own programs.
type settings map[string]map[string]string

// readSettings reports false for a file that is there and cannot be parsed.
func readSettings(path string) (settings, bool) {
	// The clouds' programs are written in Python, for which a carriage return ends a line too.
	text := bytes.ReplaceAll(read(path), []byte("\r"), []byte("\n"))
	file, err := ini.LoadSources(ini.LoadOptions{
		InsensitiveKeys: true, SpaceBeforeInlineComment: true, IgnoreContinuation: true,
	}, text)
	sections := settings{}
	if err != nil {
		return sections, false
	}
	for _, section := range file.Sections() {
		// AWS takes `profile "a b"` and `profile  a`.
		name := strings.Join(strings.Fields(strings.NewReplacer(`"`, "", `'`, "").Replace(section.Name())), " ")
		sections[name] = file.Section(ini.DefaultSection).KeysHash()
		maps.Copy(sections[name], section.KeysHash())
	}
	return sections, true
}
