package timeline

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/store"
)

var noon = time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)

func second(n int) time.Time { return noon.Add(time.Duration(n) * time.Second) }

func watching(cause string) func([]report.Standing) []report.Standing {
	return func([]report.Standing) []report.Standing {
		return []report.Standing{{Subject: report.ServiceSubject, State: report.Working, Cause: cause}}
	}
}

func beatUntil(w *Watch, from, to int) {
	for at := from; at <= to; at += 5 {
		w.Beat(second(at))
	}
}

func wantHistory(t *testing.T, w *Writer, now int, want ...string) {
	t.Helper()
	w.Flush()
	periods, err := w.Store().Periods(t.Context(), second(-9000), second(9000), second(now))
	var got []string
	for _, p := range periods {
		got = append(got, fmt.Sprintf("%.0f-%.0f %s", p.From.Sub(noon).Seconds(), p.To.Sub(noon).Seconds(), p.Cause))
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
}

func TestTimeThatWasNotWatchedHasItsCause(t *testing.T) {
	w := NewWriter(filepath.Join(t.TempDir(), "timeline.db"), func() {})
	defer w.Close()
	start := func(at int) *Watch {
		w.Flush()
		watch := w.Watch(second(at), "")
		watch.Pass(second(at), watching("up"))
		return watch
	}
	start(0).Stop(second(3))
	beatUntil(start(100), 105, 110)
	watch := start(200)
	if watch.Beat(second(205)) || !watch.Beat(second(300)) {
		t.Error("only the beat after a sleep calls for a pass")
	}
	watch.Pass(second(301), watching("up"))
	beatUntil(watch, 305, 600)
	wantHistory(t, w, 600, "0-3 up", "3-100 "+stopped, "100-110 up", "110-200 "+killed, "200-205 up", "205-301 "+asleep,
		"301-485 up", "485-600 "+stuck)

	stops, err := w.Store().Events(t.Context(), store.Query{Types: []report.EventType{report.ServiceStopped}, Oldest: true})
	if err != nil || len(stops) != 2 || !stops[0].Time.Equal(second(3)) || !stops[1].Time.Equal(second(110)) {
		t.Errorf("want a stop, and one for the kill, got %+v, %v", stops, err)
	}
}

func TestAClockThatIsTurnedBackLosesNoHistory(t *testing.T) {
	w := NewWriter(filepath.Join(t.TempDir(), "timeline.db"), func() {})
	defer w.Close()
	watch := w.Watch(second(0), "")
	watch.Pass(second(0), watching("before"))
	watch.Beat(second(10))
	watch.Pass(second(-3600), watching("after"))
	watch.Beat(second(-3590))
	wantHistory(t, w, -3590, "0-10 before", "-3600--3590 after")
}

func TestChangesThatWereLostLeaveNoClaim(t *testing.T) {
	w, obstacle := blocked(t)
	watch := w.Watch(second(0), "")
	for at := range maxSurveys + 2 {
		watch.Pass(second(at), watching(strconv.Itoa(at)))
		w.Flush()
	}
	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	w.Await(t.Context())
	wantHistory(t, w, 502, "499-500 499", "500-501 500", "501-502 501")
}

func TestABeatWakesNoReader(t *testing.T) {
	var woken atomic.Int32
	w := NewWriter(filepath.Join(t.TempDir(), "timeline.db"), func() { woken.Add(1) })
	defer w.Close()
	watch := w.Watch(second(0), "")
	watch.Pass(second(0), watching("up"))
	w.Flush()
	before := woken.Load()
	beatUntil(watch, 5, 50)
	if w.Flush(); before == 0 || woken.Load() != before {
		t.Errorf("woken %d times, then %d", before, woken.Load())
	}
}
