// Package sidecar puts a project's one loop to work. The service runs it for good. A command posts its request to
// whichever process owns the project, over a socket; where none does, it becomes the owner until it is done.
package sidecar

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/unwilt/unwilt/internal/output/timeline"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
	"github.com/unwilt/unwilt/internal/system/daemon"
	"github.com/unwilt/unwilt/internal/terraform"
)

// owner is the process that runs a project's loop, and alone writes its state.
type owner struct {
	project *project.Project
	// claim is nil if the state folder cannot be used.
	claim   *daemon.Owner
	loop    *loop.Runner
	journal *journal
	// service is nil in a command.
	service *service

	// front is nil in a command, unless one of its own programs has needed the gateway.
	frontMu sync.Mutex
	front   *front
}

// newOwner returns one whose loop has yet to be run.
func newOwner(ctx context.Context, p *project.Project, claim *daemon.Owner) *owner {
	j := &journal{project: p, folderErr: p.State.Prepare()}
	j.Writer = timeline.NewWriter(p.State.Timeline(), j.changed.raise)
	terraform.SweepPlans(p.State.Plans())
	p.State.Sweep(p.Now())
	runner := loop.NewRunner(ctx, p, loop.Options{Journal: j, Memory: memory.Open(p.State.Memory())})
	return &owner{project: p, claim: claim, loop: runner, journal: j}
}

// close is for after the loop has ended.
func (o *owner) close() {
	if o.front != nil {
		o.front.gateway.Close()
	}
	o.journal.Close()
}

// standIn runs work as the owner, and serves other commands meanwhile. It then lets their repairs end, because a
// renewal that is cut short may cost a login. Those that are left unanswered find the next owner.
func standIn(ctx context.Context, c Client, claim *daemon.Owner, work func(*owner)) {
	defer claim.Release()
	o := newOwner(ctx, c.Project, claim)
	defer o.close()
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var parts sync.WaitGroup
	defer parts.Wait()
	defer stop()
	parts.Go(func() { _ = o.loop.Run(running, claim.Check) }) // a command's claim always holds
	parts.Go(func() { o.serve(running, daemon.Greeting{Version: c.Version}) })
	work(o)
	o.loop.AwaitRepairs(ctx)
}

// record adds facts to memory and events to the timeline, unless the loop has stopped.
func (o *owner) record(facts []action.Fact, events ...report.Event) error {
	return o.loop.Do(func(l *loop.Loop) { l.Record(facts, events...) })
}

// reportOf returns an answer's report as a person gets it, once its events are on the timeline.
func (o *owner) reportOf(answer loop.Answer) report.Report {
	r := answer.Report
	o.journal.Flush()
	findings := r.Findings
	for _, fault := range o.journal.Faults() {
		if f := diagnose.Worded(fault); !answer.Snapshot.Config.Silences(f) {
			findings = append(findings, f)
		}
	}
	r.SetFindings(findings)
	if s := o.service; s != nil {
		r.Dashboard, r.Observing, r.Gateway = s.url, s.Observe, s.front.gateway.Report()
	}
	return r
}

// journal is the loop's way to the timeline.
type journal struct {
	*timeline.Writer
	project *project.Project
	// folderErr says why the state folder cannot be used.
	folderErr error
	// log, if set, is given each event too.
	log func(report.Event)
	// changed is raised when there is something new to show.
	changed broadcast
}

func (j *journal) Append(events ...report.Event) {
	j.Writer.Append(events...)
	for _, event := range events {
		if j.log != nil {
			j.log(event)
		}
	}
}

func (j *journal) Faults() []snapshot.Fault {
	state := j.project.State
	if j.folderErr != nil {
		return storageFault(j.project, snapshot.StateFolderUnusable, state.Path, j.folderErr.Error())
	}
	switch setAside, err := j.Problem(); {
	case err != nil:
		return storageFault(j.project, snapshot.TimelineUnsaved, state.Timeline(), err.Error())
	case setAside != "":
		return storageFault(j.project, snapshot.TimelineSetAside, state.Timeline(), j.project.Paths.Show(setAside))
	default:
		return nil
	}
}

func storageFault(p *project.Project, kind snapshot.FaultKind, path, cause string) []snapshot.Fault {
	return []snapshot.Fault{{Kind: kind, Where: p.Paths.Show(path), Cause: cause}}
}

// broadcast wakes everyone who waits for it. Its zero value is ready.
type broadcast struct{ next atomic.Pointer[chan struct{}] }

// wait returns a channel that the next raise closes. Take it before looking at what the broadcast stands for.
func (b *broadcast) wait() <-chan struct{} {
	fresh := make(chan struct{})
	b.next.CompareAndSwap(nil, &fresh)
	return *b.next.Load()
}

func (b *broadcast) raise() {
	fresh := make(chan struct{})
	if waited := b.next.Swap(&fresh); waited != nil {
		close(*waited)
	}
}
