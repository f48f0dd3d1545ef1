package main

import (
	"context"
	"errors"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/system/daemon"
)

func (a *app) open() *cobra.Command {
	return &cobra.Command{
		Use:     "open",
		Short:   "Print the dashboard's address, and open it in a browser",
		Example: "  unwilt open",
		Args:    cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			url, err := newClient(p).Dashboard(ctx)
			if errors.Is(err, daemon.ErrGone) {
				return errors.New("the service is not running; start it with `unwilt up`")
			} else if err != nil {
				return err
			}
			a.out.Say(url)
			opener := "xdg-open"
			if runtime.GOOS == "darwin" {
				opener = "open"
			}
			// In a dev container, BROWSER is the editor's helper, which also forwards the port.
			for _, program := range []string{p.Getenv("BROWSER"), opener} {
				if program != "" && exec.Command(program, url).Start() == nil {
					return nil
				}
			}
			a.errOut.Say("No browser could be started; open that address yourself.")
			return nil
		}),
	}
}
