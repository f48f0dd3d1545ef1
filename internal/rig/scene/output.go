package scene

import (
	"fmt"
	"strings"
)

// Output is Render for a state that has the kubeconfig only as an output.
func (s *Scene) Output(kubeconfig, token string) {
	s.T.Helper()
	s.Render("", token)
	s.Terraform.state = strings.Replace(s.Terraform.state, `"outputs": {}`,
		fmt.Sprintf(`"outputs": {"kubeconfig": {"value": %q, "sensitive": true}}`, kubeconfig), 1)
	if !s.Terraform.Remote {
		s.Write(State, s.Terraform.state)
	}
}
