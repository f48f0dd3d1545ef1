package loop

import (
	"slices"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// A repair may call for another of its kind, as a renewed token that is rejected does, but not without end.
const maxTries = 3

// Request is something that is wanted of the loop. It goes ahead during a pause too.
type Request struct {
	Ask diagnose.Ask
	// Wants picks the actions to carry out; nil for none.
	Wants Wanted
	// Adds, if set, returns an action that no diagnosis proposes, or nil.
	Adds func(*snapshot.Snapshot) action.Action
	// Distrust has the project searched, and remote state pulled, anew.
	Distrust bool
	Until    Until
}

// Until says which pass answers a request. It is always one that begins after the request.
type Until int

// The choices.
const (
	Done     Until = iota // the first that has nothing left for it, and has read every state
	NextPass              // the first of all
	Settled               // the first after which the whole loop has nothing under way
)

// Wanted picks actions.
type Wanted func(*action.Spec) bool

// All wants every action.
func All(*action.Spec) bool { return true }

// Probes has the servers asked, and nothing repaired.
func Probes(spec *action.Spec) bool { return spec.OnlyAsks }

// Answer is the pass that ends a request, whose report lists the repairs, and the result of each job that it waited
// for, in the order of their ends.
type Answer struct {
	Pass
	Results []Result
}

// Result is what came of one job.
type Result struct {
	Spec *action.Spec
	action.Outcome
}

// Last returns the last result of a kind and subject.
func (a Answer) Last(kind action.Kind, subject string) (Result, bool) {
	for _, result := range slices.Backward(a.Results) {
		if result.Spec.Kind == kind && result.Spec.Subject == subject {
			return result, true
		}
	}
	return Result{}, false
}

// request is a Request that has not been answered.
type request struct {
	Request
	number Number
	view   *View
	reply  func(Answer, error)

	// awaits are its jobs under way, and blocked says that another cannot start yet.
	awaits  map[*job]bool
	blocked bool
	// versions are those of the actions that have been tried for it, and tries their number by key.
	versions map[string]bool
	tries    map[string]int

	answer Answer
	err    error
}

// Post adds a request. reply is called once, on the loop, unless withdraw is called first.
func (l *Loop) Post(v *View, wanted Request, reply func(Answer, error)) (withdraw func()) {
	if v.ctx.Err() != nil {
		reply(Answer{}, ErrStopped)
		return func() {}
	}
	wanted.Ask.Tried = map[string]bool{}
	r := &request{
		Request: wanted, number: l.next(), view: v, reply: reply,
		awaits: map[*job]bool{}, versions: map[string]bool{}, tries: map[string]int{},
	}
	if r.Distrust {
		v.observer.Distrust()
	}
	v.requests, v.due = append(v.requests, r), true
	return func() { v.requests = slices.DeleteFunc(v.requests, func(other *request) bool { return other == r }) }
}

// serve starts, or joins, the jobs that a pass has for a request.
func (l *Loop) serve(r *request, pass Pass) {
	r.answer.Pass, r.blocked = pass, false
	for _, a := range r.actionsIn(pass) {
		spec := a.About()
		if r.versions[spec.Version()] || r.tries[spec.Key()] >= maxTries {
			continue
		}
		switch j := l.start(r.view, pass.Snapshot, a); {
		case j == nil:
			r.blocked = true
		case !r.awaits[j]:
			r.awaits[j], j.requests = true, append(j.requests, r)
			if started := r.view.options.Started; started != nil {
				started(spec)
			}
		}
	}
}

func (r *request) actionsIn(pass Pass) []action.Action {
	wanted := slices.DeleteFunc(slices.Clone(pass.Actions), func(a action.Action) bool {
		return r.Wants == nil || !r.Wants(a.About())
	})
	if r.Adds != nil {
		if added := r.Adds(pass.Snapshot); added != nil {
			wanted = append(wanted, added)
		}
	}
	return wanted
}

// take notes the end of one of its jobs. result is nil if that came to nothing.
//
// Someone who asks anew may just have removed the cause of a failure, or may have the shell that a repair needs. So
// only a job that began after they asked, and in their view, is a try of theirs, and no other's failure is theirs.
func (r *request) take(j *job, result *Result) {
	delete(r.awaits, j)
	own := j.view == r.view && j.number > r.number
	if own {
		r.tries[j.spec.Key()]++
	}
	if result == nil {
		return
	}
	counts := own || !r.Ask.Anew
	if counts {
		r.versions[j.spec.Version()], r.Ask.Tried[j.spec.Key()] = true, true
	}
	if counts || !slices.ContainsFunc(result.Events, func(e report.Event) bool { return e.Severity == report.Error }) {
		r.answer.Results = append(r.answer.Results, *result)
	}
}

// takeDone removes the requests that a view's last pass answers, and returns them.
func (l *Loop) takeDone(v *View, s *snapshot.Snapshot) (done []*request) {
	read := !v.observer.Waiting() && !s.Undecided
	v.requests = slices.DeleteFunc(v.requests, func(r *request) bool {
		finished := read && len(r.awaits) == 0 && !r.blocked
		if r.Until == Settled {
			finished = finished && len(l.jobs) == 0 && !v.due && !s.InGrace
		}
		if finished || r.Until == NextPass {
			done = append(done, r)
			return true
		}
		return false
	})
	for _, r := range done {
		r.answer.Report.Repairs = repairsIn(r.answer.Results)
		if v.options.Findings && l.service == nil {
			l.noteFindings(r.answer.Pass, false)
		}
	}
	return done
}

func repairsIn(results []Result) []report.Event {
	var events []report.Event
	for _, result := range results {
		events = append(events, result.Events...)
	}
	slices.SortStableFunc(events, func(a, b report.Event) int { return a.Time.Compare(b.Time) })
	return events
}
