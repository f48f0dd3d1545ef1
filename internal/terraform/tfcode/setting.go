package tfcode

// ProviderSetting returns a setting of the root's default configuration of a provider, if it is a plain string.
func (r *Root) ProviderSetting(provider, name string) string {
	if m := r.module(r.dir); m != nil && m.Named["provider."+provider] != nil {
		return Literal(m.Named["provider."+provider].Attrs[name])
	}
	return ""
}
