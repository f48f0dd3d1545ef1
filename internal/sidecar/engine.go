// Package sidecar schedules the steps of a pass: observe, learn, diagnose, repair, record. An Engine runs them
// for one command, and a Service repeats them.
package sidecar

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/output/timeline"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/observe"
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
	OnAction func(diagnose.Action)
}

// Pass is a snapshot with its diagnosis.
type Pass struct {
	Snapshot *snapshot.Snapshot
	diagnose.Result
}

// Engine runs passes over one project. It is safe for concurrent use.
type Engine struct {
	repair.Repairer
	options  Options
	ctx      context.Context
	stop     context.CancelFunc
	timeline *timeline.Writer
	// stateErr says why the state folder cannot be used.
	stateErr error
	// activity is raised when something calls for another pass, and recorded when there is something new to show.
	activity, recorded signal
	running            sync.WaitGroup

	// looking keeps passes in order, so that memory never learns from an older one after a newer.
	looking sync.Mutex
	swept   map[string]bool

	mu   sync.Mutex
	jobs map[string]*job
}

// version tells an action from one of the same key for another value, which a running job does not cover.
func version(a diagnose.Action) string { return a.Key() + string(a.For+a.Inputs) }

type job struct {
	version string
	done    chan struct{}
	events  []report.Event
}

// NewEngine returns an engine, which must be closed. Its work stops when ctx ends.
func NewEngine(ctx context.Context, p *project.Project, options Options) *Engine {
	e := &Engine{options: options, jobs: map[string]*job{}, swept: map[string]bool{}}
	e.ctx, e.stop = context.WithCancel(ctx)
	options.Wake = e.activity.raise
	e.Repairer = repair.Repairer{Project: p, Book: memory.Open(p.State.Memory()), Observer: observe.New(e.ctx, p, options.Options)}
	e.timeline = timeline.NewWriter(p.State.Timeline(), e.recorded.raise)
	if options.Record == Nothing {
		e.stateErr = p.State.LoadKey()
		return e
	}
	e.stateErr = p.State.Prepare()
	terraform.SweepPlans(p.State.Plans())
	p.State.Sweep(time.Now())
	return e
}

// Close ends the programs that the engine started, and lets a write under way finish.
func (e *Engine) Close() {
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.running.Wait()
	e.Observer.Close()
	e.timeline.Close()
}

// Look observes, learns and diagnoses. It repairs nothing.
func (e *Engine) Look(ask diagnose.Ask) (Pass, error) {
	e.looking.Lock()
	defer e.looking.Unlock()
	s, err := e.Observer.Observe(e.Book.Read())
	if err != nil {
		return Pass{}, err
	}
	var events []report.Event
	if e.options.Record == Nothing {
		learn.From(s.Memory, s)
	} else {
		s.Memory = e.Book.Update(func(m *memory.Memory) { events = learn.From(m, s) })
		e.sweep(s)
	}
	s.Findings = append(s.Findings, e.storageFindings()...)
	pass := Pass{s, diagnose.Run(s, ask)}
	if e.options.Record == Everything && !s.Pending {
		var changes []report.Event
		e.Book.Update(func(m *memory.Memory) { changes = learn.Findings(m, s, pass.Report.Findings) })
		events = append(events, changes...)
	}
	if e.options.Record != Nothing {
		e.timeline.Track(learn.Lives(s), s.Config.Webhooks)
		e.record(events...)
	}
	return pass, nil
}

// sweep clears what a killed unwilt left beside each kubeconfig, when the file is first seen.
func (e *Engine) sweep(s *snapshot.Snapshot) {
	for _, f := range s.Files {
		if !e.swept[f.Path] {
			e.swept[f.Path] = true
			kube.Sweep(f.Path)
		}
	}
}

func (e *Engine) record(events ...report.Event) {
	e.timeline.Append(events...)
	for _, event := range events {
		if e.options.OnEvent != nil {
			e.options.OnEvent(event)
		}
	}
}

