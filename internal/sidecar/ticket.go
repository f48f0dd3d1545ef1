package sidecar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/kube/gateway"
	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/daemon"
	"github.com/unwilt/unwilt/internal/system/proxy"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// This file makes a client's local secret. It runs in the client's own shell, and so knows who the client is.

// ticketTerm is how long a client keeps a local secret, and so how soon it starts a service that has stopped.
const ticketTerm = 10 * time.Second

var errNoGateway = errors.New("the gateway has not been set up here; " + lease.Reread)

// ticket answers a client that is about to call the gateway.
func (a *asking) ticket(ctx context.Context) (Grant, error) {
	p := a.Project
	awaited := a.awaitGateway(ctx)
	if awaited != nil && !errors.Is(awaited, daemon.ErrOlder) {
		return Grant{}, awaited
	}
	table, err := routes.Read(routes.Path(p.State))
	switch {
	case err != nil:
		return Grant{}, err
	case table.Secret.Empty():
		return Grant{}, errNoGateway
	case awaited != nil: // the service of 24158bd, until the upgrade's restart
		return Grant{Token: revealed{table.Secret}, Until: p.Now().Add(ticketTerm)}, nil
	}
	ticket, until := gateway.Ticket{Request: a.Request, Proxy: proxy.In(p.Getenv)}, p.Now().Add(ticketTerm)
	switch {
	case a.Who == "" && a.Context == "":
		ticket.Environ = login.Steady(p.Environ)
	case a.apart():
		until, err = a.carryUser(ctx, &ticket)
	default:
		until, err = a.describeUser(ctx, &ticket)
	}
	granted := Grant{Token: revealed{ticket.Seal(table.Secret)}, Until: until}
	if ticket.Carried != nil {
		granted.Ends = until
	}
	return granted, err
}

// awaitGateway returns once the gateway serves the routes that are on disk. It starts the service if that is down.
func (a *asking) awaitGateway(ctx context.Context) error {
	if err := a.AwaitRoutes(ctx); !errors.Is(err, daemon.ErrGone) {
		return err
	}
	if err := a.StartService(ctx); err != nil {
		return fmt.Errorf("cannot start the service, which the gateway is a part of: %w", err)
	}
	return nil
}

// describeUser completes the ticket of a context's own user. What is wrong with the context, the gateway mends or says.
func (a *asking) describeUser(ctx context.Context, ticket *gateway.Ticket) (until time.Time, err error) {
	p := a.Project
	until = p.Now().Add(ticketTerm)
	_, target, err := a.source.Resolve(a.Request)
	if err != nil {
		ticket.Seen = err.Error()
		return until, nil
	}
	plugin := target.User.Plugin
	if plugin == nil {
		ticket.Seen = fmt.Sprint(target.Cluster.Identity, target.User.Credential.Fingerprint())
		return until, nil
	}
	caller := a.callerOf(plugin)
	if caller.Portable() && !snapshot.InProject(p.Paths, plugin.Command) {
		ticket.Environ = login.Steady(p.Environ)
		ticket.Seen = fmt.Sprint(target.Cluster.Identity, snapshot.PluginConfig(plugin), login.Stamp(caller.Session().Files))
		return until, nil
	}
	run := a.runHere(ctx, target.User, target.Cluster)
	ticket.Carried = carried(run.given, target.Cluster)
	return run.until, a.noteRun(ctx, target, run)
}

func (a *asking) isRouted(cluster *kube.Cluster) bool {
	table, _ := routes.Read(routes.Path(a.Project.State)) // it has just been read
	for _, route := range table.Routes {
		if route.Cluster == cluster.Identity {
			return true
		}
	}
	return false
}

// carryUser completes the ticket of a user that the client has chosen apart from its cluster.
func (a *asking) carryUser(ctx context.Context, ticket *gateway.Ticket) (until time.Time, err error) {
	original := a.Call.Original
	table, _ := routes.Read(routes.Path(a.Project.State)) // it has just been read
	if !slices.ContainsFunc(slices.Collect(maps.Values(table.Routes)), func(r routes.Route) bool {
		return r.URL() == original.Server
	}) {
		return until, fmt.Errorf("user %s is of another project than context %s; name one live kubeconfig in KUBECONFIG",
			a.User, original.Context)
	}
	cluster, err := a.chosenCluster()
	if err != nil {
		return until, err
	}
	user, granted, err := a.chosenUser(ctx)
	if err != nil {
		return until, err
	}
	given, until := granted.Credential(), granted.Until
	if user.Plugin != nil {
		run := a.runHere(ctx, user, cluster)
		given, until, err = run.given, run.until, run.err
	}
	ticket.Request = lease.Request{Files: original.Files, Context: original.Context}
	ticket.Carried = carried(given, cluster)
	return until, err
}

func carried(c credential.Credential, to *kube.Cluster) *gateway.Carried {
	return &gateway.Carried{
		Token: c.Token.Reveal(), Certificate: c.Certificate.Reveal(), Key: c.Key.Reveal(), Cluster: to.Identity.String(),
	}
}

func credentialOf(c *gateway.Carried) credential.Credential {
	return credential.Credential{
		Token: secret.New(c.Token), Certificate: secret.New(c.Certificate), Key: secret.New(c.Key),
	}
}
