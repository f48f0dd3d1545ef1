package action

import (
	"fmt"

	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// KindRoute is the kind of Route.
const KindRoute Kind = "route"

// Route changes the gateway's table, and renews its authority if that is due.
type Route struct {
	Spec
	// Lead has the destinations that are new or have changed, by context ID.
	Lead map[string]routes.Destination
	// Rehouse are the routes that need another port, and Drop those whose context has long gone.
	Rehouse, Drop []string
}

// NewRoute returns the action.
func NewRoute(lead map[string]routes.Destination, rehouse, drop []string) *Route {
	return &Route{Lead: lead, Rehouse: rehouse, Drop: drop, Spec: Spec{
		Kind: KindRoute, Subject: "the gateway", Inputs: secret.Digest(fmt.Sprint(lead, rehouse, drop)),
		Event: report.GatewayMoved, Verb: "update the routes of", Title: "Updating the routes of the gateway",
	}}
}
