package terraform

import "github.com/unwilt/unwilt/internal/terraform/tfcode"

// BackendProfile returns the AWS profile that the folder's backend names, or "".
func (f *Folder) BackendProfile() string { return f.settings["profile"].Reveal() }

// PlanProfile returns the AWS profile that the default provider names in so many words, or else the backend's.
func (r Root) PlanProfile() string {
	if profile := tfcode.Open(r.Dir, r.installed, r.Tool == OpenTofu).ProviderSetting("aws", "profile"); profile != "" {
		return profile
	}
	return r.BackendProfile()
}
