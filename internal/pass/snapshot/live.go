package snapshot

import (
	"bytes"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/kube/routes"
)

// Live is a live kubeconfig: the project's, or one environment's.
type Live struct {
	Path string
	// Environment is empty for the project's.
	Environment string
	// Plugin has the command and the variables for its users.
	Plugin kube.Live
	// OnDisk is what the file has, if it Exists, and Content what it should have.
	OnDisk  kube.LiveFile
	Exists  bool
	Content []byte
	// InFlux says that kubectl is writing it.
	InFlux bool
	// Unrouted says that it waits for a route, and so is not to be written yet.
	Unrouted bool
	// Omitted says which contexts of the project it lacks, and why.
	Omitted  []string
	Contexts int
}

// Current reports whether the file has what it should.
func (l *Live) Current() bool { return bytes.Equal(l.OnDisk.Content, l.Content) }

// Lives returns the project's live kubeconfig and then each environment's, or nothing if none is used.
func (s *Snapshot) Lives() []*Live {
	if s.Live == nil {
		return nil
	}
	return append([]*Live{s.Live}, s.EnvironmentLives...)
}

// Gateway is the gateway's table, and what the live kubeconfigs want of it.
type Gateway struct {
	routes.Table
	// Wanted is by context ID.
	Wanted map[string]WantedRoute
	// Blocked are the addresses that the service cannot listen on. A route may have left one since.
	Blocked map[string]Blockage
}

// WantedRoute is where a context leads now.
type WantedRoute struct {
	routes.Destination
	// Move is how that stands to the cluster that its route is held to.
	Move Move
	// Where is the kubeconfig, as shown.
	Where string
}

// Move is a change of a context's cluster.
type Move int

// The moves.
const (
	NoMove      Move = iota
	Rebuild          // within one state lineage, or of a local cluster under its name
	UnknownMove      // it cannot be told yet
	Swap             // anything else
)

// Blockage says since when, and why, a port cannot be listened on.
type Blockage struct {
	Since time.Time
	Cause string
}

// Routed reports whether clients of the live kubeconfig reach a context through the gateway.
func (s *Snapshot) Routed(c *Context) bool {
	return s.Gateway != nil && s.Gateway.Routes[c.ID].Port != 0
}
