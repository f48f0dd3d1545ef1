package main

import (
	"context"
	"log/slog"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
)

// serviceFlags are the flags that watch and up share.
type serviceFlags struct {
	listen        string
	poll, observe bool
}

func (f *serviceFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.listen, "listen", "",
		"the dashboard's `ADDR` (default "+sidecar.DefaultAddress+", or a free port if that is taken)")
	cmd.Flags().BoolVar(&f.poll, "poll", false, "use no file events, only polling")
	cmd.Flags().BoolVar(&f.observe, "observe", false, "repair nothing")
}

// argv returns the command line that runs another of unwilt's commands with these flags.
func (f *serviceFlags) argv(p *project.Project, command string) []string {
	args := []string{p.Executable, command, "--project", p.Paths.Project, "--env", p.Environment, "--listen", f.listen}
	if f.poll {
		args = append(args, "--poll")
	}
	if f.observe {
		args = append(args, "--observe")
	}
	return args
}

func (a *app) watch() *cobra.Command {
	var flags serviceFlags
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
			return sidecar.Watch(ctx, p, sidecar.ServiceOptions{
				Listen: flags.listen, Poll: flags.poll, Observe: flags.observe, Version: buildVersion(), Log: log,
				Ready: func(url string) { log.Info("Watching " + p.Paths.Project + ". Dashboard: " + url) },
			})
		}),
	}
	flags.add(cmd)
	return cmd
}
