package scene

import (
	"context"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/pass/link"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/repair"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// Pass is a snapshot with its diagnosis, and the changes that were learned from it.
type Pass struct {
	*snapshot.Snapshot
	Result diagnose.Result
	Events []report.Event
}

// Snapshot reads the project as a new process would, and waits for remote state.
func (s *Scene) Snapshot() *snapshot.Snapshot {
	s.T.Helper()
	woken, options := make(chan struct{}, 1), s.Options
	options.Wake = func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	ctx, stop := context.WithCancel(s.T.Context())
	observer := observe.New(ctx, s.Project, options)
	defer observer.Close()
	defer stop()
	for {
		wasWorking := observer.Working()
		read, err := observer.Read()
		s.Must(err)
		link.Resolve(read, s.Memory)
		observer.Follow(read)
		if observer.Working() {
			<-woken
		} else if !wasWorking && (!read.Pending || options.Offline) {
			return read
		}
	}
}

// Look observes, learns and diagnoses.
func (s *Scene) Look(ask diagnose.Ask) Pass {
	s.T.Helper()
	read := s.Snapshot()
	events := learn.From(s.Memory, read)
	return Pass{Snapshot: read, Result: diagnose.Run(read, ask), Events: events}
}

// Pass is Look with nothing asked.
func (s *Scene) Pass() Pass {
	s.T.Helper()
	return s.Look(diagnose.Ask{})
}

// String words the findings and the repairs, as in "credential.expired/error -> renew".
func (p Pass) String() string {
	var words []string
	for _, f := range p.Result.Report.Findings {
		words = append(words, string(f.Code)+"/"+string(f.Severity))
	}
	words = append(words, "->")
	for _, a := range p.Result.Actions {
		if spec := a.About(); !spec.OnlyAsks {
			words = append(words, string(spec.Kind))
		}
	}
	return strings.Join(words, " ")
}

// Text returns the messages and the advice of all findings.
func (p Pass) Text() string {
	var lines []string
	for _, f := range p.Result.Report.Findings {
		lines = append(lines, f.Where+": "+f.Message+" "+f.Fix+" "+f.Snippet)
	}
	return strings.Join(lines, "\n")
}

// Action returns the first action of a kind, or nil.
func (p Pass) Action(kind action.Kind) action.Action {
	if i := slices.IndexFunc(p.Result.Actions, func(a action.Action) bool { return a.About().Kind == kind }); i >= 0 {
		return p.Result.Actions[i]
	}
	return nil
}

// Expect makes a pass, and ends the test unless that gives want, as Pass.String words it, and says all of the texts.
func (s *Scene) Expect(want string, texts ...string) Pass {
	s.T.Helper()
	return s.Check(s.Pass(), want, texts...)
}

// Check is Expect for a pass that has been made.
func (s *Scene) Check(p Pass, want string, texts ...string) Pass {
	s.T.Helper()
	unsaid := func(text string) bool { return !strings.Contains(p.Text(), text) }
	if p.String() != want || slices.ContainsFunc(texts, unsaid) {
		s.T.Fatalf("got %q, want %q with %q:\n%s", p, want, texts, p.Text())
	}
	return p
}

// Record adds facts to memory.
func (s *Scene) Record(facts ...action.Fact) { learn.Facts(s.Memory, s.Now(), facts...) }

// Repairer returns one that records in the scene's memory.
func (s *Scene) Repairer() *repair.Repairer { return repair.New(s.Project, s.Record) }

// Do carries out a pass's first action of a kind, as if under its lock, and records the outcome.
func (s *Scene) Do(p Pass, kind action.Kind) action.Outcome {
	s.T.Helper()
	a := p.Action(kind)
	if a == nil {
		s.T.Fatalf("no %s is proposed: %s\n%s", kind, p, p.Text())
	}
	return s.do(p, a)
}

func (s *Scene) do(p Pass, a action.Action) action.Outcome {
	outcome := s.Repairer().Do(s.T.Context(), p.Snapshot, a, a.About().Lock)
	outcome.Events = learn.Outcome(s.Memory, a.About(), outcome, s.Now())
	return outcome
}

// Probe asks every server that is due to be asked.
func (s *Scene) Probe(ask diagnose.Ask) {
	s.T.Helper()
	p := s.Look(ask)
	for _, a := range p.Result.Actions {
		if a.About().OnlyAsks {
			s.do(p, a)
		}
	}
}

// Fix carries out actions, with a new pass for each, until none is due. It returns their events.
func (s *Scene) Fix() []report.Event {
	s.T.Helper()
	var events []report.Event
	for range 20 {
		p := s.Pass()
		if len(p.Result.Actions) == 0 {
			return events
		}
		events = append(events, s.do(p, p.Result.Actions[0]).Events...)
	}
	s.T.Fatalf("the repairs do not end: %s", s.Pass())
	return nil
}
