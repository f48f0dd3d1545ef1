package sidecar

import (
	"context"
	"fmt"
	"os"

	"github.com/unwilt/unwilt/internal/output/timeline"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/metronome"
)

// review adds to a pass what only the service knows, and records on the timeline what works.
func (s *service) review(pass *Pass, err error) {
	now := s.project.Now()
	if err != nil {
		if s.history != nil {
			s.history.Pass(now, func([]report.Standing) []report.Standing {
				return timeline.Unwatched("The project could not be read.")
			})
		}
		return
	}
	if s.history == nil {
		s.timeline.Track(nil, pass.Snapshot.Config.Webhooks)
		message := fmt.Sprintf("The service started (version %s, pid %d).", s.Version, os.Getpid())
		s.history = s.timeline.Watch(pass.Snapshot.Time, message)
	}
	pass.Report.Observing = s.Observe
	pass.Report.SetFindings(s.notices.addTo(pass.Snapshot, pass.Report.Findings))
	diagnose.MarkFailedRepairs(pass.Snapshot.Memory, pass.Report.Findings)
	s.history.Pass(now, func(before []report.Standing) []report.Standing {
		return learn.Standings(pass.Snapshot, pass.Report, before)
	})
}

// beat keeps the end of the watched time current, so that a kill leaves a true one.
func (s *service) beat(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-metronome.Next(timeline.BeatInterval):
		}
		// Nothing may be written into a state folder that has been deleted.
		if err := s.claim.Check(); err != nil {
			return err
		}
		if s.history.Beat(s.project.Now()) {
			s.activity.raise()
		}
	}
}

func (s *service) endHistory() {
	if s.history != nil && s.claim.Check() == nil {
		s.history.Stop(s.project.Now())
	}
}
