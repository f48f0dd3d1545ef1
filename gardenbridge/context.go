package gardenbridge

import (
	"slices"
	"strings"
)

// LocalProvider is the name of the provider that picks a context by itself.
const LocalProvider = "local-kubernetes"

// FallbackContext is the one that LocalProvider asks for when its kubeconfig has none.
const FallbackContext = "docker-for-desktop"

var localContexts = []string{
	FallbackContext, "docker-desktop", "microk8s", "minikube", "colima", "rancher-desktop", "k3d-k3s-default", "orbstack",
}

// IsLocalContext reports whether Garden takes a context of this name for a cluster on this machine.
func IsLocalContext(name string) bool {
	return slices.Contains(localContexts, name) || strings.HasPrefix(name, "kind-")
}

// PicksContext reports whether Garden chooses the provider's context, by PickContext.
func (c Cluster) PicksContext() bool {
	return c.Provider == LocalProvider && c.Context == "" && !c.ContextUnresolved
}

// PickContext returns the context that Garden takes: the current one if that is local, else the first local one,
// else the first of any kind, or "". Garden has the names in the order of the file that its provider names; with no
// such file it asks kubectl, which sorts them.
func PickContext(current string, names []string) string {
	switch i := slices.IndexFunc(names, IsLocalContext); {
	case IsLocalContext(current):
		return current
	case i >= 0:
		return names[i]
	case len(names) > 0:
		return names[0]
	default:
		return ""
	}
}
