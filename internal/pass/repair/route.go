package repair

import (
	"fmt"
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/report"
)

// route changes the gateway's table. The service follows it on its next pass.
func (j *job) route(a *action.Route) error {
	var events []report.Event
	err := routes.Update(j.project.State, j.project.Now(), func(t *routes.Table) (err error) {
		events, err = changeTable(t, a)
		return err
	})
	if err != nil {
		return err
	}
	for _, e := range events {
		j.note(e)
	}
	return nil
}

func changeTable(t *routes.Table, a *action.Route) (events []report.Event, err error) {
	for _, id := range a.Drop {
		delete(t.Routes, id)
	}
	for _, id := range slices.Sorted(maps.Keys(a.Lead)) {
		route, to := t.Routes[id], a.Lead[id]
		if route.Port == 0 {
			route.Port, err = t.FreePort()
		} else if route.Cluster != to.Cluster {
			events = append(events, report.Event{
				Type: report.GatewayMoved, Subject: id, Before: route.Cluster.String(), After: to.Cluster.String(),
				Message: fmt.Sprintf("The gateway now leads context %s to its new cluster at %s.", to.Context, to.Cluster.Server),
			})
		}
		if err != nil {
			return nil, err
		}
		route.Destination = to
		t.Routes[id] = route
	}
	for _, id := range a.Rehouse {
		route, old := t.Routes[id], t.Routes[id]
		if route.Port, err = t.FreePort(); err != nil {
			return nil, err
		}
		t.Routes[id] = route
		events = append(events, report.Event{
			Type: report.GatewayRehoused, Subject: id, Severity: report.Warning, Before: old.URL(), After: route.URL(),
			Message: fmt.Sprintf("Port %d was taken, so context %s now has port %d. Restart the clients that run already.",
				old.Port, route.Context, route.Port),
		})
	}
	return events, nil
}
