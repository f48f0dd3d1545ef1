package e2e

import (
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// A provider that has lost its settings dials 127.0.0.1:80, which may be anyone's. So every plan in this file
// runs in a network namespace of its own, where nothing listens.

const defaultNamespace = `
data "kubernetes_namespace_v1" "default" {
  metadata { name = "default" }
}
`

const deferredHost = `resource "terraform_data" "cluster" {}

data "external" "auth" {
  program    = ["echo", "{\"host\": \"https://127.0.0.1:6443\"}"]
  depends_on = [terraform_data.cluster]
}

provider "kubernetes" {
  host = data.external.auth.result.host
}
`

func TestDoctorPredictsAndExplainNamesAProviderThatDialsLocalhost(t *testing.T) {
	t.Parallel()
	needNamespace(t, emptyNetwork)
	for name, row := range map[string]struct {
		code, where string
		cause       report.Code
	}{
		"config_path names no file":    {"provider \"kubernetes\" {\n  config_path = \"~/.kube/gone\"\n}\n", "main.tf:2", report.TerraformConfigPathMissing},
		"depends_on puts its host off": {deferredHost, "main.tf:9", report.TerraformDeferredProvider},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			s.Write("main.tf", row.code+defaultNamespace)
			s.Init(rig.Terraform, ".")
			wantPlaces(t, s.Report("doctor"), string(row.cause)+" "+row.where)

			failure := rig.Launch(t, confined(t, s, emptyNetwork, rig.Need(t, rig.Terraform), "plan")).Wait()
			wantExplained(t, s, failure.Exits(1).Says("http://localhost/api", "refused"), row.cause)
		})
	}
}

func TestDoctorPlanFindsAProviderThatThePlanLeavesWithoutSettings(t *testing.T) {
	t.Parallel()
	needNamespace(t, emptyNetwork)
	s := rig.New(t)
	// With no depends_on, only a plan shows that the read is put off.
	s.Write("main.tf", deferredHost+"resource \"kubernetes_namespace_v1\" \"apps\" {\n  metadata { name = \"apps\" }\n}\n")
	s.Edit("main.tf", "depends_on = [terraform_data.cluster]", "query = { cluster = terraform_data.cluster.id }")
	s.Init(rig.Terraform, ".")
	wantPlaces(t, s.Report("doctor"))

	got := rig.Launch(t, confined(t, s, emptyNetwork, rig.Binary(t), "doctor", "--plan", "--json")).Wait().Report()
	wantPlaces(t, got, "terraform.deferred-provider main.tf:9")
	findingThatSays(t, got, report.TerraformDeferredProvider, "data.external.auth", "The plan")
	if s.Exists("terraform.tfstate") {
		t.Error("the plan wrote a state")
	}
}
