package web

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/words"
	"github.com/unwilt/unwilt/store"
)

// span is a range that the timeline can show.
type span struct {
	name, label  string
	length, tick time.Duration
}

const day = 24 * time.Hour

var spans = []span{
	{"15m", "15 min", 15 * time.Minute, 3 * time.Minute},
	{"1h", "1 h", time.Hour, 10 * time.Minute},
	{"6h", "6 h", 6 * time.Hour, time.Hour},
	{"24h", "24 h", day, 4 * time.Hour},
	{"7d", "7 days", 7 * day, day},
}

const (
	// nowAt is the share of the width that the past takes; the rest shows what is left of each life.
	nowAt = 90.0
	// The steps that all lanes share, and the bounds on one lane's part. They fix the page's size.
	allSteps, minSteps, maxSteps = 600, 12, 72
	// thinnest keeps a gap of a second visible in a week.
	thinnest = 0.25
)

// markKinds are the events that are drawn, with the shape of each.
var markKinds = map[report.EventType]struct{ shape, label string }{
	report.CredentialRenewed:  {"renewal", "Renewed"},
	report.CredentialCopied:   {"renewal", "Copied from state"},
	report.CredentialChanged:  {"change", "Changed by another program"},
	report.RenewalFailed:      {"failure", "Renewal failed"},
	report.OutputChanged:      {"change", "Output changed"},
	report.OutputRefreshed:    {"renewal", "Output refreshed"},
	report.OutputRenewed:      {"renewal", "Output renewed"},
	report.GardenCorrected:    {"eviction", "Cache corrected"},
	report.GardenEvicted:      {"eviction", "Cache evicted"},
	report.GardenReloaded:     {"reload", "Garden reloaded"},
	report.GardenReloadFailed: {"failure", "Reload failed"},
}

var legend = []choice{
	{"renewal", "Renewal"}, {"change", "Change"}, {"eviction", "Cache refresh"}, {"reload", "Reload"},
	{"failure", "Failure"},
}

type timeline struct {
	span   span
	window store.Window
	lanes  []lane
	// foldable is the number of lanes that are shown only on request.
	foldable int
}

type lane struct {
	key, name, summary string
	link               string // to the lane's events
	bars               []bar
	marks              []mark
}

// bar is a life, a run of lives or a gap.
type bar struct{ class, x, width, title string }

type mark struct{ shape, x, y, title, link string }

func drawTimeline(ctx context.Context, s *store.Store, p *page) (timeline, error) {
	rows, folded := p.credentialRows()
	if p.params.Get("lanes") == "all" {
		rows = slices.Concat(rows, folded)
	}
	t := timeline{span: spans[1], foldable: len(folded)}
	if i := slices.IndexFunc(spans, func(s span) bool { return s.name == p.params.Get("range") }); i >= 0 {
		t.span = spans[i]
	}
	steps := min(max(allSteps/(len(rows)+2), minSteps), maxSteps)
	t.window = store.Window{From: p.now.Add(-t.span.length), To: p.now, Steps: steps}

	add := func(l lane, subject string, types ...report.EventType) error {
		for _, eventType := range types {
			events, err := s.Marks(ctx, subject, eventType, t.window)
			if err != nil {
				return err
			}
			for _, e := range events {
				l.marks = append(l.marks, t.mark(e, len(l.bars) > 0))
			}
		}
		t.lanes = append(t.lanes, l)
		return nil
	}
	for _, c := range rows {
		history, err := s.Lane(ctx, c.ID, t.window)
		if err != nil {
			return t, err
		}
		l := lane{key: c.ID, name: p.laneName(c), summary: summarize(history), bars: t.bars(history),
			link: p.link("subject", c.ID, "type", "", "before", "")}
		err = add(l, c.ID,
			report.CredentialChanged, report.CredentialCopied, report.CredentialRenewed, report.RenewalFailed)
		if err != nil {
			return t, err
		}
	}
	outputs := lane{
		key: "outputs", name: "Outputs", summary: "Changes in state",
		link: p.link("type", outputTypes, "subject", "", "before", ""),
	}
	if err := add(outputs, "", report.OutputRefreshed, report.OutputRenewed, report.OutputChanged); err != nil {
		return t, err
	}
	garden := lane{
		key: "garden", name: "Garden", summary: "Cache refreshes and reloads",
		link: p.link("type", gardenTypes, "subject", "", "before", ""),
	}
	err := add(garden, "", report.GardenCorrected, report.GardenEvicted, report.GardenReloaded, report.GardenReloadFailed)
	return t, err
}

