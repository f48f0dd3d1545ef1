package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// outputFlags are those of `terraform output`, and the root.
type outputFlags struct {
	raw, asJSON     bool
	root, stateFile string
}

func (a *app) output() *cobra.Command {
	var flags outputFlags
	run := a.inProject(func(ctx context.Context, p *project.Project, args []string) error {
		request, err := flags.request(p, a.dir, args)
		if err != nil {
			return err
		}
		client, done := a.client(p, "Reading state")
		values, err := client.Outputs(ctx, request)
		if done(); err != nil {
			return err
		}
		if len(values) == 0 && !flags.asJSON {
			a.errOut.Say("There are no outputs. Terraform has them after an apply.")
			return nil
		}
		text, err := flags.format(values, len(args) == 1)
		if err == nil {
			_, err = os.Stdout.WriteString(text)
		}
		return err
	})
	cmd := &cobra.Command{
		Use:   "output [-raw | -json] [NAME]",
		Short: "Print Terraform's outputs, with tokens that work",
		Long: `Print what "terraform output" prints, with the same flags and exit codes. A token in an output is
renewed first if it is due, and state stays as it is. If one is dead and cannot be renewed, nothing is printed.

In a root's folder it reads that root. Anywhere else it reads the one root in use that has the output.`,
		Example: `  unwilt output -raw registry_password | docker login --username AWS --password-stdin "$REGISTRY"
  unwilt output -json --root infra/cluster`,
		Args: func(cmd *cobra.Command, args []string) error { return asTerraform(cobra.MaximumNArgs(1)(cmd, args)) },
		RunE: func(cmd *cobra.Command, args []string) error { return asTerraform(run(cmd, args)) },
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return asTerraform(err) })
	cmd.Flags().BoolVar(&flags.raw, "raw", false, "print a string, a number or a bool as it is, with no newline")
	jsonFlag(cmd, &flags.asJSON)
	cmd.Flags().Bool("no-color", false, "taken as Terraform takes it; there is no colour")
	cmd.Flags().StringVar(&flags.root, "root", "", "the root, as DIR or DIR@WORKSPACE from the project's folder")
	cmd.Flags().StringVar(&flags.stateFile, "state", "", "choose the root by its local state file")
	return cmd
}

// asTerraform gives a failure the exit code that Terraform has for it.
func asTerraform(err error) error {
	if err == nil {
		return nil
	}
	return &exitError{code: 1, err: err}
}

// withTwoDashes lets the flags of `output` be written with one dash, as Terraform's are.
func withTwoDashes(root *cobra.Command, args []string) []string {
	long := slices.Clone(args)
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if slices.Contains([]string{"-raw", "-json", "-no-color", "-state", "-root"}, name) {
			long[i] = "-" + arg
		}
	}
	if cmd, _, err := root.Find(long); err != nil || cmd.Name() != "output" {
		return args
	}
	return long
}

func (f outputFlags) request(p *project.Project, dir string, args []string) (request sidecar.OutputRequest, err error) {
	request.Ref = snapshot.OutputRef{Root: f.root, Name: strings.Join(args, "")}
	request.Masked = len(args) == 0 && !f.asJSON
	switch {
	case f.raw && f.asJSON:
		return request, errors.New("give -raw or -json, not both")
	case f.raw && len(args) == 0:
		return request, errors.New("-raw needs the name of an output")
	case f.stateFile != "":
		request.StateFile, err = filepath.Abs(f.stateFile)
		request.StateFile = kube.RealPath(request.StateFile)
	case f.root == "" && p.Environment == "":
		dir, err = filepath.Abs(dir)
		request.Ref.Root, request.Ref.Here = kube.RealPath(dir), true
	}
	return request, err
}

func (f outputFlags) format(values []outputs.Typed, named bool) (text string, err error) {
	switch {
	case f.raw:
		return values[0].Raw()
	case f.asJSON && named:
		text, err = values[0].JSON()
	case f.asJSON:
		text, err = outputs.AllJSON(values)
	case named:
		text, err = values[0].HCL()
	default:
		text, err = outputs.AllHCL(values)
	}
	return fmt.Sprintln(text), err
}
