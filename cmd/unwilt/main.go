// Command unwilt keeps Garden's cache, kubeconfig files and a running Garden in step with Terraform state and
// with tokens that expire. This package holds flags, wiring and printing, one file per command.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
)

// The exit codes.
const (
	exitUnhealthy = 1
	exitFailed    = 2
)

// errUnhealthy ends a command whose report, already printed, has an error finding, and a guard that has said no.
var errUnhealthy = errors.New("there are error findings")

// exitError ends a command with a code of its own. Its error, if it has one, is printed.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }

// app is what every command shares.
type app struct {
	dir, environment string
	out, errOut      term.Printer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal is not waited out
	a := &app{out: term.New(os.Stdout, os.Getenv), errOut: term.New(os.Stderr, os.Getenv)}
	root := a.root()
	root.SetArgs(withTwoDashes(root, os.Args[1:]))
	err := root.ExecuteContext(ctx)
	switch exit, own := errors.AsType[*exitError](err); {
	case err == nil:
	case own:
		if exit.err != nil && !errors.Is(exit.err, context.Canceled) {
			a.errOut.Block("", term.Plain, "unwilt: "+err.Error())
		}
		os.Exit(exit.code)
	case errors.Is(err, errUnhealthy):
		os.Exit(exitUnhealthy)
	case errors.Is(err, context.Canceled):
		os.Exit(exitFailed)
	default:
		a.errOut.Block("", term.Plain, "unwilt: "+err.Error())
		os.Exit(exitFailed)
	}
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "unwilt",
		Short: "Keep tokens and Terraform outputs fresh for Garden and kubectl",
		Long: `unwilt watches the copies of your tokens and Terraform outputs (in state, in kubeconfig files, in
Garden's cache and in a running Garden), finds the stale one, and refreshes it. It never applies anything.`,
		Example: `  unwilt status    # what is stale, and why
  unwilt fix       # repair it, once
  unwilt up        # keep it that way, in the background`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().StringVarP(&a.dir, "project", "C", ".", "the project's folder, or one inside it")
	root.PersistentFlags().StringVar(&a.environment, "env", "", "the Garden environment (default: all those in use)")
	_ = root.MarkPersistentFlagDirname("project") // the flag is defined just above
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return errors.New(err.Error() + "; see `" + cmd.CommandPath() + " --help`")
	})
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Check and repair:", []*cobra.Command{a.status(), a.fix(), a.doctor(), a.explain(), a.timeline(), a.guard()}},
		{"The service:", []*cobra.Command{
			a.up(), a.down(), a.restart(), a.watch(), a.list(), a.logs(), a.open(), a.pause(), a.resume(),
		}},
		{"Credentials:", []*cobra.Command{a.kubeconfig(), a.credential(), a.login()}},
		{"Outputs for any program:", []*cobra.Command{a.output(), a.env(), a.run()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(a.init(), a.shellInit(), a.schema(), a.version(), a.supervise(), a.mintEKS())
	a.addCompletions(root)
	// By default an unknown shell gets the help text and exit code 0, and `source <(...)` would run that.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args = cobra.ArbitraryArgs
		completion.RunE = func(*cobra.Command, []string) error {
			return errors.New("name a shell: bash, zsh, fish or powershell")
		}
	}
	return root
}

// inProject makes a command's RunE from a function that needs the project.
func (a *app) inProject(
	run func(ctx context.Context, p *project.Project, args []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := anchorKubeconfig(); err != nil {
			return err
		}
		p, err := project.Find(a.dir, a.environment, os.Environ())
		if err != nil {
			return err
		}
		return run(cmd.Context(), p, args)
	}
}

// anchorKubeconfig makes the paths in KUBECONFIG absolute. kubectl takes them from the caller's folder, which the
// service does not share.
func anchorKubeconfig() (err error) {
	paths := filepath.SplitList(os.Getenv("KUBECONFIG"))
	for i, path := range paths {
		if path == "" || filepath.IsAbs(path) || strings.HasPrefix(path, "~") {
			continue
		}
		if paths[i], err = filepath.Abs(path); err != nil {
			return fmt.Errorf("cannot find %s, which KUBECONFIG names: %w", path, err)
		}
		if err := os.Setenv("KUBECONFIG", strings.Join(paths, string(filepath.ListSeparator))); err != nil {
			return err
		}
	}
	return nil
}

func jsonFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON")
}

// verdict turns a printed report into the command's result.
func verdict(r report.Report) error {
	if !r.Healthy {
		return errUnhealthy
	}
	return nil
}
