package sidecar

import (
	"context"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/report"
)

// A repair may call for another of its kind, as a renewed token that is rejected does, but not without end.
const maxTries = 3

// Wanted picks the actions that Drive carries out.
type Wanted func(*action.Spec) bool

// All wants every action.
func All(*action.Spec) bool { return true }

// None has Drive only wait for remote state.
func None(*action.Spec) bool { return false }

// Probes has Drive ask the servers, and repair nothing.
func Probes(spec *action.Spec) bool { return spec.OnlyAsks }

// errand is the jobs of one call of Drive.
type errand struct {
	jobs map[*job]bool
	// tried are the jobs by version, and tries their number by key.
	tried map[string]*job
	tries map[string]int
}

// Drive repeats passes, carrying out the actions that are wanted, until none is left and every state has been
// read. It returns the last pass, with the repairs in its report.
func (e *Engine) Drive(ctx context.Context, ask diagnose.Ask, wanted Wanted) (Pass, error) {
	work := errand{jobs: map[*job]bool{}, tried: map[string]*job{}, tries: map[string]int{}}
	for {
		activity := e.activity.wait()
		busy := e.observer.Working() || work.unfinished()
		pass, err := e.Look(ask)
		if err != nil {
			return Pass{}, err
		}
		started := work.start(e, pass, wanted)
		var later <-chan time.Time
		if pass.Snapshot.Undecided {
			later = time.After(pass.Next.Sub(e.project.Now()))
		} else if !busy && !started && !e.observer.Working() && !isClosed(activity) {
			return e.finish(pass, work), nil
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

func (w errand) unfinished() bool {
	for j := range w.jobs {
		if j.unfinished() {
			return true
		}
	}
	return false
}

// start reports whether there is an action to wait for.
func (w errand) start(e *Engine, pass Pass, wanted Wanted) (started bool) {
	for _, a := range pass.Actions {
		spec := a.About()
		w.dropEarlierTry(pass, spec)
		if !wanted(spec) || w.tried[spec.Version()] != nil || w.tries[spec.Key()] >= maxTries {
			continue
		}
		started = true
		if j := e.start(pass, a); !w.jobs[j] {
			w.jobs[j], w.tried[j.version] = true, j
			w.tries[spec.Key()]++
		}
	}
	return started
}

// dropEarlierTry forgets a job that was under way when a person asked, once a pass that knows its outcome calls for
// the same again.
func (w errand) dropEarlierTry(pass Pass, spec *action.Spec) {
	j := w.tried[spec.Version()]
	if j != nil && pass.ask.ByPerson && j.startedAt.Before(pass.ask.Since) && !j.covers(pass.began) {
		delete(w.jobs, j)
		delete(w.tried, j.version)
	}
}

func (e *Engine) finish(pass Pass, work errand) Pass {
	for j := range work.jobs {
		pass.Report.Repairs = append(pass.Report.Repairs, j.events...)
	}
	slices.SortStableFunc(pass.Report.Repairs, func(a, b report.Event) int { return a.Time.Compare(b.Time) })
	e.timeline.Flush()
	findings := slices.Clone(pass.Report.Findings)
	for _, fault := range e.storageFaults() {
		if f := diagnose.Worded(fault); !pass.Snapshot.Config.Silences(f) {
			findings = append(findings, f)
		}
	}
	pass.Report.SetFindings(findings)
	return pass
}
