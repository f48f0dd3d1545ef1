package link

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// planLive works out the live kubeconfig: the contexts of every environment, and those in use.
func planLive(s *snapshot.Snapshot) {
	if s.Live == nil {
		return
	}
	live := s.Live.Plugin
	byName := map[string][]*snapshot.Context{}
	for _, c := range s.Contexts {
		if c.InUse || len(c.Providers) > 0 {
			byName[c.Name] = append(byName[c.Name], c)
		}
		if c.InUse && live.Current == "" {
			live.Current = c.Name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if err := addLive(s, &live, byName[name]); err != nil {
			why := fmt.Sprintf("Context %s is left out of the live kubeconfig: %s.", name, err)
			s.Live.Omitted = append(s.Live.Omitted, why)
		} else {
			s.Live.Contexts++
		}
	}
	content, err := live.Bytes()
	if err != nil {
		s.Live = nil // it encodes what was decoded from a kubeconfig
		return
	}
	s.Live.Content = content
}

// addLive adds the contexts of one name. If they are different clusters, either choice would send one
// environment's deploys to the other's cluster.
func addLive(s *snapshot.Snapshot, live *kube.Live, namesakes []*snapshot.Context) error {
	c := namesakes[0]
	for _, other := range namesakes[1:] {
		if c.Cluster != nil && other.Cluster != nil && c.Cluster.Identity != other.Cluster.Identity {
			return fmt.Errorf("%s and %s use that name for different clusters; rename one",
				s.Paths.Show(c.File), s.Paths.Show(other.File))
		}
	}
	files := strings.Join(c.Paths(), string(filepath.ListSeparator))
	args := []string{"credential", "--project", s.Paths.Project, "--context", c.Name, "--kubeconfig", files}
	if c.Cluster != nil {
		args = append(args, "--cluster", c.Cluster.Identity.String())
	}
	for _, env := range s.Environments() {
		if c.Providers[env].Provider != "" {
			args = append(args, "--env", env)
			break
		}
	}
	return live.Add(c.Target, args)
}
