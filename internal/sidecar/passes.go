package sidecar

import (
	"context"
	"runtime/debug"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/report"
)

const (
	// shortestGap bounds the work if files, or a fault, call for one pass after another.
	shortestGap = 5 * time.Millisecond
	// tidyAfter is how long the service must be idle before it hands spare memory back.
	tidyAfter = 2 * time.Second
)

func (s *service) ask() diagnose.Ask { return diagnose.Ask{Background: !s.Observe} }

// makePasses makes a pass whenever a file settles, a job ends or a deadline arrives.
func (s *service) makePasses(ctx context.Context) error {
	tidy := time.AfterFunc(tidyAfter, debug.FreeOSMemory)
	defer tidy.Stop()
	for {
		// Nothing may be written into a state folder that has been deleted.
		if err := s.claim.Check(); err != nil {
			return err
		}
		activity, began := s.activity.wait(), time.Now()
		next := s.makePass()
		if time.Since(began) > 10*shortestGap { // it read something large
			tidy.Reset(tidyAfter)
		}
		time.Sleep(shortestGap)
		select {
		case <-ctx.Done():
			return nil
		case <-activity:
		case <-s.files.Signals():
		case <-time.After(next.Sub(s.project.Now())):
		}
	}
}

// makePass starts a pass's actions, publishes its report, and returns the latest time for the next.
func (s *service) makePass() time.Time {
	pass, err := s.Look(s.ask())
	if err != nil {
		s.publish(s.stalled(err))
		return s.project.Now().Add(idleGap)
	}
	s.forgetJobs(pass.began)
	paused := s.Observe || pass.Report.Pause != nil
	for _, a := range pass.Actions {
		if !paused || a.About().OnlyAsks {
			s.start(pass, a)
		}
	}
	s.watchFiles(pass)
	s.publish(pass)
	return credential.Sooner(pass.Snapshot.Time.Add(gapAfter(pass, time.Since(pass.began))), pass.Next)
}

func (s *service) watchFiles(pass Pass) {
	s.files.Watch(slices.Concat(pass.Snapshot.Watch, []string{s.project.State.Pause(), s.project.State.Wake()}))
}

// stalled returns the last pass with only the reason why there is no newer one.
func (s *service) stalled(err error) Pass {
	pass := *s.latest.Load()
	pass.Report.CheckedAt = s.project.Now().UTC()
	f := report.ProjectUnreadable.Finding(".", "", "Nothing is checked or repaired: "+err.Error()+".")
	pass.Report.SetFindings([]report.Finding{
		f.Advise("Restore that environment, or restart unwilt with another --env.", ""),
	})
	return pass
}

func (s *service) publish(pass Pass) {
	pass.Report.Dashboard, pass.Report.Observing = s.url, s.Observe
	s.latest.Store(&pass)
	s.syncGateway(pass)
	writeReport(s.project, s.Report())
	s.recorded.raise()
}
