package main

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/prompt"
	"github.com/unwilt/unwilt/internal/project"
)

func (a *app) shellInit() *cobra.Command {
	return &cobra.Command{
		Use:   "shell-init SHELL",
		Short: "Print a prompt hook for bash, zsh or fish",
		Long: `Print a hook that says, once and above the prompt, when something in the project needs you. It also exports
UNWILT_KUBECONFIG in a project with a live kubeconfig. It reads what the service reports, and starts no program.`,
		Example: `  eval "$(unwilt shell-init bash)"    # in ~/.bashrc
  eval "$(unwilt shell-init zsh)"     # in ~/.zshrc
  unwilt shell-init fish | source     # in ~/.config/fish/config.fish`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: prompt.Shells,
		RunE: a.inProject(func(_ context.Context, p *project.Project, args []string) error {
			hook, err := prompt.Hook(strings.Join(args, ""), p.State.Notices(), p.Now())
			if err != nil {
				return err
			}
			_, err = io.WriteString(os.Stdout, hook)
			return err
		}),
	}
}
