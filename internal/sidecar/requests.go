package sidecar

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/web"
)

// This file is the service as the dashboard and the API see it: web.Service.

var (
	errObserving         = errors.New("the service runs in observe mode, and repairs nothing")
	errUnknownCredential = errors.New("unknown credential")
)

var (
	_ web.Teller         = (*service)(nil)
	_ web.LoginCanceller = (*service)(nil)
)

func (s *service) Report() report.Report {
	r := s.latest.Load().Report
	r.Gateway = s.gateway.Report()
	return r
}

func (s *service) Config() config.Config { return s.latest.Load().Snapshot.Config }

func (s *service) Changed() <-chan struct{} { return s.recorded.wait() }

// request drives one of the user's requests, which goes ahead during a pause too.
func (s *service) request(ctx context.Context, ask diagnose.Ask, wanted Wanted) (Pass, error) {
	if s.Observe {
		return Pass{}, errObserving
	}
	ask.Background, ask.ByPerson, ask.Since = true, true, s.project.Now()
	pass, err := s.Drive(ctx, ask, wanted)
	pass.Report.Dashboard = s.url
	s.refresh(ctx)
	return pass, err
}

// refresh waits until the service's own report is from after this call.
func (s *service) refresh(ctx context.Context) {
	now := s.project.Now()
	s.activity.raise()
	for changed := s.Changed(); s.Report().CheckedAt.Before(now); changed = s.Changed() {
		select {
		case <-changed:
		case <-time.After(catchUp):
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *service) Fix(ctx context.Context) (report.Report, error) {
	s.observer.Distrust()
	pass, err := s.request(ctx, diagnose.Ask{}, All)
	return pass.Report, err
}

func (s *service) Renew(ctx context.Context, id string) error {
	_, err := s.RenewOutcome(ctx, id)
	return err
}

func (s *service) RenewOutcome(ctx context.Context, id string) (web.Outcome, error) {
	e := s.latest.Load().Snapshot.Entry(id)
	switch {
	case e == nil:
		return web.Outcome{}, errUnknownCredential
	case e.Renewal.By == "" || !e.InUse:
		return web.Outcome{}, fmt.Errorf("nothing renews user %s here", e.User.Name)
	}
	ask := diagnose.Ask{RenewID: id, Renew: e.Fingerprint()}
	pass, err := s.request(ctx, ask, func(spec *action.Spec) bool { return spec.Entry != nil && spec.Entry.ID == id })
	if err != nil {
		return web.Outcome{}, err
	}
	return renewalOutcome(e, pass)
}

func (s *service) RefreshGarden(ctx context.Context) error {
	_, err := s.RefreshGardenOutcome(ctx)
	return err
}

func (s *service) RefreshGardenOutcome(ctx context.Context) (web.Outcome, error) {
	s.observer.Distrust()
	s.notices.drop(refreshNotices)
	forGarden := func(spec *action.Spec) bool { return spec.ForGarden }
	pass, err := s.request(ctx, diagnose.Ask{RefreshGarden: true}, forGarden)
	if err != nil {
		return web.Outcome{}, err
	}
	left := gardensLeft(pass)
	if len(left) > 0 {
		s.notices.put(refreshNotices, left...)
		s.refresh(ctx)
	}
	return refreshOutcome(pass, left)
}

func (s *service) Pause(d time.Duration) error {
	defer s.refresh(s.ctx)
	_ = s.SetPause(PauseFor(d, s.project.Now())) // unsaved, it still holds in this process, and a finding says so
	return nil
}

func (s *service) Resume() error {
	defer s.refresh(s.ctx)
	_ = s.SetPause(nil) // as for Pause
	return nil
}

func (s *service) StateChanged() {
	s.record(report.Event{
		Time: s.project.Now(), Type: report.HookReceived, Subject: "/hooks/refresh", Severity: report.Info,
		Message: "A hook says that state has changed, so it is read again.",
	})
	s.observer.Distrust()
	s.activity.raise()
}
