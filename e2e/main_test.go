// Package e2e tests the unwilt binary as people use it, beside the real Terraform, OpenTofu and Kubernetes API
// server. Garden and the token issuer are stand-ins; see internal/rig.
package e2e

import (
	"testing"

	"github.com/unwilt/unwilt/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
