package sidecar

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/daemon"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const (
	maxReportSize = 64 * textfile.MiB
	// A report this old comes from a service that is stuck, or from before a sleep.
	reportLife = 2 * longestGap
	// catchUp bounds the wait for the service's next pass; with --poll it looks once a second.
	catchUp = 2 * time.Second
	// routePatience bounds it for a client, which would otherwise find its port closed.
	routePatience = 10 * time.Second
)

// writeReport publishes a report for `status`. If it cannot, there is none, and `status` looks for itself.
func writeReport(p *project.Project, r report.Report) {
	data, err := json.Marshal(r)
	if err != nil || statedir.WriteFile(p.State.Report(), data) != nil {
		withdraw(p)
	}
}

func withdraw(p *project.Project) { _ = os.Remove(p.State.Report()) }

// Dashboard returns the address of the project's running service, or "".
func Dashboard(p *project.Project) string {
	if info, running := daemon.Running(p.State.Path); running && info.Project == p.Paths.Project {
		return info.URL
	}
	return ""
}

// lastReport returns the running service's latest report.
func lastReport(p *project.Project) (report.Report, bool) {
	var r report.Report
	if Dashboard(p) == "" {
		return r, false
	}
	data, err := textfile.Read(p.State.Report(), maxReportSize)
	readable := err == nil && json.Unmarshal(data, &r) == nil && r.Schema == report.Schema
	return r, readable
}

// Published returns the running service's latest report, if it is recent and about the same environment.
func Published(p *project.Project) (report.Report, bool) {
	r, running := lastReport(p)
	sameScope := p.Environment == "" || p.Environment == r.Environment && len(r.Environments) == 0
	recent := p.Now().Sub(r.CheckedAt).Abs() < reportLife
	return r, running && recent && sameScope
}

// wakeService has a running service make a pass.
func wakeService(p *project.Project) {
	if Dashboard(p) != "" {
		_ = os.WriteFile(p.State.Wake(), []byte(p.Now().String()), 0o600) // if this fails, it makes one within a minute
	}
}

// AwaitService has a running service make a pass, so that the next `status` shows what this command did.
func AwaitService(ctx context.Context, p *project.Project) { awaitPass(ctx, p, catchUp) }

// AwaitRoutes lets a running service catch up with a table of routes, which another process may have just changed.
func AwaitRoutes(ctx context.Context, p *project.Project, table routes.Table) {
	r, _ := lastReport(p)
	for _, route := range table.Routes {
		if !slices.ContainsFunc(r.Gateway, func(served report.Route) bool { return served.URL == route.URL() }) {
			awaitPass(ctx, p, routePatience)
			return
		}
	}
}

// awaitPass waits for the report of a pass that begins after this call.
func awaitPass(ctx context.Context, p *project.Project, patience time.Duration) {
	now := p.Now()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	wakeService(p)
	for {
		if r, running := lastReport(p); !running || r.CheckedAt.After(now) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}
