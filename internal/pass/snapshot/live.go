package snapshot

import (
	"bytes"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/kube/routes"
)

// Live is a live kubeconfig: that of some shells, or one environment's.
type Live struct {
	Path string
	// Environment is empty for a shell's.
	Environment string
	// Plugin has its sources, and the command and the variables for its users. NoCommand says that the command is gone.
	Plugin    kube.Live
	NoCommand bool
	// Asked says that a person is asking for it.
	Asked bool
	// OnDisk is what the file has, if it Exists, and Content what it should have. Err says why it cannot be read.
	OnDisk  kube.LiveFile
	Exists  bool
	Err     error
	Content []byte
	// InFlux says that kubectl is writing it.
	InFlux bool
	// Unrouted says that it waits for a route, and so is not to be written yet.
	Unrouted bool
	// Omitted says which contexts of the project it lacks, and why.
	Omitted []string
	// Served are the names of the contexts that unwilt serves, and Gone is the current one if it has left its source.
	Served []string
	Gone   string
}

// Current reports whether the file has what it should.
func (l *Live) Current() bool { return l.Exists && bytes.Equal(l.OnDisk.Content, l.Content) }

// Lives returns the shells' live kubeconfigs and then each environment's, or nothing if none is used.
func (s *Snapshot) Lives() []*Live { return slices.Concat(s.ShellLives, s.EnvironmentLives) }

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
