package memory

import "time"

// MissedFor is how long something that was watched is missed once it has vanished. After that, it is taken to have
// been removed on purpose.
const MissedFor = 24 * time.Hour

// WatchedKind is a sort of file.
type WatchedKind string

// The kinds.
const (
	WatchedState      WatchedKind = "state"
	WatchedKubeconfig WatchedKind = "kubeconfig"
)

// Watched is the last sight of a file that something in use depended on.
type Watched struct {
	Kind WatchedKind `json:"kind"`
	// SeenAt is kept only to the hour, so that an idle service writes next to nothing.
	SeenAt time.Time `json:"seenAt"`
	// Context is one that was in use from a kubeconfig.
	Context string `json:"context,omitempty"`
}

// WatchedLately reports whether the file at path is to be missed at now.
func (m *Memory) WatchedLately(path string, now time.Time) bool {
	last, known := m.Watched[path]
	return known && now.Sub(last.SeenAt) < MissedFor
}
