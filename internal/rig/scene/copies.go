package scene

import (
	"fmt"
	"strings"
)

// ApplyWith writes a state in which data.external.token gave a token. outputs is the members of state's object of
// outputs, and each resource is from Resource or RenderedFile. TOKEN stands for the token in all of them.
func (s *Scene) ApplyWith(token, outputs string, resources ...string) {
	s.T.Helper()
	resources = append(resources, `{"mode": "data", "type": "external", "name": "token",
		"instances": [{"attributes": `+s.Terraform.source().with(token)+`}]}`)
	s.serial++
	s.keepState(strings.ReplaceAll(fmt.Sprintf(
		`{"version": 4, "serial": %d, "lineage": %q, "outputs": {%s}, "resources": [%s]}`,
		s.serial, "lineage"+s.Terraform.Lineage, outputs, strings.Join(resources, ",")), "TOKEN", token))
}

// Resource returns a managed resource as state has it.
func Resource(address, attributes string) string {
	kind, name, _ := strings.Cut(address, ".")
	return fmt.Sprintf(`{"mode": "managed", "type": %q, "name": %q, "instances": [{"attributes": %s}]}`,
		kind, name, attributes)
}

// RenderedFile returns the resource that the scene's code has for a file.
func RenderedFile(name, content string) string {
	return Resource("local_file.kubeconfig", fmt.Sprintf(`{"filename": %q, "content": %q}`, name, content))
}
