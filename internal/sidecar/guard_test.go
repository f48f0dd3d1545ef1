package sidecar_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/system/command"
)

// planToDestroy has each plan destroy a resource, or fail while the result is set.
func planToDestroy(s *stage) (failing *atomic.Bool) {
	failing = &atomic.Bool{}
	usual := s.Programs["terraform"]
	s.Programs["terraform"] = func(spec command.Spec) (string, error) {
		switch {
		case spec.Args[1] == "plan" && failing.Load():
			return scene.Fails("no network")(spec)
		case spec.Args[1] == "show":
			return `{"format_version": "1.2", "resource_changes": [{"address": "terraform_data.db", "mode": "managed",
				"type": "terraform_data", "change": {"actions": ["delete"]}}]}`, nil
		default:
			return usual(spec)
		}
	}
	return failing
}

func TestTheGuardsStopAndThePersonsWordGoThroughTheOwner(t *testing.T) {
	withAndWithoutService(t, func(s *stage, start func()) {
		s.Terraform.Remote = true
		s.Apply(s.Token(0))
		s.Write("project.garden.yml", fmt.Sprintf(gardenConfig, true))
		failing := planToDestroy(s)
		start()
		ctx, client := s.T.Context(), s.client()
		if answer := client.Guard(ctx, gardenbridge.Caller{}, true); !answer.Stop {
			s.T.Fatalf("it said %+v", answer)
		}
		failing.Store(true) // the stop has been remembered, so nothing is planned again
		next, applies, err := sidecar.PlanNextApply(ctx, s.Project)
		if err != nil || !applies || next.Changes.Words() != "destroys terraform_data.db" {
			s.T.Fatalf("the next apply is %+v (%v)", next, err)
		}
		if answer := client.Guard(ctx, gardenbridge.Caller{}, true); answer.Stop || !strings.Contains(answer.Text, "no network") {
			s.T.Errorf("with no plan, it said %+v", answer)
		}
		failing.Store(false)
		s.Must(client.Allow(ctx, next))
		if answer := client.Guard(ctx, gardenbridge.Caller{}, true); answer.Stop {
			s.T.Errorf("once it is allowed, it said %+v", answer)
		}
	})
}

func TestTheGuardSaysWhyItHasNothingToPlan(t *testing.T) {
	t.Parallel()
	applies := fmt.Sprintf(gardenConfig, true)
	for name, c := range map[string]struct{ config, says string }{
		"with no Garden":              {"", ""},
		"without autoApply":           {fmt.Sprintf(gardenConfig, false), ""},
		"with a config that is cut":   {applies + "  - {", "project.garden.yml"},
		"with a root that is unknown": {strings.Replace(applies, "initRoot: .", "initRoot: '${secrets.root}'", 1), "project.garden.yml"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.Write("project.garden.yml", c.config)
			answer := s.client().Guard(t.Context(), gardenbridge.Caller{}, true)
			if answer.Stop || !strings.Contains(answer.Text, c.says) || (answer.Text == "") != (c.says == "") {
				t.Errorf("it said %+v", answer)
			}
		})
	}
}

func TestAFullPlanThatFailsIsAFinding(t *testing.T) {
	s := newStage(t)
	s.Apply(s.Token(0))
	planToDestroy(s).Store(true)
	pass, err := sidecar.Look(t.Context(), s.Project, observe.Options{}, diagnose.Ask{})
	s.Must(err)
	found := sidecar.PlanFindings(t.Context(), s.Project, pass.Snapshot, pass.Snapshot.Roots[0])
	s.wantCodes(report.Report{Findings: found}, report.TerraformPlanFailed)
}