func summarize(history store.Lane) string {
	switch {
	case history.Count == 0:
		return "No history"
	case len(history.Gaps) == 0:
		return words.Plural(history.Count, "token") + ", no gaps"
	default:
		return words.Plural(history.Count, "token") + ", with gaps"
	}
}

func (t timeline) bars(history store.Lane) []bar {
	var bars []bar
	for i, life := range history.Lives {
		end := life.Until
		if end.IsZero() {
			end = t.window.To.Add(t.span.length)
		}
		class, title := "life "+string(life.Expiry), t.describeLife(life)
		if i+1 < len(history.Lives) {
			next := history.Lives[i+1].From
			if history.Count > len(history.Lives) {
				class, title, end = "life many", words.Plural(history.Count-1, "token")+", too many to draw apart", next
			} else if next.Before(end) {
				end = next
			}
		}
		if end.After(t.window.From) && end.After(life.From) {
			bars = append(bars, t.bar(class, life.From, end, title))
		}
	}
	for _, gap := range history.Gaps {
		title := fmt.Sprintf("No working credential for %s, from %s",
			report.Span(gap.To.Sub(gap.From)), t.relative(gap.From))
		bars = append(bars, t.bar("gap", gap.From, gap.To, title))
	}
	return bars
}

func (t timeline) describeLife(life report.Life) string {
	title := life.Fingerprint + ", from " + t.relative(life.From)
	if life.Until.IsZero() {
		return title + ", with no known end"
	}
	return fmt.Sprintf("%s, good for %s (%s)", title, report.Span(life.Until.Sub(life.From)), life.Expiry)
}

func (t timeline) bar(class string, from, to time.Time, title string) bar {
	width := max(t.x(to)-t.x(from), thinnest)
	if width < 1 {
		class += " thin" // The line between bars would cover it.
	}
	return bar{class, percent(t.x(from)), percent(width), title}
}

func (t timeline) mark(e report.Event, aboveBars bool) mark {
	kind := markKinds[e.Type]
	y := "22"
	switch {
	case aboveBars:
		y = "10"
	// A refresh of the cache and its reload are a moment apart, and would cover each other.
	case e.Type == report.GardenEvicted, e.Type == report.GardenCorrected:
		y = "15"
	case e.Type == report.GardenReloaded, e.Type == report.GardenReloadFailed:
		y = "30"
	}
	return mark{kind.shape, percent(t.x(e.Time)), y, kind.label + " " + t.relative(e.Time), t.eventLink(e.ID)}
}

// eventLink shows the list from this event down, with this event open.
func (t timeline) eventLink(id int64) string {
	return "/?range=" + t.span.name + "&before=" + strconv.FormatInt(id+1, 10) + "#" + eventAnchor(id)
}

func (t timeline) relative(at time.Time) string { return report.Relative(at, t.window.To) }

// x is a time's place, in percent of the width.
func (t timeline) x(at time.Time) float64 {
	return min(max(at.Sub(t.window.From).Seconds()/t.span.length.Seconds()*nowAt, 0), 100)
}

func percent(x float64) string { return strconv.FormatFloat(x, 'f', 2, 64) + "%" }

// ticks run from the oldest to the one before now. Their values are places.
func (t timeline) ticks() []choice {
	var ticks []choice
	for ago := t.span.length; ago > 0; ago -= t.span.tick {
		label := fmt.Sprintf("−%.0f min", ago.Minutes())
		if t.span.tick >= day {
			label = fmt.Sprintf("−%.0f d", ago.Hours()/24)
		} else if t.span.tick >= time.Hour {
			label = fmt.Sprintf("−%.0f h", ago.Hours())
		}
		ticks = append(ticks, choice{percent(t.x(t.window.To.Add(-ago))), label})
	}
	return ticks
}
