// Package e2e tests the unwilt binary as people use it, beside the real Terraform, OpenTofu and Kubernetes API
// server. The token issuer is a stand-in. So is Garden, except under `make test-garden`, which runs the tests named
// TestGarden* against the real one; see internal/rig.
package e2e

import (
	"testing"

	"github.com/unwilt/unwilt/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
