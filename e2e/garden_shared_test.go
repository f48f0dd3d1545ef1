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
			wantWording(t, feedUntil(t, look, report.TerraformCheckoutBehind), "updates terraform_data.pool")
			p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"nodes": "10"})
		})
	}
}

func TestGardenKeepsAnApplyByCIThatFollowsAnEdit(t *testing.T) {
	t.Parallel()
	p := newGuardedFeed(t, feedCode+newStateServer(t).block())
	ci := p.colleague()
	wantTrouble(t, p.Report("fix"))
	p.Write("infra/added.tf", feedAddition)
	wantTrouble(t, p.Report("fix"), report.GardenApplyWaiting)

	ci.Apply("-var=engine=16")
	p.wantQuietDeploy(p.garden.Deploy, nil) // before unwilt has seen it
	wantTrouble(t, p.Report("fix"), report.TerraformCheckoutBehind, report.GardenApplyWaiting)
	p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"engine": "16"})
	p.runOut()
	p.wantStop(p.garden.TryDeploy("dev"), "replaces terraform_data.db")
}

func TestServiceCorrectsAtOnceWhatItsPlanFindsInState(t *testing.T) {
	t.Parallel()
	p := newAppliedFeed(t, feedCode+newStateServer(t).block())
	p.Write("unwilt.yaml", "pullInterval: 1h\n")
	p.applyAsNextPlanStarts(p.colleague(), "-var=nodes=10")
	wantWording(t, feedUntil(t, feedByService(p), report.TerraformCheckoutBehind), "updates terraform_data.pool")
	p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"nodes": "10"})
}

func TestGardenKeepsAnApplyByCIThatLandsWhileAnEditIsPlanned(t *testing.T) {
	t.Parallel()
	p := newAppliedFeed(t, feedCode+newStateServer(t).block())
	wantTrouble(t, p.Report("fix"))
	p.applyAsNextPlanStarts(p.colleague(), "-var=nodes=10")
	p.Write("infra/added.tf", feedAddition)
	r := p.Report("fix")
	p.wantQuietDeploy(p.garden.Deploy, rig.Outputs{"nodes": "10"})
	wantWording(t, wantTrouble(t, r, report.TerraformCheckoutBehind, report.GardenApplyWaiting)[1], "updates terraform_data.pool")
}
