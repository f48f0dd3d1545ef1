package sidecar

import (
	"os"
	"runtime/debug"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
)

// This file is what the service does with each of its passes, on the loop.

const (
	// A pass that takes largePass has read something large. tidyAfter that, spare memory is handed back.
	largePass = 50 * time.Millisecond
	tidyAfter = 2 * time.Second
)

func (s *service) passed(pass *loop.Pass, err error) {
	if s.latest.Load() == nil {
		defer func() {
			select {
			case s.started <- err:
			default:
			}
		}()
		if err != nil {
			return
		}
	}
	s.survey(pass, err)
	if err != nil {
		s.publish(s.stalled(err))
		return
	}
	s.files.Watch(pass.Snapshot.Watch)
	s.followApplies(pass.Snapshot)
	s.keepConfig(pass.Snapshot)
	s.publish(*pass)
	if s.tidy == nil || s.project.Now().Sub(pass.Snapshot.Time) > largePass {
		s.tidySoon()
	}
}

// followApplies has a pass made whenever Terraform starts in a root whose state is remote. An apply there changes no
// file on this machine, and shows only among the processes, for as long as it runs.
func (s *service) followApplies(snap *snapshot.Snapshot) {
	var records []string
	for _, pull := range snap.Pulls {
		if pull.Root.Shared() {
			records = append(records, pull.Root.BackendRecord())
		}
	}
	s.seesApplies.Store(s.opens.Watch(records, s.loop.Changed))
}

// stalled returns the last pass with only the reason why there is no newer one.
func (s *service) stalled(err error) loop.Pass {
	pass := *s.latest.Load()
	pass.Report.CheckedAt = s.project.Now().UTC()
	f := report.ProjectUnreadable.Finding(".", "", "Nothing is checked or repaired: "+err.Error()+".")
	pass.Report.SetFindings([]report.Finding{
		f.Advise("Restore that environment, or restart unwilt with another --env.", ""),
	})
	return pass
}

func (s *service) publish(pass loop.Pass) {
	pass.Report.Dashboard = s.url
	s.latest.Store(&pass)
	s.journal.changed.raise()
}

// published returns the latest report.
func (s *service) published() report.Report {
	r := s.latest.Load().Report
	r.Gateway = s.front.gateway.Report()
	return r
}

// noteRead notes that somebody is at work, which keeps remote state current.
func (s *service) noteRead() {
	s.readAt.Store(s.project.Now().Unix())
	if s.latest.Load().Resting {
		s.loop.Changed()
	}
}

// keepConfig saves the unwilt.yaml that is in force, for a start at which that file is broken.
func (s *service) keepConfig(snap *snapshot.Snapshot) {
	text, path := snap.ConfigText, s.project.State.KeptConfig()
	if s.claim == nil || s.keptConfig != nil && s.keptConfig.Equal(text) {
		return
	}
	if text.Empty() {
		_ = os.Remove(path) // there may be none
	} else if statedir.WriteFile(path, []byte(text.Reveal())) != nil {
		return // the next pass tries again
	}
	s.keptConfig = &text
}

func (s *service) tidySoon() {
	if s.tidy == nil {
		s.tidy = time.AfterFunc(tidyAfter, debug.FreeOSMemory)
	}
	s.tidy.Reset(tidyAfter)
}
