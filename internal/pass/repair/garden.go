package repair

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform/tfcheck"
)

// evict deletes a cache file, which is a force-refresh of that provider alone.
func (j *job) evict() error {
	if _, err := os.Lstat(j.Cache.Path); err != nil {
		return nil // someone else has
	}
	// The debt of a reload is noted first, so that it is paid even if this process dies after the deletion.
	j.Book.Update(func(m *memory.Memory) {
		for _, g := range j.s.Gardens {
			if record, ok := m.Gardens[g.ID]; ok {
				record.EvictedAt = j.started
				m.Gardens[g.ID] = record
			}
		}
	})
	removed, err := j.Cache.Evict()
	if err != nil {
		return fmt.Errorf("cannot delete it: %w", textfile.Cause(err))
	}
	if removed {
		j.note(report.Event{Type: report.GardenEvicted, Message: fmt.Sprintf("Deleted %s, so Garden resolves its %s provider again.", j.Subject, j.Cache.Provider)})
	}
	j.succeed()
	return nil
}

func (j *job) reload(ctx context.Context) error {
	g := j.Garden
	switch err := g.Reload(ctx); {
	case g.PID == 0 && errors.Is(err, syscall.ECONNREFUSED):
		// Only its address is known, and nothing is there. When it starts, it will read everything anew.
		j.note(report.Event{Type: report.GardenReloadFailed, Message: "No Garden is running at " + g.URL + ", so there is nothing to reload."})
	case err != nil:
		return err
	default:
		j.note(report.Event{Type: report.GardenReloaded, Message: "Reloaded the Garden at " + g.URL + "."})
	}
	j.Book.Update(func(m *memory.Memory) {
		record := m.Gardens[g.ID]
		if record.EvictedAt.Equal(j.s.Memory.Gardens[g.ID].EvictedAt) {
			record.EvictedAt = time.Time{}
		}
		record.ReloadedAt = j.started
		if record.Outputs == nil {
			record.Outputs = map[string]secret.Fingerprint{}
		}
		for _, r := range snapshot.RootsOf(g.Stacks) {
			if r.Known() {
				record.Outputs[r.Key()] = r.State.Outputs.Fingerprint()
			}
		}
		m.Gardens[g.ID] = record
		delete(m.Attempts, j.Key())
	})
	return nil
}

// checkPlan makes the plan that Garden would make, and records whether applying it would destroy anything.
func (j *job) checkPlan(ctx context.Context) error {
	plan, err := j.terraform().Plan(ctx, j.Root.Root, false)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	verdict := memory.Plan{At: time.Now(), Inputs: j.Inputs}
	e := report.Event{Type: report.PlanChecked, Message: "A read-only plan of " + j.Root.Title() + " deletes and replaces nothing, so Garden may be refreshed."}
	if err != nil {
		verdict.Danger, verdict.Failed = err.Error(), true
		e.Severity, e.Message = report.Error, fmt.Sprintf("Garden is not refreshed, because a read-only plan of %s failed: %s.", j.Root.Title(), err)
		if failure, ok := errors.AsType[*command.Error](err); ok {
			e.Output = failure.Output
		}
	} else if replacements := tfcheck.Replacements(plan); len(replacements) > 0 {
		verdict.Danger = danger(replacements)
		verdict.Routine = !slices.ContainsFunc(replacements, func(r tfcheck.Replacement) bool { return !r.TokenOnly })
		e.Severity, e.Message = report.Warning, fmt.Sprintf("A read-only plan shows that Garden's next apply of %s would %s.", j.Root.Title(), verdict.Danger)
	}
	j.Book.Update(func(m *memory.Memory) { m.Plans[j.Root.Key()] = verdict })
	j.note(e)
	return nil
}

// danger words what a plan destroys.
func danger(replacements []tfcheck.Replacement) string {
	const most = 3
	var deeds []string
	for _, r := range replacements {
		switch {
		case r.Delete:
			deeds = append(deeds, "delete "+r.Address)
		case r.TokenOnly:
			deeds = append(deeds, "replace "+r.Address+" (forced by a new token, as on every apply)")
		case len(r.Forcing) > 0:
			deeds = append(deeds, fmt.Sprintf("replace %s (forced by %s)", r.Address, strings.Join(r.Forcing, ", ")))
		default:
			deeds = append(deeds, "replace "+r.Address)
		}
	}
	if len(deeds) > most {
		deeds = append(deeds[:most], fmt.Sprintf("%d more", len(deeds)-most))
	}
	return strings.Join(deeds, ", and ")
}

// refreshOutput runs the user's command for an output, which is expected to write state.
func (j *job) refreshOutput(ctx context.Context) error {
	o := j.Output
	if err := j.renewer().RefreshOutput(ctx, o); err != nil {
		return err
	}
	if err := j.Observer.Reread(ctx, j.terraform(), o.Root); err != nil {
		return err
	}
	s, err := j.Observer.Observe(j.Book.Read())
	if err != nil {
		return err
	}
	for _, after := range s.Outputs {
		if after.Root.Key() != o.Root.Key() || after.Name != o.Name {
			continue
		}
		// Counted against the new value too, or a command that gives stale tokens would run without a pause.
		if unchanged := after.Token.Equal(o.Token); unchanged || !after.Info.RenewAt().After(s.Time) {
			j.carryOver(after.Token.Fingerprint())
			return fmt.Errorf("the command ran, but output %s has no fresh token", o.Name)
		}
	}
	j.note(report.Event{Type: report.OutputRefreshed, Message: "Ran the command for output " + o.Name + ".", Before: string(j.For)})
	j.succeed()
	return nil
}

// carryOver moves the action's backoff to the value that has replaced the one it was for.
func (j *job) carryOver(to secret.Fingerprint) {
	j.Book.Update(func(m *memory.Memory) {
		if last := m.Attempts[j.Key()]; j.Continues(last) {
			last.For = to
			m.Attempts[j.Key()] = last
		}
	})
	j.For = to
}
