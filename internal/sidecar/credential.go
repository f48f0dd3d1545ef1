package sidecar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/pause"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
)

// onDemandGap is the least time between renewals for clients while one keeps failing.
const onDemandGap = 10 * time.Second

// Credential returns the lease for one call of `unwilt credential`. Where the request names no context, user may
// pick one. It reads the whole project only to find the context, or to repair it.
func Credential(ctx context.Context, p *project.Project, request lease.Request, user string) (lease.Lease, error) {
	if len(request.Files) == 0 || request.Context == "" {
		c, err := findContext(ctx, p, request, user)
		if err != nil {
			return lease.Lease{}, err
		}
		request.Files, request.Context = c.Paths(), c.Name
	}
	_ = p.State.Prepare() // without the key, memory has nothing on this credential, and its own dates still count
	var engine *Engine
	defer func() {
		if engine != nil {
			engine.Close()
			wakeService(p)
		}
	}()
	memory := newRecorder(p, pause.Open(p.State))
	source := lease.Source{
		Project: p, Memory: memory.current, Record: memory.facts,
		Repair: func(ctx context.Context, request lease.Request) error {
			if engine == nil {
				client := &snapshot.Client{Files: request.Files, Context: request.Context}
				engine = NewEngine(ctx, p, Options{Options: observe.Options{Client: client}, Record: Changes})
			}
			return engine.repairFor(ctx, request, diagnose.Ask{})
		},
		StandIn: func(path string) *kube.File {
			if engine == nil {
				return nil
			}
			return engine.standIn(path)
		},
	}
	return source.Get(ctx, request)
}

// standIn returns a file that is being rewritten as the last pass took it to be, or nil.
func (e *Engine) standIn(path string) *kube.File {
	e.looking.Lock()
	defer e.looking.Unlock()
	if s := e.last.Snapshot; s != nil && s.FilesByPath[path] != nil && s.FilesByPath[path].InFlux {
		return s.FilesByPath[path].Config
	}
	return nil
}

// repairFor makes the repairs that concern one context. It is a lease.Source's Repair.
func (e *Engine) repairFor(ctx context.Context, request lease.Request, ask diagnose.Ask) error {
	requested := func(c *snapshot.Context) bool {
		return c.Name == request.Context && slices.ContainsFunc(request.Files, func(path string) bool {
			return kube.RealPath(path) == kube.RealPath(c.File)
		})
	}
	ask.Since = e.project.Now().Add(-onDemandGap)
	pass, err := e.Drive(ctx, ask, func(spec *action.Spec) bool {
		return spec.Kind == action.KindRoute || spec.File != nil && slices.Contains(request.Files, spec.File.Path) ||
			spec.Entry != nil && slices.ContainsFunc(spec.Entry.Contexts, requested)
	})
	if err != nil {
		return err
	}
	var entry *snapshot.Entry
	if i := slices.IndexFunc(pass.Snapshot.Contexts, requested); i >= 0 {
		entry = pass.Snapshot.Contexts[i].Entry
	}
	rewritten := slices.ContainsFunc(pass.Snapshot.Files, func(f *snapshot.File) bool {
		return f.InFlux && slices.Contains(request.Files, f.Path)
	})
	if rewritten || entry != nil && entry.InFlux() {
		return lease.ErrBusy
	}
	return causeIn(pass, request.Files, entry)
}

// causeIn returns the finding that says why an entry, or one of some files, gives no credential, as an error.
func causeIn(pass Pass, files []string, e *snapshot.Entry) error {
	for _, f := range pass.Report.Findings {
		aboutEntry := e != nil && e.File.Name == f.Where && e.User.Name == f.Subject
		aboutFile := f.Subject == "" && slices.Contains(files, pass.Snapshot.Paths.Abs(f.Where))
		if f.Severity == report.Error && f.Code != report.CredentialForbidden && (aboutEntry || aboutFile) {
			return fmt.Errorf("%s: %s %s", f.Where, f.Message, f.Fix)
		}
	}
	return nil
}

// findContext picks the context for a call that does not name both its files and itself.
func findContext(
	ctx context.Context, p *project.Project, request lease.Request, user string,
) (*snapshot.Context, error) {
	options := observe.Options{Offline: p.Nested()}
	if len(request.Files) > 0 {
		options.Client = &snapshot.Client{Files: request.Files, Context: request.Context}
	}
	engine := NewEngine(ctx, p, Options{Options: options})
	defer engine.Close()
	pass, err := engine.Drive(ctx, diagnose.Ask{}, None)
	if err != nil {
		return nil, err
	}
	matches := matchingContexts(pass.Snapshot.Contexts, request, user)
	if len(matches) == 0 {
		return nil, errors.New("no context matches; name one with --context, and its file with --kubeconfig")
	}
	var names []string
	for _, c := range matches {
		names = append(names, c.ID)
		if c.Entry != matches[0].Entry {
			return nil, fmt.Errorf("several contexts match (%s); name one with --context and --kubeconfig",
				strings.Join(names, ", "))
		}
	}
	return matches[0], nil
}

// matchingContexts prefers those in use, and with no name to go by takes no others.
func matchingContexts(all []*snapshot.Context, request lease.Request, user string) []*snapshot.Context {
	matches := slices.DeleteFunc(slices.Clone(all), func(c *snapshot.Context) bool {
		return request.Context != "" && c.Name != request.Context || user != "" && c.Context.User != user ||
			len(request.Files) > 0 && !slices.Contains(request.Files, c.File)
	})
	inUse := slices.DeleteFunc(slices.Clone(matches), func(c *snapshot.Context) bool { return !c.InUse })
	if len(inUse) > 0 || request.Context+user == "" {
		return inUse
	}
	return matches
}
