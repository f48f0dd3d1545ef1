package observe_test

import (
	"fmt"
	"testing"

	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

const gardenProject = `apiVersion: garden.io/v2
kind: Project
name: demo
environments: [{name: dev}]
providers: [{name: terraform, initRoot: .}]
`

func TestCodeIsEveryFileThatDecidesAPlan(t *testing.T) {
	t.Parallel()
	type row struct {
		written string
		isEdit  bool
	}
	scene.Table(t, map[string]row{
		"a template":                    {"kubeconfig.tpl", true},
		"a new file of a set":           {"rules/new.yaml", true},
		"a file that Terraform renders": {"rules/rendered.yaml", false},
		"a file that nothing reads":     {"notes.txt", false},
	}, func(t *testing.T, s *scene.Scene, c row) {
		s.Write("project.garden.yml", gardenProject)
		s.Apply(s.Token(0))
		s.Write("kubeconfig.tpl", "before")
		s.Write("rules.tf", `output "rules" { value = [for name in fileset("rules", "*.yaml") : file("rules/${name}")] }
resource "local_file" "rendered" { filename = "rules/rendered.yaml" }`)
		before := s.Pass().Roots[0].Code.Digest
		s.Write(c.written, "after the edit")
		if changed := s.Pass().Roots[0].Code.Digest != before; changed != c.isEdit {
			t.Errorf("the code has changed: %t", changed)
		}
	})
}

func TestCodeThatReadsTooManyFilesIsNamed(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Write("project.garden.yml", gardenProject)
	s.Apply(s.Token(0))
	s.Write("rules.tf", `output "rules" { value = fileset("rules", "*") }`)
	for i := range 1001 {
		s.Write(fmt.Sprint("rules/", i), "")
	}
	if pass := s.Pass(); len(pass.Faults) != 1 || pass.Faults[0].Kind != snapshot.TooManyInputs {
		t.Errorf("the faults are %+v", pass.Faults)
	}
}

func TestCodeThatIsNoRootIsCheckedOnlyInFull(t *testing.T) {
	t.Parallel()
	for how, want := range map[observe.CodeChecks]string{
		observe.AsWarnings: "->", observe.InFull: "terraform.anonymous-binding/warning ->",
	} {
		s := scene.New(t)
		s.WriteToken(s.Token(0))
		s.Write("modules/open/main.tf", `resource "kubernetes_cluster_role_binding" "all" {
  role_ref { name = "cluster-admin" }
  subject {
    kind = "User"
    name = "system:anonymous"
  }
}`)
		s.Options.Checks = how
		s.Expect(want)
	}
}
