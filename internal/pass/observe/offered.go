package observe

import (
	"slices"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
)

// Garden's config may pass over an UNWILT_KUBECONFIG that is another project's. That one then counts as unset.

// takenLive returns a running Garden's UNWILT_KUBECONFIG, unless its config passes over it.
func takenLive(d draft, g gardenbridge.Process) string {
	refuses := func(c gardenbridge.Cluster) bool { return c.Refuses(g.LiveKubeconfig) }
	if g.LiveKubeconfig == "" || slices.ContainsFunc(d.Project.Clusters(g.Environment, nil), refuses) {
		return ""
	}
	return g.LiveKubeconfig
}

// inThisShell returns a provider that offers no live kubeconfig if it passes over this shell's.
func inThisShell(d draft, c gardenbridge.Cluster) gardenbridge.Cluster {
	c.OffersLive = c.OffersLive && !c.Refuses(d.project.Getenv(kube.LiveVariable))
	return c
}
