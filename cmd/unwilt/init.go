package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/guard"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/setup"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const commandsFile = "unwilt.garden.yml"

// devContainerLines are for a container without the Feature. The live kubeconfig must be there before a client is.
const devContainerLines = `"postStartCommand": "unwilt up && unwilt kubeconfig --keep-clusters",
"forwardPorts": [7373],
"remoteEnv": { "%s": "${containerWorkspaceFolder}/.unwilt/kubeconfig" }
`

func (a *app) init() *cobra.Command {
	var write, undo, yes bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Set a project up",
		Long: `Say what was found, add the commands "garden unwilt-status" and "garden unwilt-fix" to a Garden project, and
print the lines for devcontainer.json, the live kubeconfig and the guard.

With --write, make the edits instead, after showing them: the live kubeconfig for Garden's kubernetes providers, the
guard for a terraform provider with autoApply, devcontainer.json, and unwilt.yaml with the gateway on. Each edited line
is marked, every other byte stays, and --undo takes them out, unless you have changed one. With no Garden,
devcontainer.json gets KUBECONFIG, unless it or this shell sets that already.`,
		Example: `  unwilt init --write
  unwilt init --undo`,
		Args: cobra.NoArgs,
		RunE: a.inProject(func(ctx context.Context, p *project.Project, _ []string) error {
			if write || undo {
				return a.setUp(ctx, p, undo, yes)
			}
			pass, err := a.look(ctx, p)
			if err != nil {
				return err
			}
			a.out.Inventory(pass.Report, time.Now())
			a.out.Findings(pass.Report.Findings)
			_, isGarden := gardenbridge.FindProject(p.Paths.Project)
			if isGarden {
				if err := a.writeCommands(p); err != nil {
					return err
				}
			}
			variable := setup.Project{NoGarden: lacksGarden(pass.Snapshot.Project)}.Variable()
			a.section("To start unwilt with the container, add to devcontainer.json:", fmt.Sprintf(devContainerLines, variable))
			if snippet := liveSnippet(pass.Snapshot); isGarden && snippet != "" {
				a.section("So that `garden dev` outlives its token, give the provider the live kubeconfig:", snippet)
			}
			if lacksGuard(pass.Snapshot) {
				a.section("So that autoApply destroys nothing unasked, give the terraform provider the guard:",
					pass.Snapshot.Project.GuardToAdd().Setting())
			}
			a.section("For kubectl, k9s and other clients that run for long:", `export KUBECONFIG="$(unwilt kubeconfig)"`)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&write, "write", false, "make the edits, after showing them and asking")
	cmd.Flags().BoolVar(&undo, "undo", false, "take those edits out")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.MarkFlagsMutuallyExclusive("write", "undo")
	return cmd
}

func (a *app) section(title, text string) {
	a.out.Line()
	a.out.Say(title)
	a.out.Block("    ", term.Cyan, text)
}

func (a *app) writeCommands(p *project.Project) error {
	a.out.Line()
	f, err := os.OpenFile(filepath.Join(p.Paths.Project, commandsFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		a.out.Say(commandsFile + " exists already, and was left as it is.")
		return nil
	}
	if err == nil {
		_, err = f.WriteString(gardenCommands)
		err = cmp.Or(err, f.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", commandsFile, textfile.Cause(err))
	}
	a.out.Say("Wrote " + commandsFile + ", which adds `garden unwilt-status` and `garden unwilt-fix`.")
	return nil
}

func lacksGuard(s *snapshot.Snapshot) bool {
	return slices.ContainsFunc(s.Stacks, func(stack *snapshot.Stack) bool {
		return stack.MayApplyOnMiss() && guard.GapIn(s, stack) == guard.NotSetUp
	})
}

// liveSnippet returns the config for the active environment's first provider that does not have it yet.
func liveSnippet(s *snapshot.Snapshot) string {
	i := slices.IndexFunc(s.ClusterProviders, func(c snapshot.ClusterProvider) bool {
		return c.Environment == s.Environment && !c.OffersLive
	})
	if i < 0 {
		return ""
	}
	return diagnose.LiveSnippet(s, s.ClusterProviders[i].Cluster, s.Environment)
}
