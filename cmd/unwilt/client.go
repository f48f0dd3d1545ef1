package main

import (
	"context"

	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
)

func newClient(p *project.Project) sidecar.Client {
	return sidecar.Client{Project: p, Version: buildVersion()}
}

// client returns one with a spinner that says what is being done, until done is called. With no label there is none.
func (a *app) client(p *project.Project, label string) (client sidecar.Client, done func()) {
	client = newClient(p)
	if label == "" {
		return client, func() {}
	}
	spinner := a.errOut.Spin(label)
	client.Doing = spinner.Label
	return client, spinner.Stop
}

// check has the project's owner do some work, behind a spinner.
func (a *app) check(ctx context.Context, p *project.Project, c sidecar.Check) (sidecar.Checked, error) {
	client, done := a.client(p, "Checking")
	defer done()
	c.At = p.Now()
	return client.Check(ctx, c)
}

// look reads the project and its remote states in this process, behind a spinner.
func (a *app) look(ctx context.Context, p *project.Project) (loop.Pass, error) {
	defer a.errOut.Spin("Reading state").Stop()
	return sidecar.Look(ctx, p, observe.Options{}, diagnose.Ask{})
}

// lookOffline reads the project, and starts no program.
func lookOffline(ctx context.Context, p *project.Project) (loop.Pass, error) {
	return sidecar.Look(ctx, p, observe.Options{Offline: true}, diagnose.Ask{})
}
