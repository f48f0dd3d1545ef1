package loop

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/repair"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/system/proxy"
)

// View is the project as one shell sees it. Its passes read with that shell's variables, and the programs that they
// cause run with them. All views share the loop's memory and jobs.
type View struct {
	Project *project.Project
	options ViewOptions
	ctx     context.Context
	stop    context.CancelFunc

	observer *observe.Observer
	repairer *repair.Repairer
	latest   atomic.Pointer[snapshot.Snapshot]
	requests []*request
	// ready are its jobs that wait for its next pass.
	ready []*job
	// due calls for a pass in the next turn, and dueAt for one then, unless it is zero.
	due   bool
	dueAt time.Time
}

// ViewOptions are fixed for a view's life.
type ViewOptions struct {
	observe.Options
	// Service is set for the one view that makes passes and repairs unasked.
	Service *Service
	// Gateway follows this view's passes. It may be nil.
	Gateway Gateway
	// Findings has findings open and close on the timeline, unless there is a service to do that.
	Findings bool
	// Inherits has it start from the remote states that the service has pulled.
	Inherits bool
	// Started, if set, is told of each job that a request waits for. It is called on the loop.
	Started func(*action.Spec)
}

// Service is what the service's view has beyond others.
type Service struct {
	// Observes says that it repairs nothing unasked.
	Observes bool
	// ReadAt returns when something last asked for a report or a credential.
	ReadAt func() time.Time
	// ReadOutputs, if set, returns the outputs that commands have asked for lately.
	ReadOutputs func() []snapshot.OutputRef
	// Passed is called on the loop with each pass, or with why there is none.
	Passed func(*Pass, error)
}

// Gateway is the gateway, as the loop sees it.
type Gateway interface {
	// Clients returns the contexts that are in use through it, and Blocked the addresses that it cannot listen on.
	Clients() []snapshot.Client
	Blocked() map[string]snapshot.Blockage
	Sync(routes.Table)
}

// Open adds a view.
func (l *Loop) Open(p *project.Project, options ViewOptions) *View {
	v := &View{Project: p, options: options, observer: observe.New(p, options.Options)}
	v.ctx, v.stop = context.WithCancel(proxy.With(l.ctx, proxy.In(p.Getenv)))
	v.repairer = repair.New(p, func(facts ...action.Fact) { l.driver.Call(func() { l.remember(facts...) }) })
	if options.Inherits && l.service != nil {
		v.observer.Inherit(l.service.observer)
	}
	at := len(l.views)
	if l.service != nil {
		at--
	}
	l.views = slices.Insert(l.views, at, v)
	if options.Service != nil {
		l.service, v.due = v, true
	}
	return v
}

// Close ends a view, its requests and the programs that it has started.
func (l *Loop) Close(v *View) {
	v.stop()
	l.views = slices.DeleteFunc(l.views, func(other *View) bool { return other == v })
	l.dropReady(v)
	for _, r := range v.requests {
		r.reply(Answer{}, ErrStopped)
	}
	v.requests = nil
}

// Latest returns the snapshot of the view's last pass, or nil. It may be called from any goroutine.
func (v *View) Latest() *snapshot.Snapshot { return v.latest.Load() }

// isDue spares the passes that nobody waits for.
func (v *View) isDue(now time.Time) bool {
	if len(v.requests)+len(v.ready) == 0 && v.options.Service == nil {
		v.due, v.dueAt = false, time.Time{}
	}
	return v.due || !v.dueAt.IsZero() && !now.Before(v.dueAt)
}