func (e *Engine) storageFindings() []report.Finding {
	var findings []report.Finding
	add := func(path, message, fix string) {
		findings = append(findings, report.Finding{
			Code: report.ServiceStorage, Severity: report.Warning, Where: e.Project.Paths.Show(path), Message: message, Fix: fix,
		})
	}
	const makeRoom = "Make room, make the folder writable, or move a file that is in the way; or name another folder in UNWILT_STATE_DIR."
	state := e.Project.State
	if e.stateErr != nil {
		add(state.Path, fmt.Sprintf("unwilt keeps no timeline and remembers nothing: %s.", e.stateErr), makeRoom)
		return findings
	}
	if err := e.Book.Err(); err != nil {
		add(state.Memory(), fmt.Sprintf("What unwilt learns is not saved: %s. Repairs go on.", err), makeRoom)
	}
	switch setAside, err := e.timeline.Problem(); {
	case err != nil:
		add(state.Timeline(), fmt.Sprintf("The timeline is not being saved: %s. Repairs go on.", err), makeRoom)
	case setAside != "":
		add(state.Timeline(), "The timeline was corrupt, so a new one was started. The old file is kept as "+e.Project.Paths.Show(setAside)+".",
			"Nothing needs doing; this goes away when unwilt restarts.")
	}
	return findings
}

// spawn runs work in the background, unless the engine is closing. The caller holds the mutex.
func (e *Engine) spawn(work func()) bool {
	if e.ctx.Err() != nil {
		return false
	}
	e.running.Go(work)
	return true
}

// start carries an action out in the background, so that none waits for another. If the same one is under way
// already, it returns that.
func (e *Engine) start(s *snapshot.Snapshot, a diagnose.Action, ask diagnose.Ask) *job {
	e.mu.Lock()
	defer e.mu.Unlock()
	if j := e.jobs[a.Key()]; j != nil {
		return j
	}
	j := &job{version: version(a), done: make(chan struct{})}
	e.jobs[a.Key()] = j
	started := e.spawn(func() {
		if e.options.OnAction != nil {
			e.options.OnAction(a)
		}
		j.events = e.Do(e.ctx, s, a, func() (*snapshot.Snapshot, []diagnose.Action, error) {
			pass, err := e.Look(ask)
			return pass.Snapshot, pass.Actions, err
		})
		e.record(j.events...)
		e.mu.Lock()
		delete(e.jobs, a.Key())
		e.mu.Unlock()
		close(j.done)
		e.activity.raise()
	})
	if !started {
		close(j.done)
	}
	return j
}

// A repair may call for another of its kind, as a renewed token that is rejected does, but not without end.
const maxTries = 3

// Drive repeats passes, carrying out the actions that are wanted, until none is left and every state has been
// read. It returns the last pass, with the repairs in its report.
func (e *Engine) Drive(ctx context.Context, ask diagnose.Ask, wanted func(diagnose.Action) bool) (Pass, error) {
	var jobs []*job
	tried, tries := map[string]bool{}, map[string]int{}
	for {
		activity := e.activity.wait()
		busy := e.Observer.Working() || slices.ContainsFunc(jobs, (*job).unfinished)
		pass, err := e.Look(ask)
		if err != nil {
			return Pass{}, err
		}
		for _, a := range pass.Actions {
			if !wanted(a) || tried[version(a)] || tries[a.Key()] >= maxTries {
				continue
			}
			j := e.start(pass.Snapshot, a, ask)
			if busy = true; !slices.Contains(jobs, j) {
				tried[j.version] = true
				tries[a.Key()]++
				jobs = append(jobs, j)
			}
		}
		var later <-chan time.Time
		switch {
		case pass.Snapshot.Undecided:
			later = time.After(time.Until(pass.Next))
		case busy || e.Observer.Working():
		case isClosed(activity): // something finished during the pass
		default:
			return e.finish(pass, jobs), nil
		}
		select {
		case <-activity:
		case <-later:
		case <-ctx.Done():
			return Pass{}, ctx.Err()
		case <-e.ctx.Done():
			return Pass{}, e.ctx.Err()
		}
	}
}

func (e *Engine) finish(pass Pass, jobs []*job) Pass {
	for _, j := range jobs {
		pass.Report.Repairs = append(pass.Report.Repairs, j.events...)
	}
	slices.SortStableFunc(pass.Report.Repairs, func(a, b report.Event) int { return a.Time.Compare(b.Time) })
	e.timeline.Flush()
	late := slices.DeleteFunc(e.storageFindings(), pass.Snapshot.Config.Silences)
	pass.Report.SetFindings(append(pass.Report.Findings, late...))
	return pass
}

func (j *job) unfinished() bool { return !isClosed(j.done) }

// All has Drive carry out every action.
func All(diagnose.Action) bool { return true }

// None has Drive only wait for remote state.
func None(diagnose.Action) bool { return false }

// Probes has Drive ask the servers, and repair nothing.
func Probes(a diagnose.Action) bool { return !a.Repairs() }
