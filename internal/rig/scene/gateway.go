package scene

import (
	"time"

	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// Gateway is a stand-in for the gateway, which opens no port.
type Gateway struct {
	Now func() time.Time
	// Taken are the ports that it cannot listen on, and Serves those that it does.
	Taken, Serves map[int]bool

	blocked map[string]snapshot.Blockage
}

// Clients returns none.
func (g *Gateway) Clients() []snapshot.Client { return nil }

// Blocked returns the addresses that the last Sync could not listen on.
func (g *Gateway) Blocked() map[string]snapshot.Blockage { return g.blocked }

// Sync serves the routes of a table.
func (g *Gateway) Sync(table routes.Table) {
	before := g.blocked
	g.blocked, g.Serves = map[string]snapshot.Blockage{}, map[int]bool{}
	for _, route := range table.Routes {
		switch blockage, known := before[route.Address()]; {
		case !g.Taken[route.Port]:
			g.Serves[route.Port] = true
		case known:
			g.blocked[route.Address()] = blockage
		default:
			g.blocked[route.Address()] = snapshot.Blockage{Since: g.Now(), Cause: "address already in use"}
		}
	}
}
