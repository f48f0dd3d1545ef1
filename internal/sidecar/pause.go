package sidecar

import (
	"time"

	"github.com/unwilt/unwilt/internal/pass/pause"
	"github.com/unwilt/unwilt/internal/report"
)

// PauseFor returns a pause of length d from now, or with 0 one that only a resume ends.
func PauseFor(d time.Duration, now time.Time) *report.Pause {
	if d == 0 {
		return &report.Pause{}
	}
	return &report.Pause{Until: now.Add(d).UTC()}
}

// SetPause stops background repairs, or with nil restarts them. It holds across restarts of the service.
func (e *Engine) SetPause(wanted *report.Pause) error {
	now := e.project.Now()
	before := e.pause.Read()
	err := e.pause.Set(wanted)
	switch {
	case wanted == nil && (before == nil || pause.Over(before, now)):
	case wanted == nil:
		e.record(pauseEvent(report.RepairsResumed, now, "Repairs were resumed."))
	case wanted.Until.IsZero():
		e.record(pauseEvent(report.RepairsPaused, now, "Repairs were paused until they are resumed."))
	default:
		e.record(pauseEvent(report.RepairsPaused, now, "Repairs were paused for "+report.Span(wanted.Until.Sub(now))+"."))
	}
	return err
}

// currentPause returns the pause that holds at now, or nil. It ends one that has run out.
func (e *Engine) currentPause(now time.Time) *report.Pause {
	current := e.pause.Read()
	if !pause.Over(current, now) {
		return current
	}
	if e.options.Record == Everything {
		_ = e.pause.Set(nil) // it is over, saved or not
		e.record(pauseEvent(report.RepairsResumed, now, "The pause is over; repairs go on."))
	}
	return nil
}

func pauseEvent(kind report.EventType, now time.Time, message string) report.Event {
	return report.Event{Time: now, Type: kind, Subject: report.ServiceSubject, Severity: report.Info, Message: message}
}
