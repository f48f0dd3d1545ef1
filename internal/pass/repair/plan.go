package repair

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/overlay"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// checkPlan learns what Garden's next apply would do. A plan that fails is a result too.
func (j *job) checkPlan(ctx context.Context, a *action.CheckPlan) error {
	f := a.Feed
	runner := j.project.Terraform(j.s.Config, j.s.Filter)
	review, err := runner.Review(ctx, f.AsNextApplied(), false, j.s.TokenSources(f.Root))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if editedSince(f.Root) || appliedSince(f.Root) {
		j.outcome.Ending = memory.Overtaken // Terraform may have read either version
		return nil
	}
	plan := memory.Plan{Version: f.Version(), At: j.project.Now()}
	event := report.Event{Type: report.PlanChecked}
	if err != nil {
		plan.Failure, event.Severity = j.s.Filter.Hide(err.Error()), report.Error
		event.Message = fmt.Sprintf("A read-only plan of %s failed: %s.", f.Root.Title(), plan.Failure)
		if failure, ok := errors.AsType[*command.Error](err); ok {
			event.Output = failure.Output
		}
	} else {
		plan.Changes, j.outcome.TrueOf = f.Root.ChangesIn(review), f.Root
		event.Message = fmt.Sprintf("A read-only plan shows that Garden's next apply of %s %s.",
			f.Root.Title(), plan.Changes.BeyondRoutine().Words())
		if err := j.keepPlanned(ctx, f, plan.Changes, review); err != nil {
			return err
		}
	}
	j.learned(action.Planned{Feed: f, Before: j.s.Memory.Feeds[f.Key], Plan: plan})
	j.note(event)
	return nil
}

// editedSince reports whether a file of code or variables has been written or removed since the snapshot.
func editedSince(r *snapshot.Root) bool {
	sources := r.Sources()
	if len(sources.Code)+len(sources.Variables) < r.Code.Files {
		return true
	}
	files := slices.Concat(sources.Code, sources.Variables, r.VarFiles, r.Code.Inputs)
	return slices.ContainsFunc(files, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.ModTime().After(r.Code.WrittenAt)
	})
}

// appliedSince reports whether a local state may have been written since the snapshot.
func appliedSince(r *snapshot.Root) bool {
	info, err := os.Stat(r.StateFile(r.Workspace))
	return err == nil && (!info.ModTime().Equal(r.WrittenAt) || r.Root.Busy())
}

// keepPlanned saves the values that an edit may give to Garden, beside those that an earlier one still does.
func (j *job) keepPlanned(
	ctx context.Context, f *snapshot.Feed, changes memory.Changes, review terraform.Review,
) error {
	var values []overlay.Text
	for _, c := range changes.BeyondRoutine() {
		if c.Value != "" {
			values = append(values, overlay.Text{Value: review.Outputs[c.Output]})
		}
	}
	if len(values)+len(f.Root.Overlay.Planned) == 0 {
		return nil
	}
	served := map[secret.Fingerprint]bool{}
	for _, record := range j.s.Memory.Feeds {
		for _, output := range record.Edited {
			served[output.Value] = true
		}
	}
	return j.updateOverlay(ctx, f.Root, func(o *overlay.Overlay) {
		kept := slices.DeleteFunc(o.Planned, func(value overlay.Text) bool {
			return !served[value.Fingerprint()] ||
				slices.ContainsFunc(values, func(again overlay.Text) bool { return again.Equal(value.Value) })
		})
		o.Planned = slices.Concat(kept, values)
	})
}

func (j *job) updateOverlay(ctx context.Context, r *snapshot.Root, change func(*overlay.Overlay)) error {
	path := overlay.Path(j.project.State, r.Key())
	return overlay.Update(context.WithoutCancel(ctx), j.project.State, path, change)
}
