package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
)

// complete offers names from the project. Like a prompt, it starts no program.
func (a *app) complete(namesIn func(*snapshot.Snapshot) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		p, err := project.Find(a.dir, "", os.Environ())
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		pass, err := lookOffline(cmd.Context(), p)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		// Completion scripts evaluate what they are given, so a name that a shell would need quoted is left out.
		names := slices.DeleteFunc(namesIn(pass.Snapshot), func(name string) bool { return report.ShellWord(name) != name })
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}

// addCompletions completes --env, --context and the user of login.
func (a *app) addCompletions(root *cobra.Command) {
	// Each call fails only for a flag that does not exist.
	_ = root.RegisterFlagCompletionFunc("env", a.complete((*snapshot.Snapshot).Environments))
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "credential":
			_ = cmd.RegisterFlagCompletionFunc("context", a.complete(contextNames))
		case "login":
			cmd.ValidArgsFunction = a.complete(loginNames)
		}
	}
}

func contextNames(s *snapshot.Snapshot) (names []string) {
	for _, c := range s.Contexts {
		names = append(names, c.Name)
	}
	return names
}

func loginNames(s *snapshot.Snapshot) (names []string) {
	for _, e := range s.Entries {
		if e.CanLogin() {
			names = append(names, e.User.Name)
		}
	}
	return names
}
