package e2e

import (
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

func TestSecretsInUnmarkedOutputsAreHiddenAndTheRestIsShown(t *testing.T) {
	t.Parallel()
	// Each row is an output's value, and the part of it to look for.
	type row struct {
		value any
		part  string
	}
	plain := func(text string) row { return row{text, text} }
	hidden := map[string]row{
		"database": {rig.Outputs{"password": "x7#Kq2mPz9w"}, "Kq2mPz9w"},
		"dsn":      {"root:tulipgarden@tcp(db)/app", "tulipgarden"},
		"build":    plain("Zq8vN3xLk0Pw7RtYb2Hs9DfG"),
	}
	shown := map[string]row{
		"endpoint":    plain("https://A1B2C3D4E5F60718293A4B5C6D7E8F90.gr7.eu-west-1.eks.amazonaws.com"),
		"subnet":      plain("subnet-0a1b2c3d4e5f67890"),
		"api":         plain("api:9fceb02d0ae598e95dc970b74767f19372d61af8"),
		"group":       plain("/subscriptions/0b1f6471-1bf0-4dda-aec3-cb9272f09590/resourceGroups/shop"),
		"secret_name": plain("app-config-v2"),
		"services":    {strings.Fields("cart search billing mail users orders stock images reviews"), "reviews"},
	}
	outputs := rig.Outputs{}
	for _, rows := range []map[string]row{hidden, shown} {
		for name, row := range rows {
			outputs[name] = row.value
		}
	}
	s := rig.New(t)
	writeGardenConfig(s, "initRoot: .")
	s.Write("terraform.tfstate", handState(nil))
	s.Unwilt("fix")
	s.Write("terraform.tfstate", handState(outputs))
	said := s.Unwilt("fix", "--json").Output() + rig.JSON(s.Timeline(report.OutputChanged))
	for name, row := range hidden {
		if strings.Contains(said, row.part) {
			t.Errorf("%s is shown", name)
		}
	}
	for name, row := range shown {
		if !strings.Contains(said, row.part) {
			t.Errorf("%s is hidden", name)
		}
	}
	s.Unwilt("status", "--json").Says("it looks like a random key", "it has a password in it")

	s.Write("unwilt.yaml", "show: [build]\n")
	if said := s.Unwilt("status", "--json").Says(hidden["build"].part); strings.Contains(said.Output(), "tulipgarden") {
		t.Error("show for one output shows another")
	}
}
