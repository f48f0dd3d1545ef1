package sidecar

import (
	"context"
	"errors"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/guard"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/report/explain"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
	"github.com/unwilt/unwilt/internal/system/daemon"
	"github.com/unwilt/unwilt/internal/terraform/tfcheck"
)

// Work is what a check has the owner do.
type Work int

// The choices.
const (
	Fix     Work = iota // every repair and probe
	DryRun              // nothing; the report lists the repairs that Fix would make
	Doctor              // every probe, and all checks of Terraform code
	Plugins             // the runs of exec plugins that are due
	Renew               // the renewals that are due, and every probe
)

// Check asks for a report, after some work.
type Check struct {
	Work Work `json:"work"`
	// At is when the person asked, and Apply their word on Garden's next apply.
	At    time.Time          `json:"at"`
	Apply diagnose.ApplyWord `json:"apply,omitempty"`
	// AcceptIdentity lets new tokens be other users'.
	AcceptIdentity bool `json:"acceptIdentity,omitempty"`
	// RunPlugins also runs the exec plugins that may prompt, and Providers asks for those of Checked.
	RunPlugins bool `json:"runPlugins,omitempty"`
	Providers  bool `json:"providers,omitempty"`
}

// Checked is the answer to a Check.
type Checked struct {
	Report report.Report `json:"report"`
	// Unheeded says why the person's word on an apply has not taken effect; it is empty if it has.
	Unheeded string `json:"unheeded,omitempty"`
	// Providers are the Terraform providers that read a kubeconfig.
	Providers []explain.Provider `json:"providers,omitempty"`
}

// Check has the owner do some work in this command's shell.
func (c Client) Check(ctx context.Context, check Check) (Checked, error) {
	if check.Work != DryRun {
		return checkOp.call(ctx, c, check)
	}
	// A dry run leaves no trace, so it does not become the owner.
	checked, _, err := checkOp.send(ctx, c, daemon.DialService, check)
	if !errors.Is(err, daemon.ErrGone) && !errors.Is(err, daemon.ErrOlder) {
		return checked, err
	}
	pass, err := Look(ctx, c.Project, observe.Options{}, check.request(c.Project).Ask)
	if err != nil {
		return Checked{}, err
	}
	pass.Report.Repairs = check.intents(pass)
	return Checked{Report: pass.Report}, nil
}

var checkOp = operation[Check, Checked]{name: "check", inShell: true, run: serveCheck}

func serveCheck(ctx context.Context, s *session, check Check) (Checked, error) {
	options := loop.ViewOptions{Findings: check.Work == Fix}
	if s.service != nil { // so that its report and this one give one answer
		s.service.noteRead()
		options.Checks, options.Clients = observe.AsWarnings, s.service.contextsBeyond(s.caller)
	}
	if check.Work == Doctor {
		options.Checks = observe.InFull
	}
	answer, err := s.ask(ctx, options, check.request(s.caller))
	if err != nil {
		return Checked{}, err
	}
	checked := Checked{Report: s.reportOf(answer), Unheeded: answer.Unheeded}
	if check.Work == DryRun {
		checked.Report.Repairs, checked.Unheeded = check.intents(answer.Pass), ""
	}
	if check.Providers {
		checked.Providers = providersIn(s.caller, answer.Snapshot)
	}
	return checked, nil
}

func (c Check) request(p *project.Project) loop.Request {
	r := loop.Request{Ask: diagnose.Ask{
		At: c.At, Apply: c.Apply, RunPlugins: c.RunPlugins,
		Anew: c.Work != Plugins, ByPerson: c.Work == Fix || c.Work == DryRun,
	}}
	if c.AcceptIdentity {
		r.Ask.Accept = diagnose.Accepting(memory.Read(p.State.Memory()))
	}
	switch c.Work {
	case Fix:
		r.Wants = loop.All
	case Doctor:
		r.Wants = loop.Probes
	case Plugins:
		r.Wants = func(spec *action.Spec) bool { return spec.RunsPlugin }
	case Renew:
		r.Wants = func(spec *action.Spec) bool {
			return spec.Kind == action.KindRenew || spec.OnlyAsks
		}
	}
	return r
}

func (c Check) intents(pass loop.Pass) []report.Event {
	return action.Intents(pass.Snapshot, pass.Actions, func(g *snapshot.Garden) bool {
		return c.Apply == diagnose.AllowApply || guard.GapBefore(pass.Snapshot, g) == guard.Guarded
	})
}

// contextsBeyond returns the contexts that the service has in use, if a caller's shell names other kubeconfigs.
// `status` reports on those, so `fix` must mend them too.
func (s *service) contextsBeyond(caller *project.Project) []snapshot.Client {
	own := s.project
	sameFiles := caller.Paths.Home == own.Paths.Home && caller.Getenv("KUBECONFIG") == own.Getenv("KUBECONFIG")
	if sameFiles || caller.Paths.Project != own.Paths.Project || caller.Environment != "" {
		return nil
	}
	var clients []snapshot.Client
	for _, c := range s.view.Latest().Contexts {
		if c.InUse {
			clients = append(clients, snapshot.Client{Files: c.Paths(), Context: c.Name})
		}
	}
	return clients
}

func providersIn(p *project.Project, s *snapshot.Snapshot) []explain.Provider {
	var providers []explain.Provider
	for _, root := range s.Roots {
		for _, reader := range tfcheck.Readers(observe.CheckInput(p, s, root)) {
			provider := explain.Provider{Name: reader.Name, Unknown: reader.Unknown}
			for _, path := range reader.Files {
				provider.Files = append(provider.Files, s.Paths.Show(path))
				if file := s.FilesByPath[path]; file != nil {
					provider.Files = append(provider.Files, file.Name) // it may be known by a link's name
				}
			}
			providers = append(providers, provider)
		}
	}
	return providers
}
