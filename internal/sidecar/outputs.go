package sidecar

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// This file is how the owner answers `output`, `env` and `run`.

// OutputRequest asks for outputs with live tokens.
type OutputRequest struct {
	// Env asks for those under env in unwilt.yaml, by the names of their variables. Otherwise Ref says which.
	Env bool               `json:"env,omitempty"`
	Ref snapshot.OutputRef `json:"ref"`
	// StateFile, if set, chooses the root in the place of Ref's.
	StateFile string `json:"stateFile,omitempty"`
	// Masked leaves the sensitive ones without a value.
	Masked bool `json:"masked,omitempty"`
}

// Outputs returns outputs in which every token works, or says why it cannot.
func (c Client) Outputs(ctx context.Context, request OutputRequest) ([]outputs.Typed, error) {
	return outputsOp.call(ctx, c, request)
}

var outputsOp = operation[OutputRequest, []outputs.Typed]{name: "outputs", inShell: true, run: serveOutputs}

func serveOutputs(ctx context.Context, s *session, request OutputRequest) ([]outputs.Typed, error) {
	if values, answered := s.outputsOfService(ctx, request); answered {
		return values, nil
	}
	options := loop.ViewOptions{Inherits: s.sharesPulls()}
	if !request.Env {
		options.Options = observe.Options{Outputs: []snapshot.OutputRef{request.Ref}}
	}
	view, err := s.open(options)
	if err != nil {
		return nil, err
	}
	answer, err := s.loop.Ask(ctx, view, loop.Request{})
	if err != nil {
		return nil, err
	}
	chosen, err := choose(answer.Snapshot, request)
	if due := chosen.due(); err == nil && len(due) > 0 {
		renews := func(spec *action.Spec) bool {
			return (spec.Kind == action.KindRenew || spec.Kind == action.KindRefreshOutput) &&
				slices.ContainsFunc(due, func(t *snapshot.OutputCopy) bool { return t.ID == spec.Subject })
		}
		// As for a client of the live kubeconfig, a renewal that keeps failing is not tried for each call.
		answer, err = s.loop.Ask(ctx, view, loop.Request{Ask: diagnose.Ask{ForClient: true}, Wants: renews})
		if err == nil {
			chosen, err = choose(answer.Snapshot, request)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := chosen.deadToken(answer.Report); err != nil {
		return nil, err
	}
	return chosen.typed, nil
}

// outputsOfService answers from a new pass of the service's own view, which has parsed everything already. It reports
// false where that takes a renewal, a pull or the caller's own shell.
func (s *session) outputsOfService(ctx context.Context, request OutputRequest) ([]outputs.Typed, bool) {
	service := s.service
	if service == nil || !choosesAlike(s.caller, service.project) {
		return nil, false
	}
	service.noteRead()
	if !request.Env {
		service.readOutputs.note(request.Ref, s.project.Now())
	}
	answer, err := s.loop.Ask(ctx, service.view, loop.Request{Until: loop.NextPass})
	if err != nil {
		return nil, false
	}
	chosen, err := choose(answer.Snapshot, request)
	if err != nil || chosen.pulled && (!s.sharesPulls() || chosen.overdue) {
		return nil, false
	}
	// One that is due and still works is good enough, if the service is about to renew it.
	repairs := !service.Observe && answer.Snapshot.Pause == nil
	for _, t := range chosen.due() {
		tracked := slices.ContainsFunc(answer.Snapshot.Copies, func(c *snapshot.Copy) bool { return c.ID == t.ID })
		if !repairs || !tracked || !answer.Snapshot.Verdict(&t.Copy).Usable(answer.Snapshot.Time) {
			return nil, false
		}
	}
	return chosen.typed, true
}

// choosesAlike reports whether a caller would read the roots and workspaces that the service does.
func choosesAlike(caller, service *project.Project) bool {
	sameEnvironment := caller.Environment == service.Environment
	return caller.Paths == service.Paths && sameEnvironment &&
		sameVariables(caller, service, "TF_WORKSPACE=", "TF_DATA_DIR=", "GARDEN_")
}

// sharesPulls reports whether the service's copy of a remote state will do for the caller. It must come from the same
// backend, and the service must be able to notice an apply on this machine, however short.
func (s *session) sharesPulls() bool {
	return s.service != nil && s.service.seesApplies.Load() && choosesAlike(s.caller, s.project) &&
		login.SameAccounts(s.caller.Environ, s.project.Environ) &&
		sameVariables(s.caller, s.project, "TF_HTTP_", "TF_CLOUD_", "TF_ENCRYPTION=", "PG", "CONSUL_", "KUBE_")
}

func sameVariables(a, b *project.Project, starts ...string) bool {
	some := func(p *project.Project) []string {
		return slices.DeleteFunc(login.Steady(p.Environ), func(pair string) bool {
			return !slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(pair, start) })
		})
	}
	return slices.Equal(some(a), some(b))
}

// readOutputs are those that commands have asked the service for. It keeps their remote states current for a while.
type readOutputs struct {
	mu sync.Mutex
	at map[snapshot.OutputRef]time.Time
}

const readOutputsLife = time.Hour

func (r *readOutputs) note(ref snapshot.OutputRef, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.at == nil {
		r.at = map[snapshot.OutputRef]time.Time{}
	}
	r.at[ref] = now
}

func (r *readOutputs) recent(now time.Time) (refs []snapshot.OutputRef) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ref, at := range r.at {
		if now.Sub(at) > readOutputsLife {
			delete(r.at, ref)
		} else {
			refs = append(refs, ref)
		}
	}
	return refs
}
