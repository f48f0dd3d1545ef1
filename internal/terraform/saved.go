package terraform

import (
	"maps"
	"slices"
	"time"
)

// SavedRendering is a Rendering in a form that can be stored as JSON. Its content is in clear.
type SavedRendering struct {
	File    string                 `json:"file,omitempty"`
	Name    string                 `json:"name"`
	Content string                 `json:"content"`
	Sources map[string]SavedSource `json:"sources,omitempty"`
}

// SavedSource is a Source in a SavedRendering.
type SavedSource struct {
	Address   string            `json:"address"`
	Type      string            `json:"type"`
	Data      bool              `json:"data,omitempty"`
	ExpiresAt time.Time         `json:"expiresAt,omitzero"`
	Lifetime  time.Duration     `json:"lifetime,omitempty"`
	Path      []string          `json:"path"`
	Cluster   string            `json:"cluster,omitempty"`
	Provider  string            `json:"provider,omitempty"`
	Fixed     map[string]string `json:"fixed,omitempty"`
	Leased    bool              `json:"leased,omitempty"`
}

// Save returns the rendering in a form that outlives its place in state.
func (r *Rendering) Save() SavedRendering {
	saved := SavedRendering{File: r.File, Name: r.Name, Content: r.Content.Reveal(), Sources: map[string]SavedSource{}}
	for user, s := range r.Sources {
		fixed := maps.Clone(s.fixed())
		maps.DeleteFunc(fixed, func(name, value string) bool { return !showable(name, value) })
		saved.Sources[user] = SavedSource{
			Address: s.Address, Type: s.Type, Data: s.Data, ExpiresAt: s.ExpiresAt, Lifetime: s.Lifetime,
			Path: slices.Clone(s.path), Cluster: s.cluster, Provider: s.Provider, Fixed: fixed, Leased: s.leased,
		}
	}
	return saved
}

// Load returns the rendering that was saved, or nil if what was saved is unusable.
func (s SavedRendering) Load() *Rendering {
	r := newRendering(s.File, s.Name, s.Content)
	if r == nil || s.Name == "" {
		return nil
	}
	for user, source := range s.Sources {
		if source.Address == "" || len(source.Path) == 0 || r.Config.Users[user] == nil {
			return nil
		}
		r.Sources[user] = &Source{
			Address: source.Address, Type: source.Type, Data: source.Data,
			ExpiresAt: source.ExpiresAt, Lifetime: source.Lifetime,
			path: slices.Clone(source.Path), cluster: source.Cluster, Provider: source.Provider, leased: source.Leased,
			saved: map[string]string{},
		}
		maps.Copy(r.Sources[user].saved, source.Fixed)
	}
	return r
}
