package loop

import (
	"maps"
	"time"

	"github.com/unwilt/unwilt/internal/pass/pause"
	"github.com/unwilt/unwilt/internal/report"
)

// This file is what only a person sets: the pause, and the logins that wait for them.

// SetPause stops background repairs, or with nil restarts them. If that cannot be saved, it holds in this loop all
// the same, and each pass tries again.
func (l *Loop) SetPause(wanted *report.Pause) error {
	now, before := l.project.Now(), l.pause
	switch {
	case wanted == nil && (before == nil || pause.Over(before, now)):
	case wanted == nil:
		l.notePause(report.RepairsResumed, now, "Repairs were resumed.")
	case wanted.Until.IsZero():
		l.notePause(report.RepairsPaused, now, "Repairs were paused until they are resumed.")
	default:
		l.notePause(report.RepairsPaused, now, "Repairs were paused for "+report.Span(wanted.Until.Sub(now))+".")
	}
	l.pause = wanted
	l.Changed()
	l.pauseErr = pause.Write(l.project.State, wanted)
	return l.pauseErr
}

// currentPause returns the pause that holds, or nil. It ends one that has run out.
func (l *Loop) currentPause() *report.Pause {
	if l.pauseErr != nil {
		l.pauseErr = pause.Write(l.project.State, l.pause)
	}
	if now := l.project.Now(); pause.Over(l.pause, now) {
		l.pause = nil
		if !l.readOnly {
			_ = pause.Write(l.project.State, nil) // it is over, saved or not
			l.notePause(report.RepairsResumed, now, "The pause is over; repairs go on.")
		}
	}
	return l.pause
}

func (l *Loop) notePause(kind report.EventType, now time.Time, message string) {
	l.journal.Append(report.Event{
		Time: now, Type: kind, Subject: report.ServiceSubject, Severity: report.Info, Message: message,
	})
}

// ShowLogin puts the code of an entry's device login into reports, until hide is called on the loop.
func (l *Loop) ShowLogin(entry string, login report.Login) (hide func()) {
	l.editLogins()[entry] = login
	return func() {
		if l.logins[entry] == login {
			delete(l.editLogins(), entry)
		}
	}
}

// editLogins leaves the map that snapshots have as it is.
func (l *Loop) editLogins() map[string]report.Login {
	edited := map[string]report.Login{}
	maps.Copy(edited, l.logins)
	l.logins = edited
	l.Changed()
	return edited
}
