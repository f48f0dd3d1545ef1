package sidecar

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform/tfcheck"
)

// PauseFor returns a pause of length d, or with 0 one that only a resume ends.
func PauseFor(d time.Duration) *report.Pause {
	if d == 0 {
		return &report.Pause{}
	}
	return &report.Pause{Until: time.Now().Add(d).UTC()}
}

// SetPause stops background repairs, or with nil restarts them. It holds across restarts of the service.
func (e *Engine) SetPause(pause *report.Pause) error {
	now := time.Now()
	var was bool
	e.Book.Update(func(m *memory.Memory) { was, m.Pause = m.Paused(now), pause })
	event := report.Event{Time: now, Type: report.RepairsPaused, Subject: "unwilt", Severity: report.Info}
	switch {
	case pause == nil && !was:
		return e.Book.Err()
	case pause == nil:
		event.Type, event.Message = report.RepairsResumed, "Repairs were resumed."
	case pause.Until.IsZero():
		event.Message = "Repairs were paused until they are resumed."
	default:
		event.Message = "Repairs were paused for " + report.Span(pause.Until.Sub(now)) + "."
	}
	e.record(event)
	return e.Book.Err()
}

// LogIn runs a device login for an entry of s, and records how it ended.
func (e *Engine) LogIn(ctx context.Context, s *snapshot.Snapshot, entry *snapshot.Entry, show func(report.Login)) error {
	events, err := e.Login(ctx, s, entry, show)
	if err != nil && ctx.Err() == nil {
		events = append(events, report.Event{
			Time: time.Now(), Type: report.RenewalFailed, Subject: entry.ID, Severity: report.Error,
			Message: fmt.Sprintf("The login of user %s failed: %s.", entry.User.Name, err),
		})
	}
	e.record(events...)
	return err
}

// PlanFindings makes a full read-only plan of a root, and returns what it shows.
func PlanFindings(ctx context.Context, p *project.Project, s *snapshot.Snapshot, r *snapshot.Root) []report.Finding {
	var findings []report.Finding
	if plan, err := p.Terraform(s.Config, s.Secrets()).Plan(ctx, r.Root, true); err == nil {
		autoApply := slices.ContainsFunc(s.Stacks, func(stack *snapshot.Stack) bool { return stack.AutoApply && slices.Contains(stack.Roots, r) })
		findings = tfcheck.Plan(observe.CheckInput(p, r), plan, autoApply)
	} else {
		findings = append(findings, report.Finding{
			Code: report.TerraformPlanFailed, Severity: report.Error, Where: s.Paths.Show(r.Dir), Subject: r.Workspace,
			Message: fmt.Sprintf("A read-only plan of this root could not be made: %s.", err),
			Fix:     "Mend that cause. If the plan needs variables or more time, set varFiles, envFile or commandTimeout in unwilt.yaml.",
		})
	}
	return slices.DeleteFunc(findings, s.Config.Silences)
}
