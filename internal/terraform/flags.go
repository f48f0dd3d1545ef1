package terraform

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/unwilt/unwilt/internal/report"
)

// This file reads the flags that a shell gives to Terraform through TF_CLI_ARGS. A run inherits only those that it
// names, since others would have it write a file or change state.

const flagsVariable = "TF_CLI_ARGS"

// inheritance is which flags a run takes from those that the shell has for one of Terraform's commands.
type inheritance struct {
	command string
	// valued are the flags that take a value, and switches those that do not.
	valued, switches []string
}

var (
	variableFlags = []string{"var", "var-file"}
	scopeFlags    = slices.Concat(variableFlags, []string{"target", "exclude", "replace"})

	variablesOnly = inheritance{command: "plan", valued: variableFlags}
	likePlan      = inheritance{"plan", scopeFlags, []string{"destroy"}}
	likeApply     = inheritance{"apply", scopeFlags, []string{"destroy", "refresh", "refresh-only"}}
	likeInit      = inheritance{"init", []string{"backend-config", "plugin-dir", "lockfile"}, []string{"upgrade"}}
)

// flags returns each as one word, in the order in which Terraform puts them.
func (in inheritance) flags(env []string) ([]string, error) {
	var flags []string
	for _, variable := range []string{flagsVariable + "_" + in.command, flagsVariable} {
		words, err := shellwords.Parse(valueIn(env, variable))
		if err != nil {
			return nil, fmt.Errorf("%s cannot be split into flags: %w", variable, err)
		}
		for i, word := range words {
			name, _, attached := strings.Cut(strings.TrimLeft(word, "-"), "=")
			switch valued := slices.Contains(in.valued, name); {
			case !strings.HasPrefix(word, "-"):
			case valued && !attached && i+1 < len(words):
				flags = append(flags, "-"+name+"="+words[i+1])
			case valued || slices.Contains(in.switches, name):
				flags = append(flags, "-"+strings.TrimLeft(word, "-"))
			}
		}
	}
	return flags, nil
}

func valueIn(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

// flagsFor returns the variable that gives flags to a command. They may hold secrets, which a command line would show.
func flagsFor(command string, flags []string) string {
	words := make([]string, len(flags))
	for i, flag := range flags {
		words[i] = report.ShellWord(flag)
	}
	return flagsVariable + "_" + command + "=" + strings.Join(words, " ")
}

// ShellVariables returns the variable files that TF_CLI_ARGS gives to a plan or an apply of the root, and the
// variables that it sets, as TF_VAR_NAME=VALUE.
func (r Root) ShellVariables(environ []string) (files, pairs []string) {
	for _, in := range []inheritance{likePlan, likeApply} {
		flags, _ := in.flags(r.Environ(environ)) // a plan says what is wrong with them
		for _, flag := range flags {
			if path, found := strings.CutPrefix(flag, "-var-file="); found && !slices.Contains(files, r.abs(path)) {
				files = append(files, r.abs(path))
			}
			if pair, found := strings.CutPrefix(flag, "-var="); found {
				pairs = append(pairs, "TF_VAR_"+pair)
			}
		}
	}
	return files, pairs
}
