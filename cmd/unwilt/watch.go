package main

import (
	"context"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/system/command"
)

// addServiceFlags adds the flags that watch and up share.
func addServiceFlags(cmd *cobra.Command, f *sidecar.Flags) {
	cmd.Flags().StringVar(&f.Listen, "listen", "",
		"the dashboard's `ADDR` (default: its last port, else "+sidecar.DefaultAddress+", else a free one)")
	cmd.Flags().BoolVar(&f.Poll, "poll", false, "use no file events, only polling")
	cmd.Flags().BoolVar(&f.Observe, "observe", false, "repair nothing")
}

// serviceArgv returns the command line that runs another of unwilt's commands with a service's flags.
func serviceArgv(p *project.Project, command string, f sidecar.Flags) []string {
	args := []string{p.Executable, command, "--project", p.Paths.Project, "--env", f.Environment, "--listen", f.Listen}
	if f.Poll {
		args = append(args, "--poll")
	}
	if f.Observe {
		args = append(args, "--observe")
	}
	return args
}

func (a *app) watch() *cobra.Command {
	var flags sidecar.Flags
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Run the service in the foreground",
		Long: `Watch the project, repair what goes stale, and serve the dashboard, until interrupted.
With UNWILT_LOG_FORMAT=json, it logs one JSON object a line.`,
		Example: `  unwilt watch
  unwilt watch --observe --listen 127.0.0.1:8080`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			if p.Getenv("GOGC") == "" {
				debug.SetGCPercent(50) // it runs all day, mostly idle
			}
			log := slog.New(term.NewLogHandler(a.out))
			if p.Getenv("UNWILT_LOG_FORMAT") == "json" {
				log = slog.New(slog.NewJSONHandler(term.JSONLines(a.out), nil))
			}
			// A renewal's program may have started it, as a client of the gateway. It is no part of that renewal.
			p.Environ = slices.DeleteFunc(p.Environ, func(pair string) bool {
				return strings.HasPrefix(pair, command.NestedVariable+"=")
			})
			flags.Environment = p.Environment
			return sidecar.Watch(ctx, p, sidecar.ServiceOptions{
				Flags: flags, Version: buildVersion(), Log: log,
				Ready: func(url string) { log.Info("Watching " + p.Paths.Project + ". Dashboard: " + url) },
			})
		}),
	}
	addServiceFlags(cmd, &flags)
	return cmd
}
