package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/variables"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/system/child"
	"github.com/unwilt/unwilt/internal/system/words"
)

// The exit codes that a shell has for a program that it cannot start.
const (
	exitNotRunnable = 126
	exitNotFound    = 127
)

// changeInterval is how often a program's values are asked for again.
const changeInterval = time.Second

func (a *app) run() *cobra.Command {
	var restart bool
	cmd := &cobra.Command{
		Use:   "run [--restart] -- COMMAND [ARGUMENT...]",
		Short: "Run a program with outputs and the live kubeconfig as variables",
		Long: `Run a program with the variables that "unwilt env" prints. It gets your input and signals, and its
exit code is this command's.

With --restart it is started again whenever one of its values changes, as when a token is renewed: it and its
children get SIGTERM, and SIGKILL after ten seconds. That starts the service, if it is not running.`,
		Example: `  unwilt run -- ./scripts/migrate.sh
  unwilt run --restart -- npm run dev`,
		Args: cobra.MinimumNArgs(1),
		RunE: a.inProject(func(ctx context.Context, p *project.Project, args []string) error {
			path, err := exec.LookPath(args[0])
			if err != nil {
				return notStarted(err)
			}
			if restart {
				return a.runAndRestart(ctx, p, args)
			}
			all, _, err := a.variables(ctx, p)
			if err != nil {
				return err
			}
			return notStarted(fmt.Errorf("cannot run %s: %w", args[0], syscall.Exec(path, args, all.Over(os.Environ()))))
		}),
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().BoolVar(&restart, "restart", false, "start it again whenever one of its values changes")
	return cmd
}

func notStarted(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &exitError{code: exitNotFound, err: err}
	}
	return &exitError{code: exitNotRunnable, err: err}
}

func (a *app) runAndRestart(ctx context.Context, p *project.Project, args []string) error {
	if err := startAsBefore(ctx, p); err != nil {
		return err
	}
	all, values, err := a.variables(ctx, p)
	if err != nil {
		return err
	}
	// From here on a signal is the program's, and only its end is this command's.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	environs := make(chan []string)
	go a.followValues(ctx, p, values, func(changed variables.Set) {
		select {
		case environs <- changed.Over(all.Over(os.Environ())):
		case <-ctx.Done():
		}
	})
	code, err := child.Run(args, all.Over(os.Environ()), environs)
	if err != nil {
		return notStarted(err)
	}
	return &exitError{code: code}
}

// followValues calls changed with each new set of values. While there is none to be had, the program keeps the old.
func (a *app) followValues(ctx context.Context, p *project.Project, values variables.Set, changed func(variables.Set)) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(changeInterval):
		}
		now, err := outputVariables(ctx, newClient(p).OfService())
		if err != nil && !failing && ctx.Err() == nil {
			a.errOut.Say("unwilt: the program keeps the values that it has: " + err.Error())
		}
		if failing = err != nil; !failing && !maps.Equal(now, values) {
			a.errOut.Say("unwilt: restarting, for a new " + words.List(differing(values, now)) + ".")
			values = now
			changed(now)
		}
	}
}

func differing(before, after variables.Set) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return before[name] == after[name] })
}
