package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// These tests are about a remote state under autoApply, which others may change at any moment.

// colleague returns another machine's checkout of the root as it is now.
func (p *feedProject) colleague() *rig.Root {
	p.t.Helper()
	dir := filepath.Join(p.Root, "ci")
	p.Write(filepath.Join(dir, "main.tf"), p.Read("infra/main.tf"))
	return p.Init(rig.Terraform, dir)
}

// applyAsNextPlanStarts has a colleague apply at the worst moment: after unwilt's pull, and before its plan reads state.
func (p *feedProject) applyAsNextPlanStarts(colleague *rig.Root, flag string) {
	p.t.Helper()
	wrapper := filepath.Join(p.Bin, "terraform")
	original := p.Script(wrapper+"-original", p.Read(wrapper))
	p.Script(wrapper, fmt.Sprintf(`if [ "$1" = plan ] && mkdir ~/applied 2>/dev/null; then
	(cd %[2]s && %[1]s apply -auto-approve %[3]s >&2) || exit
fi
exec %[1]s "$@"`, report.ShellWord(original), report.ShellWord(colleague.Dir), flag))
}

func TestGardenKeepsAnApplyByCIToSharedState(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]feedWay{
		"fix": feedByFix, "button": feedByButton, "hook": feedByHook,
		"service": func(p *feedProject) func() report.Report {
			p.Write("unwilt.yaml", "pullInterval: 2s\n")
			return feedByService(p)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newAppliedFeed(t, feedCode+newStateServer(t).block())
			look := way(p)
			p.colleague().Apply("-var=nodes=10")
			wantWording(t, feedUntil(t, look, report.TerraformCheckoutBehind), "update terraform_data.pool")
			p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"nodes": "10"})
		})
	}
}

// The eviction was approved for the state of that moment, so the service must go on reading it.
func TestGardenKeepsAnApplyByCIThatFollowsAnEviction(t *testing.T) {
	t.Parallel()
	p := newAppliedFeed(t, feedCode+newStateServer(t).block())
	ci := p.colleague()
	p.Remove("record-outputs.garden.yml") // an output that is used would be a reason of its own to read state
	p.Write("unwilt.yaml", "pullInterval: 2s\n")
	service := p.Watch()
	p.WaitForEvents(report.PlanChecked, 1)
	waitForLaterPass(t, p.Sandbox, service) // only a pass that sees plan and code together takes the checkout as level
	p.Write("infra/added.tf", feedAddition)
	p.WaitForEvents(report.GardenEvicted, 1)

	ci.Apply("-var=nodes=10")
	service.WaitForFinding(report.TerraformCheckoutBehind)
	p.garden = p.GardenProject()
	p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"nodes": "10"})
}

func TestServiceCorrectsAtOnceWhatItsPlanFindsInState(t *testing.T) {
	t.Parallel()
	p := newAppliedFeed(t, feedCode+newStateServer(t).block())
	p.Write("unwilt.yaml", "pullInterval: 1h\n")
	p.applyAsNextPlanStarts(p.colleague(), "-var=nodes=10")
	wantWording(t, feedUntil(t, feedByService(p), report.TerraformCheckoutBehind), "update terraform_data.pool")
	p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"nodes": "10"})
}

func TestGardenKeepsAnApplyByCIThatLandsWhileAnEditIsPlanned(t *testing.T) {
	t.Parallel()
	p := newAppliedFeed(t, feedCode+newStateServer(t).block())
	wantTrouble(t, p.Report("fix"))
	p.applyAsNextPlanStarts(p.colleague(), "-var=nodes=10")
	p.Write("infra/added.tf", feedAddition)
	p.Report("fix")
	r := p.Report("fix") // what the first one has learned must not approve the edit later
	p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"nodes": "10"})
	held := wantTrouble(t, r, report.TerraformPendingReplacement, report.TerraformCheckoutBehind)[0]
	wantWording(t, held, "undoes an earlier apply")
}
