package terraform

import (
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/system/secret"
)

func backendSettings(record []byte) map[string]secret.Value {
	config := gjson.GetBytes(record, "backend.config")
	if !config.IsObject() {
		return nil
	}
	settings := map[string]secret.Value{}
	for name, value := range config.ForEach {
		settings[name.Str] = secret.New(value.String())
	}
	return settings
}

// HasBackend reports whether the folder was last initialised with all these settings. With no backend record
// it is true.
func (f *Folder) HasBackend(config map[string]secret.Value) bool {
	for name, value := range config {
		if f.settings != nil && !f.settings[name].Equal(value) {
			return false
		}
	}
	return true
}

// BackendID stays the same for as long as the settings that say where state is do.
func (f *Folder) BackendID() secret.Fingerprint {
	parts := []string{f.Backend}
	for _, name := range slices.Sorted(maps.Keys(f.settings)) {
		if value := f.settings[name]; !value.Empty() && !secret.IsName(name) {
			parts = append(parts, name, value.Reveal())
		}
	}
	return secret.Digest(parts...)
}
