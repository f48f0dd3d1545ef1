package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
)

// This file is the service as the dashboard and the API see it: web.Service.

var errObserving = errors.New("the service runs in observe mode, and repairs nothing")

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
	e := s.latest.Load().Snapshot.Entry(id)
	switch {
	case e == nil:
		return errors.New("unknown credential")
	case e.Renewal.By == "" || !e.InUse:
		return fmt.Errorf("nothing renews user %s here", e.User.Name)
	}
	ask := diagnose.Ask{RenewID: id, Renew: e.Fingerprint()}
	pass, err := s.request(ctx, ask, func(spec *action.Spec) bool { return spec.Entry != nil && spec.Entry.ID == id })
	if err != nil {
		return err
	}
	after := pass.Snapshot.Entry(id)
	if len(pass.Report.Repairs) == 0 && after != nil && after.Fingerprint() == e.Fingerprint() {
		return errors.New("the renewal is held, because Terraform is at work or a finding must be mended first")
	}
	return failureIn(pass.Report.Repairs)
}

func (s *service) RefreshGarden(ctx context.Context) error {
	s.observer.Distrust()
	pass, err := s.request(ctx, diagnose.Ask{RefreshGarden: true}, func(spec *action.Spec) bool { return spec.ForGarden })
	if err != nil {
		return err
	}
	return cmp.Or(failureIn(pass.Report.Repairs), whyNotRefreshed(pass))
}

// whyNotRefreshed returns what keeps Garden from having the right outputs, or that there is nothing to refresh.
func whyNotRefreshed(pass Pass) error {
	held := []report.Code{
		report.TerraformPendingReplacement, report.GardenCacheStale, report.GardenConfigChanged, report.GardenProcessStale,
	}
	for _, f := range pass.Report.Findings {
		if slices.Contains(held, f.Code) {
			return errors.New(f.Message)
		}
	}
	for _, f := range pass.Snapshot.Feeds {
		switch {
		case f.Root.Busy:
			return errors.New("the refresh is held, because Terraform is at work")
		case f.Root.Unread:
			return fmt.Errorf("the refresh is held, because %s cannot be read", f.Root.Where)
		}
	}
	cached := slices.ContainsFunc(pass.Snapshot.Feeds, func(f *snapshot.Feed) bool { return f.Cache != nil })
	switch {
	case len(pass.Report.Repairs) > 0 || cached && len(pass.Snapshot.Gardens) == 0:
		return nil
	case len(pass.Snapshot.Gardens) > 0:
		return errors.New("the running Garden is not reloaded, because it could then apply the checkout (autoApply)")
	default:
		return errors.New("there is nothing to refresh: Garden has no cached outputs here, and is not running")
	}
}

func failureIn(events []report.Event) error {
	if i := slices.IndexFunc(events, func(e report.Event) bool { return e.Severity == report.Error }); i >= 0 {
		return errors.New(events[i].Message)
	}
	return nil
}

// Login starts a device login that outlives the request, and returns once its code can be shown.
func (s *service) Login(ctx context.Context, id string) error {
	snap := s.latest.Load().Snapshot
	e := snap.Entry(id)
	switch _, pending := snap.Memory.Logins[id]; {
	case s.Observe:
		return errObserving
	case e == nil:
		return errors.New("unknown credential")
	case pending:
		return nil
	}
	outcome := make(chan error, 2)
	s.mu.Lock()
	started := s.spawn(func() {
		_, err := s.LogIn(s.ctx, snap, e, func(report.Login) { outcome <- nil })
		outcome <- err
		s.activity.raise()
	})
	s.mu.Unlock()
	if !started {
		return s.ctx.Err()
	}
	select {
	case err := <-outcome:
		s.refresh(ctx)
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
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
