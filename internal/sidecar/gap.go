package sidecar

import (
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

const (
	// longestGap between passes keeps times such as "12 min ago" true, and shows `status` that the service is alive.
	longestGap = time.Minute
	// While a change is awaited that shows in no file, a pass is made after idleFactor times its own duration, though
	// not sooner than idleGap.
	idleFactor = 2000
	idleGap    = 15 * time.Second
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
