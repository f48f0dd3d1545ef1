package sidecar

import (
	"net"
	"net/url"

	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/statedir"
)

// DefaultAddress is where the service listens, if that is free.
const DefaultAddress = "127.0.0.1:7373"

// Flags are those that a service is started with.
type Flags struct {
	Environment string `json:"environment,omitempty"`
	// Listen is empty for the default.
	Listen string `json:"listen,omitempty"`
	Poll   bool   `json:"poll,omitempty"`
	// Observe repairs nothing.
	Observe bool `json:"observe,omitempty"`
}

// Settings are what the project's service last had. They outlive it, for whoever starts the next.
type Settings struct {
	Project string `json:"project"`
	URL     string `json:"url"`
	Flags   Flags  `json:"flags,omitzero"`
	// Ended says that the person stopped it, or ran it in a terminal, so their next `up` names its flags anew.
	Ended bool `json:"ended,omitempty"`
}

// LastSettings returns zero if the project has had no service.
func LastSettings(p *project.Project) Settings {
	if s := settingsIn(p.State); s.Project == p.Paths.Project {
		return s
	}
	return Settings{}
}

func settingsIn(dir statedir.Dir) Settings {
	var s Settings
	if statedir.ReadJSON(dir.Settings(), &s) != nil {
		return Settings{}
	}
	return s
}

// EndSettings notes that the person has stopped the service.
func EndSettings(dir statedir.Dir) {
	if s := settingsIn(dir); s.URL != "" && !s.Ended {
		s.Ended = true
		_ = statedir.WriteJSON(dir.Settings(), s) // the next `up` then keeps the flags
	}
}

// listen prefers the port that the dashboard had last, which bookmarks and forwarded ports lead to.
func listen(address string, last Settings) (net.Listener, error) {
	if address != "" {
		return net.Listen("tcp", address)
	}
	usual := []string{DefaultAddress}
	if had, err := url.Parse(last.URL); err == nil && had.Port() != "" && last.Flags.Listen == "" {
		usual = []string{"127.0.0.1:" + had.Port(), DefaultAddress}
	}
	for _, address := range usual {
		if listener, err := net.Listen("tcp", address); err == nil {
			return listener, nil
		}
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

func dashboardURL(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	return "http://" + address.String()
}
