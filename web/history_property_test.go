package web

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	recording "github.com/unwilt/unwilt/internal/output/timeline"
	"github.com/unwilt/unwilt/internal/report"
)

// playedHistory plays one random history, by a clock of its own, against the real recorder and store.
type playedHistory struct {
	random *rand.Rand
	path   string
	now    time.Time
	writer *recording.Writer
	watch  *recording.Watch
	// present is how things stand, and truth how they stood whenever the service was watching.
	present []report.Standing
	truth   map[string][]report.Period
}

var playedSubjects = []string{report.ServiceSubject, "k#a", "k#b"}

// length is from 1 ms to limit, and as likely of any order of magnitude as of another.
func (h *playedHistory) length(limit time.Duration) time.Duration {
	return time.Duration(math.Pow(float64(limit.Milliseconds()), h.random.Float64())) * time.Millisecond
}

func (h *playedHistory) pass() {
	h.watch.Pass(h.now, func([]report.Standing) []report.Standing { return slices.Clone(h.present) })
}

func (h *playedHistory) start() {
	h.writer = recording.NewWriter(h.path, func() {})
	h.watch = h.writer.Watch(h.now, "")
	h.pass()
}

// run lets watched time go by, with the service's beats and passes.
func (h *playedHistory) run(d time.Duration) {
	for _, s := range h.present {
		h.truth[s.Subject] = append(h.truth[s.Subject], report.Period{State: s.State, From: h.now, To: h.now.Add(d)})
	}
	for end, beats := h.now.Add(d), 1; h.now.Before(end); beats++ {
		h.now = h.now.Add(min(recording.BeatInterval, end.Sub(h.now)))
		h.watch.Beat(h.now)
		if beats%12 == 0 {
			h.pass()
		}
		if beats%1000 == 0 { // or this clock would outrun the writer's queue
			h.writer.Flush()
		}
	}
	h.pass()
	h.writer.Flush()
}

// change gives each subject another state, or cause, or takes it out of use.
func (h *playedHistory) change() {
	h.present = []report.Standing{{Subject: report.ServiceSubject, State: []report.State{report.Working, report.Paused}[h.random.IntN(5)/4]}}
	for _, subject := range playedSubjects[1:] {
		states := []report.State{report.Working, report.Working, report.NotWorking, report.NotWorking, report.Assumed, ""}
		if state := states[h.random.IntN(len(states))]; state != "" {
			h.present = append(h.present, report.Standing{Subject: subject, State: state, Cause: strconv.Itoa(h.random.IntN(2))})
		}
	}
}

func (h *playedHistory) step() {
	switch h.change(); h.random.IntN(10) {
	case 0: // stopped
		h.watch.Stop(h.now)
		fallthrough
	case 1: // killed
		h.writer.Close()
		h.now = h.now.Add(h.length(5 * day))
		h.start()
	case 2: // asleep, after which either a beat or a pass comes first
		h.now = h.now.Add(16*time.Second + h.length(day))
		if h.random.IntN(2) == 0 {
			h.watch.Beat(h.now)
		}
		h.pass()
	default:
		h.pass()
	}
	h.run(h.length(6 * time.Hour))
}

// extent is a stretch in a lane's own units.
type extent struct{ from, to float64 }

// drawnIn reads a lane's bars back from the page.
func drawnIn(html, subject string) map[report.State][]extent {
	_, lane, _ := strings.Cut(html, `data-lane="`+subject+`"`)
	lane, _, _ = strings.Cut(lane, "</svg>")
	drawn := map[report.State][]extent{}
	for _, path := range regexp.MustCompile(`<path data-state="([^"]+)" d="([^"]*)"`).FindAllStringSubmatch(lane, -1) {
		for bar := range strings.FieldsFuncSeq(path[2], func(r rune) bool { return r == 'z' }) {
			var e extent
			var y int
			if _, err := fmt.Sscanf(bar, "M%f %dV%dH%f", &e.from, &y, &y, &e.to); err == nil {
				drawn[report.State(path[1])] = append(drawn[report.State(path[1])], e)
			}
		}
	}
	return drawn
}

