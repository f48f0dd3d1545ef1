package sidecar

import (
	"maps"
	"slices"
	"sync"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// notice is a finding that only a request of the user's could bring to light.
type notice struct {
	report.Finding
	// holds reports whether it still applies.
	holds func(*snapshot.Snapshot) bool
}

// notices keeps those of each request until they no longer hold, or the request is made again. Its zero value is ready.
type notices struct {
	mu        sync.Mutex
	byRequest map[string][]notice
}

const refreshNotices = "refresh"

func loginNotices(id string) string { return "login " + id }

func (n *notices) put(request string, found ...notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byRequest == nil {
		n.byRequest = map[string][]notice{}
	}
	n.byRequest[request] = slices.Clone(found)
}

func (n *notices) drop(request string) { n.put(request) }

// addTo returns the findings with the notices that still hold, and forgets the others.
func (n *notices) addTo(s *snapshot.Snapshot, findings []report.Finding) []report.Finding {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, request := range slices.Sorted(maps.Keys(n.byRequest)) {
		n.byRequest[request] = slices.DeleteFunc(n.byRequest[request], func(found notice) bool {
			return !s.Unsettled() && !found.holds(s)
		})
		for _, found := range n.byRequest[request] {
			if !s.Config.Silences(found.Finding) {
				findings = append(findings, found.Finding)
			}
		}
	}
	return findings
}
