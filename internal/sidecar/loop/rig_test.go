package loop_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
)

// sim is a world with a service in it, which goes on only step by step.
type sim struct {
	*world
	process *scene.Process
	service *loop.View
	// last is the service's last pass, and passed is told of each.
	last   loop.Pass
	passed func(loop.Pass)
	readAt time.Time
	// next is when the loop wants its next turn.
	next time.Time
}

func newSim(t *testing.T, l layout) *sim {
	s := &sim{world: newWorld(t, l), passed: func(loop.Pass) {}}
	s.readAt = s.Now()
	s.restart()
	return s
}

// restart kills the service, if there is one, and starts another.
func (s *sim) restart() {
	s.process, s.last = s.Start(), loop.Pass{}
	s.process.Interleaved, s.gateway.Serves = true, nil
	s.service = s.process.Open(s.Project, loop.ViewOptions{Gateway: s.gateway, Service: &loop.Service{
		ReadAt: func() time.Time { return s.readAt },
		Passed: func(pass *loop.Pass, err error) {
			s.Must(err)
			s.last = *pass
			s.passed(*pass)
		},
	}})
}

func (s *sim) turn() { s.next = s.process.Turn() }

func (s *sim) step(i int) (ended bool) {
	defer s.dateFiles()
	return s.process.Step(i)
}

// settle has the service notice all changes, and do all that it would at this moment.
func (s *sim) settle() {
	s.T.Helper()
	s.process.Changed()
	s.runUntil(func() bool { return len(s.process.Tasks()) == 0 && s.next.After(s.Now()) })
}

// runUntil makes turns and lets the oldest work go on, until done is true after a turn.
func (s *sim) runUntil(done func() bool) {
	s.T.Helper()
	for range 2000 {
		if s.turn(); done() {
			return
		}
		if len(s.process.Tasks()) > 0 {
			s.step(0)
		}
	}
	s.T.Fatalf("the loop does not get there; it has %q under way", s.process.Tasks())
}

// live lets time pass, with a turn whenever the loop wants one.
func (s *sim) live(d time.Duration) {
	s.T.Helper()
	s.settle()
	for end := s.Now().Add(d); s.next.Before(end); {
		s.Wait(s.next.Sub(s.Now()))
		s.runUntil(func() bool { return len(s.process.Tasks()) == 0 && s.next.After(s.Now()) })
	}
}

// task returns the place of the work whose name starts so, or -1.
func (s *sim) task(prefix string) int {
	return slices.IndexFunc(s.process.Tasks(), func(name string) bool { return strings.HasPrefix(name, prefix) })
}

// runTo goes on until some work has started, and leaves that before its first step.
func (s *sim) runTo(prefix string) {
	s.T.Helper()
	s.process.Changed()
	s.runUntil(func() bool { return s.task(prefix) >= 0 })
}

// finish lets some work alone go on to its end, with no turn.
func (s *sim) finish(prefix string) {
	for !s.step(s.task(prefix)) { //nolint:revive // the condition does the work
	}
}

// posted is a request, with its answer once that has come.
type posted struct {
	view    *loop.View
	answers int
	answer  loop.Answer
	err     error
}

func (p *posted) answered() bool { return p.answers > 0 }

func (s *sim) post(view *loop.View, request loop.Request, then func(*posted)) *posted {
	p := &posted{view: view}
	s.process.Post(view, request, func(answer loop.Answer, err error) {
		p.answers, p.answer, p.err = p.answers+1, answer, err
		if then != nil {
			then(p)
		}
	})
	return p
}

// shell opens the view of a command that the person runs.
func (s *sim) shell(options observe.Options) *loop.View {
	own := s.Project
	theirs := own.As(own.Paths.Project, "", own.Executable, append(slices.Clone(own.Environ), personsShell))
	return s.process.Open(theirs, loop.ViewOptions{Options: options})
}

func (s *sim) fix(then func(*posted)) *posted {
	ask := diagnose.Ask{At: s.Now(), Anew: true, ByPerson: true}
	return s.post(s.shell(observe.Options{}), loop.Request{Ask: ask, Wants: loop.All}, then)
}

func (s *sim) wanted() lease.Request {
	return lease.Request{Files: []string{s.Path(scene.File)}, Context: "dev"}
}

// credential is the call of a client in the person's shell.
func (s *sim) credential(then func(*posted)) *posted {
	client := snapshot.Client{Files: s.wanted().Files, Context: "dev"}
	return s.post(s.shell(observe.Options{Clients: []snapshot.Client{client}}), loop.ForClient(s.wanted()), then)
}

func (s *sim) events(kind report.EventType) []report.Event {
	return slices.DeleteFunc(slices.Clone(s.process.Events), func(e report.Event) bool { return e.Type != kind })
}

func codesIn(r report.Report) (codes []report.Code) {
	for _, f := range r.Findings {
		codes = append(codes, f.Code)
	}
	return codes
}
