package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/setup"
	"github.com/unwilt/unwilt/internal/report"
)

// setUp is `init --write`, or with undo `init --undo`.
func (a *app) setUp(ctx context.Context, p *project.Project, undo, yes bool) error {
	pass, err := lookOffline(ctx, p)
	if err != nil {
		return err
	}
	garden := pass.Snapshot.Project
	target := setup.Project{
		Paths: p.Paths, GardenFile: garden.File, NoGarden: lacksGarden(garden),
		OwnKubeconfig: len(p.Kubeconfigs()) > 0 &&
			!slices.Equal(pass.Snapshot.DefaultFiles, []string{p.Paths.Abs("~/.kube/config")}),
		TakesPreInit: garden.TakesPreInit(), Guard: garden.GuardToAdd(),
		CommandsFile: filepath.Join(p.Paths.Project, commandsFile), Commands: gardenCommands,
	}
	plan := target.Write
	if undo {
		plan = target.Undo
	}
	if target.GardenFile == "" {
		a.out.Findings(garden.Findings)
	}
	if err := a.carryOut(ctx, plan(), yes); err != nil {
		return err
	}
	flags := projectFlags(p)
	if undo {
		a.section("To stop the service:", strings.Join(append([]string{"unwilt down"}, flags...), " "))
		return nil
	}
	a.section("To start the service:", strings.Join(append([]string{"unwilt up"}, flags...), " "))
	a.section("Then, in each shell outside a dev container:", setup.Export(target.Variable(), flags...))
	return nil
}

// lacksGarden is false for a project whose Garden config cannot be read.
func lacksGarden(p *gardenbridge.Project) bool { return p.File == "" && len(p.Findings) == 0 }

// projectFlags returns what a printed command needs to mean this project, in the folder that the person is in.
func projectFlags(p *project.Project) []string {
	if here, err := project.Find("", "", p.Environ); err == nil && here.Paths.Project == p.Paths.Project {
		return nil
	}
	return []string{"--project", report.ShellWord(p.Paths.Project)}
}

func (a *app) carryOut(ctx context.Context, plan setup.Plan, yes bool) error {
	a.showPlan(plan)
	if len(plan.Changes) > 0 && !yes && !a.confirm(ctx, "Make these changes? [y/N]") {
		return errors.New("nothing was changed; answer y, or give --yes")
	}
	if err := plan.Apply(ctx); err != nil {
		return err
	}
	said := "Done"
	if len(plan.Changes) == 0 {
		said = "There is nothing to change"
	}
	if len(plan.ByHand) > 0 {
		said += ", apart from what needs your hand"
	}
	a.out.Say(said + ".")
	return nil
}

func (a *app) showPlan(plan setup.Plan) {
	colours := map[byte]term.Colour{'+': term.Green, '-': term.Red, '@': term.Dim}
	for _, change := range plan.Changes {
		for line := range strings.Lines(change.Diff()) {
			a.out.Block("", colours[line[0]], line)
		}
		a.out.Line()
	}
	for _, item := range plan.ByHand {
		a.out.Say(item.Name + " needs your hand: " + item.Why + ".")
		a.out.Block("    ", term.Cyan, item.Lines)
		a.out.Line()
	}
	for _, note := range plan.Notes {
		a.out.Say(note)
		a.out.Line()
	}
}

func (a *app) confirm(ctx context.Context, question string) bool {
	a.errOut.Say(question)
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
