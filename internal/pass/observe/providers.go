package observe

import (
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// providerReader reads the settings of the providers that give tokens, where they decide how one is renewed or dated.
type providerReader struct {
	settings memo[map[string]tfcode.Settings]
}

func (p *providerReader) read(d draft) {
	defer p.settings.sweep()
	for _, r := range d.Roots {
		names := providersOf(r)
		if len(names) == 0 {
			continue
		}
		r.Providers.Given = r.GivenDigest(d.Environ)
		key := strings.Join(slices.Concat([]string{r.Key(), string(r.Providers.Given)}, names, r.VarFiles), "\x00")
		read := p.settings.get(key, func() (map[string]tfcode.Settings, []string, error) {
			settings, err := r.ReadProviders(names, d.Environ)
			return settings, slices.Concat([]string{r.Dir}, r.Sources().Code, r.Code.VarFiles, r.Code.Inputs), err
		})
		r.Providers.Settings, r.ProvidersHidden = read.value, read.err != nil
		if read.err != nil && read.hasGood {
			r.Providers.Settings = read.good
		}
	}
}

func providersOf(r *snapshot.Root) []string {
	if r.State == nil {
		return nil
	}
	var names []string
	for _, source := range r.State.Sources() {
		family, _, _ := strings.Cut(source.Type, "_")
		if source.Data && source.Provider != "" && slices.Contains([]string{"google", "aws", "vault"}, family) {
			names = append(names, source.Provider)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
