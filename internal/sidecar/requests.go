package sidecar

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/pause"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
	"github.com/unwilt/unwilt/web"
)

// This file is the service as the dashboard and the API see it: web.Service.

var (
	errObserving         = errors.New("the service runs in observe mode, and repairs nothing")
	errUnknownCredential = errors.New("unknown credential")
)

func (s *service) Report() report.Report {
	s.noteRead()
	return s.published()
}

func (s *service) Config() config.Config { return s.latest.Load().Snapshot.Config }

func (s *service) Changed() <-chan struct{} { return s.journal.changed.wait() }

// press posts the request of a button.
func (s *service) press(ctx context.Context, request loop.Request) (loop.Answer, error) {
	if s.Observe {
		return loop.Answer{}, errObserving
	}
	ask := &request.Ask
	ask.Background, ask.ByPerson, ask.Anew, ask.At = true, true, true, s.project.Now()
	defer s.journal.Flush()
	return s.loop.Ask(ctx, s.view, request)
}

func (s *service) Fix(ctx context.Context) (report.Report, error) {
	answer, err := s.press(ctx, loop.Request{Wants: loop.All, Distrust: true})
	if err != nil {
		return report.Report{}, err
	}
	return s.reportOf(answer), nil
}

func (s *service) Renew(ctx context.Context, id string) (web.Outcome, error) {
	e := s.view.Latest().Entry(id)
	switch {
	case e == nil:
		return web.Outcome{}, errUnknownCredential
	case e.Token.Renewal.By == "" || !e.InUse:
		return web.Outcome{}, fmt.Errorf("nothing renews user %s here", e.User.Name)
	}
	answer, err := s.press(ctx, loop.Request{
		Ask:   diagnose.Ask{RenewID: id, Renew: e.Fingerprint()},
		Wants: func(spec *action.Spec) bool { return spec.Entry != nil && spec.Entry.ID == id },
	})
	if err != nil {
		return web.Outcome{}, err
	}
	return renewalOutcome(e, answer)
}

func (s *service) RefreshGarden(ctx context.Context) (web.Outcome, error) {
	answer, err := s.press(ctx, loop.Request{
		Ask: diagnose.Ask{RefreshGarden: true}, Distrust: true,
		Wants: func(spec *action.Spec) bool { return spec.ForGarden },
	})
	if err != nil {
		return web.Outcome{}, err
	}
	var facts []action.Fact
	var left []report.Finding
	for _, g := range answer.Snapshot.Gardens {
		fact := action.NotReloaded{Garden: g.ID}
		if f, missed := notReloaded(answer, g); missed {
			fact.Why, left = &f, append(left, f)
		}
		facts = append(facts, fact)
	}
	if err := s.record(facts); err != nil {
		return web.Outcome{}, err
	}
	s.catchUp(ctx)
	return refreshOutcome(answer, left)
}

func (s *service) Pause(d time.Duration) error {
	return s.setPause(s.ctx, pause.For(d, s.project.Now()))
}

func (s *service) Resume() error { return s.setPause(s.ctx, nil) }

func (s *service) StateChanged() {
	event := report.Event{
		Time: s.project.Now(), Type: report.HookReceived, Subject: "/hooks/refresh", Severity: report.Info,
		Message: "A hook says that state has changed, so it is read again.",
	}
	_ = s.loop.Do(func(l *loop.Loop) { // it may be stopping
		l.Record(nil, event)
		l.Post(s.view, loop.Request{Distrust: true, Until: loop.NextPass}, func(loop.Answer, error) {})
	})
}
