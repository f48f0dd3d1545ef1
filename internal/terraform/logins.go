package terraform

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// findLogins notes what a provider block may log in with: clusters' and data sources' client certificates, empty
// ones too, and the tokens among other roots' outputs.
func (s *State) findLogins(instances []instance) {
	for _, in := range instances {
		borrowed := tfcode.ReadsOutputs(in.kind)
		mayHaveCertificate := in.data || strings.Contains(in.kind, "cluster")
		if !borrowed && (!mayHaveCertificate || !strings.Contains(in.attributes, "client_cert")) {
			continue
		}
		for path, leaf := range leaves(gjson.Parse(in.attributes), noString) {
			if len(path) == 0 || leaf.Type != gjson.String {
				continue
			}
			name := path[len(path)-1]
			if strings.Contains(name,
				"client_cert") || borrowed && (datable(leaf.Str) || strings.Contains(name, "cert")) {
				s.noteLogin(in, path, leaf.Str)
			}
		}
	}
}

func (s *State) noteLogin(in instance, path []string, value string) {
	path = slices.Clone(path)
	if tfcode.ReadsOutputs(in.kind) && len(path) > 1 && path[1] == "value" {
		path = slices.Delete(path, 1, 2) // state stores the outputs beside their type
	}
	path = slices.DeleteFunc(path, func(step string) bool { return strings.Trim(step, "0123456789") == "" })
	key := tfcode.WithoutKeys(in.address()) + "." + strings.Join(path, ".")
	if s.Logins == nil {
		s.Logins = map[string]secret.Value{}
	}
	if s.Logins[key].Empty() {
		s.Logins[key] = secret.New(strings.Clone(value))
	}
}
