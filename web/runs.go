package web

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// run is a subject's adjoining periods of one state, oldest first.
type run []report.Period

func (r run) state() report.State { return r[0].State }

func (r run) stretch() stretch { return stretch{r[0].From, r[len(r)-1].To} }

func (r run) ongoing() bool { return r[len(r)-1].Ongoing }

// cause is that of the longest period.
func (r run) cause() string {
	return slices.MaxFunc(r, func(a, b report.Period) int { return cmp.Compare(a.To.Sub(a.From), b.To.Sub(b.From)) }).Cause
}

// runsOf divides one subject's periods, which are in order.
func runsOf(periods []report.Period) []run {
	var runs []run
	first := 0
	for i, p := range periods {
		if next := i + 1; next == len(periods) || periods[next].State != p.State || !periods[next].From.Equal(p.To) {
			runs, first = append(runs, periods[first:next]), next
		}
	}
	return runs
}

// drawn returns what a lane shows of one state. Runs that are less than a pixel apart become one, but never across
// time that was not watched.
func (v view) drawn(runs []run, state report.State) []stretch {
	var shown []stretch
	var watchedUntil time.Time
	joinable := false
	for _, r := range runs {
		if r.state() == report.NotWatched {
			continue
		}
		s := r.stretch().within(v.stretch)
		joinable = joinable && !s.From.After(watchedUntil)
		watchedUntil = s.To
		switch last := len(shown) - 1; {
		case r.state() != state:
		case joinable && s.From.Sub(shown[last].To) < v.pixel() && s.To.After(shown[last].To):
			shown[last].To = s.To
		default:
			shown, joinable = append(shown, s), true
		}
	}
	return shown
}

// path returns bars from top to bottom as the data of one SVG path, which costs a few bytes each.
func (v view) path(bars []stretch, top, bottom int) string {
	var d []byte
	for _, bar := range bars {
		d = appendPlace(append(d, 'M'), v.x(bar.From))
		d = strconv.AppendInt(append(d, ' '), int64(top), 10)
		d = strconv.AppendInt(append(d, 'V'), int64(bottom), 10)
		d = appendPlace(append(d, 'H'), v.x(bar.To))
		d = append(strconv.AppendInt(append(d, 'V'), int64(top), 10), 'z')
	}
	return string(d)
}

// appendPlace writes two decimals, several times as fast as strconv.AppendFloat with a fixed precision.
func appendPlace(d []byte, x float64) []byte {
	hundredths := int64(x*100 + 0.5)
	return append(strconv.AppendInt(d, hundredths/100, 10), '.', byte('0'+hundredths/10%10), byte('0'+hundredths%10))
}

// covered returns how much of the view lies in at least one of some stretches, which it sorts.
func (v view) covered(stretches []stretch) time.Duration {
	slices.SortFunc(stretches, func(a, b stretch) int { return a.From.Compare(b.From) })
	var total time.Duration
	rest := v.stretch
	for _, s := range stretches {
		if s = s.within(rest); s.length() > 0 {
			total, rest.From = total+s.length(), s.To
		}
	}
	return total
}

// stretchesOf returns the runs that have one of the states.
func stretchesOf(runs []run, states ...report.State) []stretch {
	var stretches []stretch
	for _, r := range runs {
		if slices.Contains(states, r.state()) {
			stretches = append(stretches, r.stretch())
		}
	}
	return stretches
}

var watchedStates = []report.State{report.Working, report.NotWorking, report.Assumed, report.Paused}
