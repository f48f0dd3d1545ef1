package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/unwilt/unwilt/internal/output/term"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/setup"
)

// setUp is `init --write`, or with undo `init --undo`.
func (a *app) setUp(ctx context.Context, p *project.Project, undo, yes bool) error {
	pass, err := lookOffline(ctx, p)
	if err != nil {
		return err
	}
	garden := pass.Snapshot.Project
	target := setup.Project{
		Paths: p.Paths, GardenFile: garden.File, TakesPreInit: garden.TakesPreInit(), Guard: garden.GuardToAdd(),
		CommandsFile: filepath.Join(p.Paths.Project, commandsFile), Commands: gardenCommands,
	}
	plan, done := target.Write(), `Done. Start the service with: unwilt up
Then, in each shell outside a dev container: export UNWILT_KUBECONFIG="$(unwilt kubeconfig)"`
	if undo {
		plan, done = target.Undo(), "Done. Stop the service with: unwilt down"
	}
	if target.GardenFile == "" {
		a.out.Findings(garden.Findings)
	}
	a.showPlan(plan)
	if len(plan.Changes) == 0 {
		a.out.Say("There is nothing to change.")
		return nil
	}
	if !yes && !a.confirm(ctx, "Make these changes? [y/N]") {
		return errors.New("nothing was changed; answer y, or give --yes")
	}
	for _, change := range plan.Changes {
		if err := change.Apply(); err != nil {
			return err
		}
	}
	a.out.Block("", term.Plain, done)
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
