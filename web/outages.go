package web

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/store"
)

// How many outages are listed, at first and on request.
const fewOutages, manyOutages = 3, 200

// outage is a run in which a subject did not work, whole even where it reaches out of the view.
type outage struct {
	run
	id, name string
	// link shows the events around it.
	link string
}

// outageID goes by the run's first period in view, which is all that its bar knows.
func outageID(p report.Period) string {
	return anchor("outage", p.Subject) + "-" + strconv.FormatInt(p.From.UnixMicro(), 36)
}

// listOutages lists the latest of some outages, and the one that the reader chose.
func listOutages(ctx context.Context, s *store.Store, p *page, all []run, names map[string]string) ([]outage, error) {
	slices.SortStableFunc(all, func(a, b run) int { return b[0].From.Compare(a[0].From) })
	limit, chosen := fewOutages, p.params.Get("outage")
	if p.params.Get("outages") == "all" {
		limit = manyOutages
	}
	var listed []outage
	for i, r := range all {
		if i >= limit && (chosen == "" || outageID(r[0]) != chosen) {
			continue
		}
		o := outage{run: r, id: outageID(r[0]), name: names[r[0].Subject]}
		if in := r.stretch(); !in.From.After(p.view.From) || !in.To.Before(p.view.To) {
			whole, err := s.Run(ctx, r[0], p.now)
			if err != nil {
				return nil, err
			}
			if len(whole) > 0 { // else it was pruned a moment ago
				o.run = whole
			}
		}
		const margin = time.Minute
		in := o.stretch()
		o.link = p.rangeLink(spanFor(in.length()+2*margin), in.To.Add(margin),
			"subject", r[0].Subject, "type", "", "severity", "", "q", "") + "#events"
		listed = append(listed, o)
	}
	return listed, nil
}

// lastCauses returns the last few periods of a run, and how many came before them.
func (r run) lastCauses() (last []report.Period, earlier int) {
	earlier = max(len(r)-10, 0)
	return r[earlier:], earlier
}
