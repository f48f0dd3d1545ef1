package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

const eventsPerPage = 20

// page is all that one rendering of the dashboard shows. Its address holds the reader's choices, so a
// live update is only the same page, fetched again.
type page struct {
	overview
	version string
	params  url.Values

	timeline timeline
	events   []report.Event
	setAside string // where a corrupt store was moved
	older    bool   // there are events after those shown
	// historyProblem says why there is no timeline; filterProblem, why the address selects no events.
	historyProblem, filterProblem string
}

func (s *server) dashboard(w http.ResponseWriter, r *http.Request) error {
	p := &page{overview: newOverview(s.Service.Report(), time.Now()), version: s.Version, params: r.URL.Query()}
	if err := s.addHistory(r, p); err != nil {
		p.historyProblem = err.Error()
	}
	sendPage(w, r, http.StatusOK, dashboardPage(p))
	return nil
}

func (s *server) addHistory(r *http.Request, p *page) (err error) {
	history := s.timeline()
	if history == nil {
		return errors.New("its store could not be opened")
	}
	p.timeline, err = drawTimeline(r.Context(), history, p)
	if err != nil {
		return err
	}
	p.setAside = history.SetAside()
	q, err := parseQuery(p.params, p.now)
	if err != nil {
		p.filterProblem = err.Error()
		return nil
	}
	q.Limit, q.Oldest = eventsPerPage, false
	p.events, p.older, err = s.pageOfEvents(r, q)
	return err
}

// link returns this page's address with some parameters changed, as name and value. An empty value removes one.
func (p *page) link(changes ...string) string {
	params := url.Values{}
	for _, name := range []string{"range", "lanes", "type", "severity", "q", "subject", "before"} {
		if value := p.params.Get(name); value != "" {
			params.Set(name, value)
		}
	}
	for i := 0; i < len(changes); i += 2 {
		if params.Set(changes[i], changes[i+1]); changes[i+1] == "" {
			params.Del(changes[i])
		}
	}
	if len(params) == 0 {
		return "/"
	}
	return "/?" + params.Encode()
}

func (p *page) filtered() bool {
	return cmp.Or(p.params.Get("type"), p.params.Get("severity"), p.params.Get("q"), p.params.Get("subject")) != ""
}

func (p *page) unfilteredLink() string {
	return p.link("type", "", "severity", "", "q", "", "subject", "", "before", "")
}

func (p *page) olderLink() string {
	return p.link("before", strconv.FormatInt(p.events[len(p.events)-1].ID, 10)) + "#events"
}

func eventAnchor(id int64) string { return "event-" + strconv.FormatInt(id, 10) }

// choice is one option of a filter.
type choice struct{ value, label string }

var typeChoices = []choice{
	{"", "All events"},
	{"credential.*,renewal.*,kubeconfig.*", "Credentials"},
	{outputTypes, "Outputs and code"},
	{gardenTypes, "Garden"},
	{"finding.*", "Findings"},
	{"repair.*,repairs.*", "Pauses and failed repairs"},
	{"hook.*,webhook.*", "Webhooks"},
}

const (
	outputTypes = "output.*,code.*,plan.*"
	gardenTypes = "garden.*"
)

var severityChoices = []choice{
	{"", "Any severity"}, {"error", "Errors"}, {"warning", "Warnings"}, {"info", "Information"},
}
