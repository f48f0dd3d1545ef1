package repair

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/system/words"
)

// correct writes Garden's cache file, so that Garden has the right outputs and neither plans nor applies.
func (j *job) correct(a *action.Correct) error {
	f := a.Feed
	var changed []string
	if f.Cache != nil {
		changed = f.Cache.Outputs.Differences(a.Outputs)
	}
	if len(changed) > 0 && len(f.Gardens) > 0 {
		j.announce(action.CacheChanging{Gardens: gardenIDs(f.Gardens)})
	}
	status := gardenbridge.Status{
		Outputs: a.Outputs, ConfigHash: a.Hash, ResolvedAt: snapshot.OwnResolvedAt(j.project.Now()),
	}
	if !a.Redate {
		status.ResolvedAt = f.Cache.ResolvedAt
	}
	var err error
	if f.Replaces != nil {
		err = f.Replaces.Correct(status)
	} else {
		err = gardenbridge.CreateCache(f.Path, status)
	}
	if err != nil {
		return fmt.Errorf("cannot write it: %w", err)
	}
	message := fmt.Sprintf("Wrote %s, so Garden finds the right outputs and runs no Terraform.", a.Subject)
	if len(changed) > 0 {
		message = fmt.Sprintf("Corrected %s in %s, with no apply.", words.List(changed), a.Subject)
	}
	j.note(report.Event{Type: report.GardenCorrected, Message: message})
	j.outcome.Ending = memory.Done
	return nil
}

func gardenIDs(gardens []*snapshot.Garden) []string {
	ids := make([]string, len(gardens))
	for i, g := range gardens {
		ids[i] = g.ID
	}
	return ids
}

// evict deletes a cache file, which is a force-refresh of that provider alone.
func (j *job) evict(a *action.Evict) error {
	if _, err := os.Lstat(a.Cache.Path); err != nil {
		return nil // someone else has
	}
	j.announce(action.CacheChanging{Gardens: gardenIDs(a.Gardens)})
	removed, err := a.Cache.Evict()
	if err != nil {
		return fmt.Errorf("cannot delete it: %w", textfile.Cause(err))
	}
	if removed {
		j.note(report.Event{
			Type:    report.GardenEvicted,
			Message: fmt.Sprintf("Deleted %s, so Garden resolves its %s provider again.", a.Subject, a.Cache.Provider),
		})
	}
	return nil
}

func (j *job) reload(ctx context.Context, a *action.Reload) error {
	g := a.Garden
	reloaded := action.Reloaded{
		Garden: g.ID, CacheChangedAt: j.s.Memory.Gardens[g.ID].CacheChangedAt, Outputs: map[string]secret.Fingerprint{},
	}
	j.announce(action.Reloading{Garden: g.ID})
	switch err := g.Reload(ctx); {
	case g.PID == 0 && errors.Is(err, syscall.ECONNREFUSED):
		// Only its address is known, and nothing is there. When it starts, it will read everything anew.
		j.note(report.Event{
			Type: report.GardenReloadFailed, Message: "No Garden is running at " + g.URL + ", so there is nothing to reload.",
		})
	case err != nil:
		return err
	default:
		reloaded.Running = true
		j.note(report.Event{Type: report.GardenReloaded, Message: "Reloaded the Garden at " + g.URL + "."})
	}
	for _, r := range snapshot.RootsOf(g.Stacks) {
		if r.Known() {
			reloaded.Outputs[r.Key()] = j.s.OutputsFor(j.s.Memory, g, r).Fingerprint()
		}
		if f := j.s.FeedOf(g, r); f != nil && f.AppliesNext() {
			reloaded.NoFile = true
		}
	}
	j.learned(reloaded)
	return nil
}