// outside returns one of some extents that does not lie within others, each of which is grown by slack.
func outside(some, others []extent, slack float64) (extent, bool) {
	others = slices.SortedFunc(slices.Values(others), func(a, b extent) int { return cmp.Compare(a.from, b.from) })
	for _, e := range some {
		reached, entered := e.from, false
		for _, other := range others {
			if other.from-slack <= reached && other.to+slack >= reached {
				reached, entered = other.to+slack, true
			}
		}
		if !entered || reached < e.to {
			return e, true
		}
	}
	return extent{}, false
}

// trueIn places a subject's true periods in a range whose end is at the given place.
func (h *playedHistory) trueIn(subject string, in stretch, end float64) (byState map[report.State][]extent, all []extent) {
	byState = map[report.State][]extent{}
	x := func(t time.Time) float64 { return min(max(float64(t.Sub(in.From))/float64(in.length()), 0), 1) * end }
	for _, p := range h.truth[subject] {
		if p.To.After(in.From) && p.From.Before(in.To) {
			byState[p.State], all = append(byState[p.State], extent{x(p.From), x(p.To)}), append(all, extent{x(p.From), x(p.To)})
		}
	}
	return byState, all
}

// trueTotals relies on all subjects' periods being cut at the same moments.
func (h *playedHistory) trueTotals(in stretch) (down, watched time.Duration) {
	for _, p := range h.truth[report.ServiceSubject] {
		length := max(stretch{p.From, p.To}.within(in).length(), 0)
		watched += length
		if slices.ContainsFunc(slices.Concat(h.truth["k#a"], h.truth["k#b"]), func(other report.Period) bool {
			return other.State == report.NotWorking && other.From.Equal(p.From)
		}) {
			down += length
		}
	}
	return down, watched
}

func (h *playedHistory) check(t *testing.T, s span, until time.Time) {
	t.Helper()
	params, in, end := url.Values{"range": {s.name}}, stretch{until.Add(-s.length), until}, nowAt
	if until.Before(h.now) {
		params.Set("until", until.Format(time.RFC3339Nano))
		end = width
	}
	p := newPage(report.Report{}, params, h.now)
	var err error
	p.timeline, err = drawTimeline(t.Context(), h.writer.Store(), p)
	must(t, err)
	var html strings.Builder
	must(t, timelineView(p, p.timeline).Render(t.Context(), &html))

	const pixel, rounding = 0.51, 0.006 // on each side
	for _, subject := range playedSubjects {
		drawn := drawnIn(html.String(), subject)
		truth, watched := h.trueIn(subject, in, end)
		for _, state := range watchedStates {
			if e, found := outside(truth[state], drawn[state], rounding); found {
				t.Errorf("%v: %s was %s at %v, and that is not drawn", params, subject, state, e)
			}
			if e, found := outside(drawn[state], truth[state], pixel); found {
				t.Errorf("%v: %s is drawn as %s at %v, and was not", params, subject, state, e)
			}
			if e, found := outside(drawn[state], watched, rounding); found {
				t.Errorf("%v: %s is drawn as %s at %v, and was not watched", params, subject, state, e)
			}
		}
	}
	if down, watched := h.trueTotals(in); p.timeline.down != down || p.timeline.watched != watched {
		t.Errorf("%v: down %v of %v, want %v of %v", params, p.timeline.down, p.timeline.watched, down, watched)
	}
}

func TestThePeriodsThatAreDrawnAreTheTrueOnes(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("UNWILT_TEST_SEED"), "1"), 10, 64)
	must(t, err)
	for round := range uint64(8) {
		t.Run(fmt.Sprintf("seed %d, history %d", seed, round), func(t *testing.T) {
			h := &playedHistory{
				random: rand.New(rand.NewPCG(seed, round)), path: filepath.Join(t.TempDir(), "timeline.db"),
				now: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), truth: map[string][]report.Period{},
			}
			h.change()
			h.start()
			defer func() { h.writer.Close() }()
			h.run(time.Second)
			for range 60 {
				h.step()
			}
			for _, s := range spans {
				h.check(t, s, h.now)
				for range 3 { // and a view of the past, around some change
					past := h.truth[report.ServiceSubject]
					at := past[h.random.IntN(len(past))].From.Add(h.length(s.length))
					if at.Before(h.now) {
						h.check(t, s, at)
					}
				}
			}
		})
	}
}
