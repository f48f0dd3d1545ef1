// Package routes keeps what the gateway needs to outlive a restart: the port of each context, the cluster that it
// is held to, the local authority and the key of the clients' secrets. That is one file under secrets/.
package routes

import (
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Ports are taken from below the range that the system hands out, so that no outgoing connection holds one.
const firstPort, portCount, portTries = 21000, 9000, 50

// Route is one context's way through the gateway.
type Route struct {
	Port int `json:"port"`
	Destination
}

// Destination is where a route leads.
type Destination struct {
	Files   []string `json:"files"`
	Context string   `json:"context"`
	// Cluster is the only one that it may reach, and Lineage that of the state which has this cluster, if any.
	Cluster kube.Identity `json:"cluster"`
	Lineage string        `json:"lineage,omitempty"`
	// SeenOn is the last day on which the context was there.
	SeenOn time.Time `json:"seenOn"`
}

// Equal reports whether both say the same.
func (d Destination) Equal(other Destination) bool {
	return slices.Equal(d.Files, other.Files) && d.Context == other.Context && d.Cluster == other.Cluster &&
		d.Lineage == other.Lineage && d.SeenOn.Equal(other.SeenOn)
}

// Address returns the host and port that the route listens on.
func (r Route) Address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(r.Port)) }

// URL returns the server that a client is given.
func (r Route) URL() string { return "https://" + r.Address() }

// Table is the file's content. Its zero value has no route.
type Table struct {
	// Routes are keyed by context ID.
	Routes    map[string]Route
	Authority Authority
	// Secret seals the clients' tickets.
	Secret secret.Value
}

type savedTable struct {
	Routes      map[string]Route `json:"routes"`
	Certificate string           `json:"certificate"`
	Key         string           `json:"key"`
	Secret      string           `json:"secret"`
}

// Path returns where a project's table is.
func Path(dir statedir.Dir) string {
	return filepath.Join(dir.Secrets(), "gateway-"+statedir.Name(dir.Path)+".json")
}

// Read returns the table at path. A missing one is empty.
func Read(path string) (Table, error) {
	var saved savedTable
	if err := statedir.ReadJSON(path, &saved); err != nil {
		return Table{}, err
	}
	return Table{
		Routes: saved.Routes, Secret: secret.New(saved.Secret),
		Authority: parseAuthority(saved.Certificate, secret.New(saved.Key)),
	}, nil
}

// Update changes the table. It also makes the secret and the authority, or renews that if it is due.
func Update(dir statedir.Dir, now time.Time, change func(*Table) error) (err error) {
	path := Path(dir)
	t, _ := Read(path) // a damaged one is made anew, which costs running clients a restart
	if t.Routes == nil {
		t.Routes = map[string]Route{}
	}
	if t.Secret.Empty() {
		t.Secret = secret.New("unwilt-" + rand.Text())
	}
	if t.Authority.Due(now) {
		if t.Authority, err = t.Authority.renewed(now); err != nil {
			return err
		}
	}
	if err := change(&t); err != nil {
		return err
	}
	return statedir.WriteJSON(path, savedTable{
		Routes: t.Routes, Certificate: string(t.Authority.PEM), Key: t.Authority.keyPEM.Reveal(), Secret: t.Secret.Reveal(),
	})
}

// FreePort returns a port that no route has, and that nothing listens on.
func (t *Table) FreePort() (int, error) {
	taken := map[int]bool{}
	for _, r := range t.Routes {
		taken[r.Port] = true
	}
	err := errors.New("all are taken")
	for range portTries {
		candidate := Route{Port: firstPort + mathrand.IntN(portCount)}
		if taken[candidate.Port] {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", candidate.Address()); err == nil {
			return candidate.Port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no loopback port is free: %w", err)
}
