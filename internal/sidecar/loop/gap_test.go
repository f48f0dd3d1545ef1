package loop

import (
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

func TestTheServiceRestsLessWhileAChangeMayShowInNoFile(t *testing.T) {
	const quick = time.Millisecond
	for sentence, c := range map[string]struct {
		snapshot   snapshot.Snapshot
		verdict    report.Verdict
		took, want time.Duration
	}{
		"all is well":             {snapshot.Snapshot{}, report.VerdictOK, quick, time.Minute},
		"something is unchecked":  {snapshot.Snapshot{}, report.VerdictUnchecked, quick, time.Minute},
		"a warning stands":        {snapshot.Snapshot{}, report.VerdictWarning, quick, 15 * time.Second},
		"an error stands":         {snapshot.Snapshot{}, report.VerdictError, quick, 15 * time.Second},
		"a Garden runs":           {snapshot.Snapshot{Gardens: []*snapshot.Garden{{}}}, report.VerdictOK, quick, 15 * time.Second},
		"an apply runs":           {snapshot.Snapshot{Roots: []*snapshot.Root{{Busy: true}}}, report.VerdictOK, quick, 15 * time.Second},
		"repairs are paused":      {snapshot.Snapshot{Pause: &report.Pause{}}, report.VerdictOK, quick, 15 * time.Second},
		"memory cannot be saved":  {snapshot.Snapshot{Faults: []snapshot.Fault{{Kind: snapshot.MemoryUnsaved}}}, report.VerdictOK, quick, 3 * time.Second},
		"a large project's error": {snapshot.Snapshot{}, report.VerdictError, 20 * time.Millisecond, 40 * time.Second},
		"a huge project's error":  {snapshot.Snapshot{}, report.VerdictError, time.Second, time.Minute},
	} {
		pass := Pass{Snapshot: &c.snapshot}
		pass.Report.Verdict = c.verdict
		if got := gapAfter(pass, c.took); got != c.want {
			t.Errorf("%s: it rests for %v, want %v", sentence, got, c.want)
		}
	}
}
