// Package sidecar schedules the steps of a pass: observe, link, learn, diagnose, repair, record. An Engine runs them
// for one command, and the service repeats them.
package sidecar

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/output/timeline"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/pass/link"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/pause"
	"github.com/unwilt/unwilt/internal/pass/repair"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Recording says how much of what a pass finds is kept.
type Recording int

// The choices.
const (
	Nothing    Recording = iota // memory is read, and left as it is
	Changes                     // memory, and events for changes and repairs
	Everything                  // also events for findings, which only a view of the whole project can judge
)

// Options are fixed for an engine's life.
type Options struct {
	observe.Options
	Record Recording
	// OnEvent is called with each event as it happens, and OnAction when an action starts. Either may be nil.
	OnEvent  func(report.Event)
	OnAction func(action.Action)
	// OnLook, if set, is called with each pass in turn, or with why there is none. It may add to the report.
	OnLook func(*Pass, error)
}

// Pass is a snapshot with its diagnosis.
type Pass struct {
	Snapshot *snapshot.Snapshot
	diagnose.Result

	ask   diagnose.Ask
	began time.Time
}

// Engine runs passes over one project. It is safe for concurrent use.
type Engine struct {
	project  *project.Project
	options  Options
	ctx      context.Context
	stop     context.CancelFunc
	observer *observe.Observer
	repairer *repair.Repairer
	recorder *recorder
	pause    *pause.Store
	timeline *timeline.Writer
	// stateErr says why the state folder cannot be used.
	stateErr error
	// activity is raised when something calls for another pass, and recorded when there is something new to show.
	activity, recorded signal
	running            sync.WaitGroup

	// looking keeps passes in order, so that memory never learns from an older one after a newer.
	looking sync.Mutex
	last    Pass
	swept   map[string]bool

	mu sync.Mutex
	// jobs are by key: those under way, and those that have just ended.
	jobs    map[string]*job
	probing int
}

// NewEngine returns an engine, which must be closed. Its work stops when ctx ends.
func NewEngine(ctx context.Context, p *project.Project, options Options) *Engine {
	e := &Engine{
		project: p, options: options, pause: pause.Open(p.State), jobs: map[string]*job{}, swept: map[string]bool{},
	}
	e.ctx, e.stop = context.WithCancel(ctx)
	options.Wake = e.activity.raise
	e.observer = observe.New(e.ctx, p, options.Options)
	e.recorder = newRecorder(p, e.pause)
	e.repairer = repair.New(p, e.recorder.facts)
	e.timeline = timeline.NewWriter(p.State.Timeline(), e.recorded.raise)
	if options.Record == Nothing {
		e.stateErr = p.State.LoadKey()
		return e
	}
	e.stateErr = p.State.Prepare()
	terraform.SweepPlans(p.State.Plans())
	p.State.Sweep(p.Now())
	return e
}

// Close ends the programs that the engine started, and lets a write under way finish.
func (e *Engine) Close() {
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.running.Wait()
	e.observer.Close()
	e.timeline.Close()
}

// Look observes, learns and diagnoses. It repairs nothing.
func (e *Engine) Look(ask diagnose.Ask) (Pass, error) {
	e.looking.Lock()
	defer e.looking.Unlock()
	return e.look(ask)
}

// lookAfter returns a pass that began after t. Jobs that wait for one together share it.
func (e *Engine) lookAfter(t time.Time, ask diagnose.Ask) (Pass, error) {
	e.looking.Lock()
	defer e.looking.Unlock()
	if e.last.began.After(t) && e.last.ask == ask {
		return e.last, nil
	}
	return e.look(ask)
}

func (e *Engine) look(ask diagnose.Ask) (Pass, error) {
	began := time.Now()
	remembered := e.recorder.current()
	s, err := e.observer.Read()
	if err != nil {
		e.looked(nil, err)
		return Pass{}, err
	}
	link.Resolve(s, remembered)
	e.observer.Follow(s)
	events := e.learnFrom(s)
	e.dropDeadLogins(s)
	s.Pause = e.currentPause(s.Time)
	s.Faults = append(s.Faults, e.storageFaults()...)
	e.last = Pass{Snapshot: s, Result: diagnose.Run(s, ask), ask: ask, began: began}
	e.looked(&e.last, nil)
	if e.options.Record == Everything && !s.Pending {
		events = append(events, e.learnFindings(s, e.last.Report.Findings)...)
	}
	if e.options.Record != Nothing {
		e.timeline.Track(learn.Lives(s), s.Config.Webhooks)
		e.record(events...)
	}
	return e.last, nil
}

func (e *Engine) looked(pass *Pass, err error) {
	if e.options.OnLook != nil {
		e.options.OnLook(pass, err)
	}
}

func (e *Engine) learnFrom(s *snapshot.Snapshot) (events []report.Event) {
	if e.options.Record == Nothing {
		learn.From(s.Memory, s)
		return nil
	}
	s.Memory = e.recorder.update(func(m *memory.Memory) { events = learn.From(m, s) })
	for _, f := range s.Files {
		if !e.swept[f.Path] { // clear what a killed unwilt left beside it
			e.swept[f.Path] = true
			kube.Sweep(f.Path)
		}
	}
	return events
}

// learnFindings tries the change on the pass's own copy first, because mostly there is none.
func (e *Engine) learnFindings(s *snapshot.Snapshot, findings []report.Finding) (events []report.Event) {
	before := maps.Clone(s.Memory.Open[s.Environment])
	learn.Findings(s.Memory, s, findings)
	if !maps.Equal(before, s.Memory.Open[s.Environment]) {
		e.recorder.update(func(m *memory.Memory) { events = learn.Findings(m, s, findings) })
	}
	return events
}

func (e *Engine) record(events ...report.Event) {
	e.timeline.Append(events...)
	for _, event := range events {
		if e.options.OnEvent != nil {
			e.options.OnEvent(event)
		}
	}
}

func (e *Engine) storageFaults() []snapshot.Fault {
	var faults []snapshot.Fault
	show, state := e.project.Paths.Show, e.project.State
	add := func(kind snapshot.FaultKind, path, cause string) {
		faults = append(faults, snapshot.Fault{Kind: kind, Where: show(path), Cause: cause})
	}
	if e.stateErr != nil {
		add(snapshot.StateFolderUnusable, state.Path, e.stateErr.Error())
		return faults
	}
	if err := e.recorder.store.Err(); err != nil {
		add(snapshot.MemoryUnsaved, state.Memory(), err.Error())
	}
	switch setAside, err := e.timeline.Problem(); {
	case err != nil:
		add(snapshot.TimelineUnsaved, state.Timeline(), err.Error())
	case setAside != "":
		add(snapshot.TimelineSetAside, state.Timeline(), show(setAside))
	}
	return faults
}
