package terraform

import (
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/system/secret"
)

// backendSettings returns nil if there is no record.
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

// placeSettings are the settings, of any backend, that say where state is. The others say how to get in, and change
// with every login.
var placeSettings = []string{
	"address", "bucket", "config_context", "conn_str", "container", "container_name", "endpoint", "endpoints",
	"host", "hostname", "key", "namespace", "organization", "path", "prefix", "schema_name", "secret_suffix",
	"storage_account_name", "table_name", "workspace_dir", "workspace_key_prefix", "workspaces",
}

// loginInAddress matches the password or the signature in a URL or a connection string.
var loginInAddress = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)[^/@\s]*@|(password|token|sig|signature)=[^&\s]*`)
})

// BackendID stays the same for as long as the settings that say where state is do.
func (f *Folder) BackendID() secret.Fingerprint {
	parts := []string{f.Backend}
	for _, name := range placeSettings {
		text := f.settings[name].Reveal()
		switch {
		case text == "":
		case name == "endpoints" || name == "workspaces":
			// Versions of Terraform differ in which null members they record.
			for path, leaf := range leaves(gjson.Parse(text), noString) {
				parts = append(parts, name+"."+strings.Join(path, "."), leaf.String())
			}
		case name == "address" || name == "conn_str":
			parts = append(parts, name, loginInAddress().ReplaceAllString(text, ""))
		default:
			parts = append(parts, name, text)
		}
	}
	return secret.Digest(parts...)
}
