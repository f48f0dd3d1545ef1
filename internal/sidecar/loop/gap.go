package loop

import (
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

const (
	// longestGap between passes keeps times such as "12 min ago" true.
	longestGap = time.Minute
	// While a change is awaited that shows in no file, a pass is made after idleFactor times its own duration, though
	// not sooner than idleGap.
	idleFactor = 2000
	idleGap    = 15 * time.Second
	// A pull costs about a second of CPU. So once nothing has read for restAfter, one is made each restingPulls.
	restAfter    = time.Hour
	restingPulls = 30 * time.Minute
)

// gapAfter returns how long the service may rest after a pass that took so long, if nothing wakes it.
func gapAfter(pass Pass, took time.Duration) time.Duration {
	if !awaitsUnseenChange(pass) {
		return longestGap
	}
	gap := min(max(idleFactor*took, idleGap), longestGap)
	if slices.ContainsFunc(pass.Snapshot.Faults, isUnsaved) {
		gap /= 5 // each pass tries the save again
	}
	return gap
}

// awaitsUnseenChange reports whether the report may go out of date with no file changing: a process ends, or a fault
// is mended by a new mount or a newly installed program.
func awaitsUnseenChange(pass Pass) bool {
	s, verdict := pass.Snapshot, pass.Report.Verdict
	return verdict == report.VerdictWarning || verdict == report.VerdictError ||
		len(s.Faults) > 0 || len(s.Gardens) > 0 || s.Pause != nil || s.Unsettled()
}

func isUnsaved(f snapshot.Fault) bool {
	return f.Kind == snapshot.MemoryUnsaved || f.Kind == snapshot.TimelineUnsaved
}

// isResting reports whether nobody is at work, and nothing waits for a newer state.
func isResting(pass Pass, readAt time.Time) bool {
	s := pass.Snapshot
	awaitsState := slices.ContainsFunc(pass.Report.Findings, func(f report.Finding) bool {
		return f.Severity == report.Error || strings.HasPrefix(string(f.Code), "credential.")
	})
	inUse := len(s.Caches)+len(s.Gardens)+len(s.Clients) > 0 || s.Time.Sub(readAt) < restAfter
	return !inUse && !awaitsState && len(s.Pulls) > 0 && s.Config.PullInterval == 0
}

func pullInterval(s *snapshot.Snapshot, resting bool) time.Duration {
	if resting {
		return restingPulls
	}
	return s.Config.Pulls()
}
