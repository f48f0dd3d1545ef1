package sidecar

import (
	"context"
	"errors"
	"slices"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/kube/gateway"
	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
	"github.com/unwilt/unwilt/internal/system/daemon"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// front is the gateway, with the view whose passes it follows and in which it asks for repairs.
type front struct {
	gateway *gateway.Gateway
	view    *loop.View
}

// openFront opens the view, with a gateway that serves no route before its first pass.
func (o *owner) openFront(ctx context.Context, options loop.ViewOptions) (err error) {
	f := &front{}
	source := o.leases(o.project, func() *loop.View { return f.view })
	source.Plugins = &lease.Plugins{Run: f.runPlugin, Inputs: f.pluginInputs, Reports: f.isOwnShell}
	if options.Service != nil && options.Service.Observes {
		source.Repair = func(context.Context, lease.Request) (lease.Renewed, error) { return lease.Renewed{}, errObserving }
	}
	f.gateway = gateway.New(context.WithoutCancel(ctx), gateway.Options{
		Leases: func(ticket gateway.Ticket) gateway.Leases { return leasesFor(source, ticket) },
		Record: o.journal.Append, ReachChanged: o.loop.Changed, Now: o.project.Now,
	})
	options.Gateway, o.front = f, f
	return o.loop.Do(func(l *loop.Loop) { f.view = l.Open(o.project, options) })
}

func leasesFor(source lease.Source, ticket gateway.Ticket) gateway.Leases {
	if c := ticket.Carried; c != nil {
		return lease.Carried{Source: source, Credential: credentialOf(c), Cluster: c.Cluster}
	}
	source.Environ = ticket.Environ
	return source
}

func (f *front) Sync(table routes.Table) { f.gateway.Sync(table) }

func (f *front) Clients() []snapshot.Client {
	var clients []snapshot.Client
	for _, use := range f.gateway.InUse() {
		clients = append(clients, snapshot.Client{Files: use.Files, Context: use.Context, ReachChangedAt: use.ReachChangedAt})
	}
	return clients
}

func (f *front) Blocked() map[string]snapshot.Blockage {
	blocked := map[string]snapshot.Blockage{}
	for _, b := range f.gateway.Blockages() {
		blocked[b.Address] = snapshot.Blockage{Since: b.Since, Cause: textfile.Cause(errors.Unwrap(b.Err)).Error()}
	}
	return blocked
}

func (f *front) runPlugin(
	ctx context.Context, environ []string, plugin *kube.Plugin, cluster *kube.Cluster,
) (credential.Credential, memory.PluginRun, error) {
	latest, own := f.view.Latest(), f.view.Project
	job := renew.Job{Project: own.As(own.Paths.Project, own.Environment, own.Executable, environ), Snapshot: latest}
	given, run, err := job.RunPlugin(ctx, plugin, cluster, latest.Config.Timeout())
	if err != nil {
		err = errors.New(latest.Filter.Hide(err.Error()))
	}
	return given, run, err
}

func (f *front) pluginInputs(environ []string, plugin *kube.Plugin) secret.Fingerprint {
	session := f.view.Latest().PluginCaller(environ, plugin).Session()
	return snapshot.PluginConfig(plugin) + login.Stamp(session.Files)
}

func (f *front) isOwnShell(environ []string) bool {
	return login.SameAccounts(environ, f.view.Project.Environ)
}

// AwaitRoutes returns once the gateway serves the routes that are on disk, or daemon.ErrGone if the service must be
// started for that.
func (c Client) AwaitRoutes(ctx context.Context) error {
	dial := daemon.DialService
	if c.Project.Nested() {
		// A service could not start before the command that is waiting for this program has ended.
		dial = daemon.DialOwner
	}
	_, _, err := routesOp.send(ctx, c, dial, none{})
	return err
}

var routesOp = operation[none, none]{name: "routes", run: serveRoutes}

func serveRoutes(ctx context.Context, s *session, _ none) (none, error) {
	var err error
	s.frontMu.Lock()
	if s.front == nil {
		err = s.openFront(ctx, loop.ViewOptions{})
	}
	f := s.front
	s.frontMu.Unlock()
	if err != nil || f.servesAll(routes.Path(s.project.State)) {
		return none{}, err
	}
	_, err = s.loop.Ask(ctx, f.view, loop.Request{Until: loop.NextPass})
	return none{}, err
}

func (f *front) servesAll(path string) bool {
	table, _ := routes.Read(path) // the client reads it too, and says why it cannot
	served := f.gateway.Report()
	for _, route := range table.Routes {
		if !slices.ContainsFunc(served, func(r report.Route) bool { return r.URL == route.URL() }) {
			return false
		}
	}
	return true
}
