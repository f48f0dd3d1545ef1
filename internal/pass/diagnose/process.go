package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/guard"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/words"
)

func gardenName(g *snapshot.Garden) string {
	if g.PID == 0 {
		return "The Garden at " + g.URL
	}
	return fmt.Sprintf("The running Garden (pid %d)", g.PID)
}

// newerOutputs stands for the outputs of r, if g read them before they last changed; else it is empty.
func (d *diagnosis) newerOutputs(g *snapshot.Garden, r *snapshot.Root) secret.Fingerprint {
	held, known := d.Memory.Gardens[g.ID].Outputs[r.Key()]
	if !known || !r.Known() {
		return ""
	}
	if right := d.OutputsFor(d.Memory, g, r).Fingerprint(); right != held {
		return right
	}
	return ""
}

// dueTokenIn returns a token that g holds, that is due, and that with no file only its own apply would renew.
func (d *diagnosis) dueTokenIn(g *snapshot.Garden) *snapshot.OutputCopy {
	for _, t := range d.Outputs {
		if t.Feed == nil || t.HasCommand() || d.applierOf(t) == nil || !slices.Contains(d.gardensThatHold(t.Feed), g) {
			continue
		}
		if verdict := d.Verdict(&t.Copy); verdict.Condition == credential.Due || verdict.Ended {
			return t
		}
	}
	return nil
}

// oldValues returns the finding for a Garden that holds something which has changed since it resolved its providers.
func (d *diagnosis) oldValues(g *snapshot.Garden) (f report.Finding, stale bool) {
	var names []string
	for _, r := range snapshot.RootsOf(g.Stacks) {
		if d.newerOutputs(g, r) != "" {
			stale, names = true, slices.AppendSeq(names, maps.Keys(d.changedSinceRead(g, r)))
		}
	}
	slices.Sort(names)
	f = report.GardenProcessStale.Finding(g.URL, "", gardenName(g)+", in "+g.Environment+", still holds ")
	switch token := d.dueTokenIn(g); {
	case len(names) > 0:
		f.Message += "the old " + words.List(slices.Compact(names)) + "."
	case stale || !d.Memory.Gardens[g.ID].CacheChangedAt.IsZero():
		f.Message += "what its providers gave before the last change."
	case token != nil:
		verdict := d.Verdict(&token.Copy)
		f.Message += "a token that " + d.ending(token.Info, verdict) + ", from output " + token.Names[0] + "."
		f.Severity = errorIf(verdict.Ended)
	default:
		return f, false
	}
	return f, true
}

// applyAllowed reports whether the person wants this Garden's next command to apply.
func (d *diagnosis) applyAllowed(g *snapshot.Garden) bool {
	return d.ask.Apply == AllowApply && g.Environment == d.Environment &&
		slices.ContainsFunc(g.Stacks, (*snapshot.Stack).AppliesOnMiss)
}

// staleProcess finds a running Garden with old outputs. It rereads nothing until it is reloaded, and a reload
// helps only once the cache file is right. It then acts as a new command would, so it is reloaded only behind a guard.
func (d *diagnosis) staleProcess(g *snapshot.Garden) {
	record := d.Memory.Gardens[g.ID]
	f, stale := d.oldValues(g)
	inputs := []string{g.ID, record.CacheChangedAt.String()}
	for _, r := range snapshot.RootsOf(g.Stacks) {
		inputs = append(inputs, string(d.newerOutputs(g, r)))
	}
	a := action.NewReload(g, secret.Digest(inputs...))
	notYet := !d.ask.Tried[a.Key()]
	switch gap := guard.GapBefore(d.Snapshot, g); {
	case d.applyAllowed(g) && notYet && !d.evicting:
		d.proposeAsked(a)
	case gap != guard.Guarded && stale:
		d.notReloaded(g, f, gap)
	case gap != guard.Guarded || !stale && (!d.ask.RefreshGarden || !notYet) || d.cacheUnsettled(g):
	case !stale:
		d.proposeAsked(a)
	case !record.CacheChangedAt.IsZero() || f.Severity != report.Error:
		d.mendInPassing(f, a) // the second half of a refresh, or ahead of a token's end
	default:
		d.mend(f, a)
	}
}

// missedByRefresh says why the person's last refresh did not reload a Garden.
func (d *diagnosis) missedByRefresh(g *snapshot.Garden) {
	if why := d.Memory.Gardens[g.ID].NotReloaded; why != nil {
		d.find(*why)
	}
}

// afterOwnApply is how long Garden may take from the end of its apply to the writing of its file.
const afterOwnApply = 10 * time.Second

func (d *diagnosis) notReloaded(g *snapshot.Garden, f report.Finding, gap guard.Gap) {
	for _, feed := range d.feedsOf(g) {
		changedAt := d.Memory.Roots[feed.Root.Key()].Since
		if d.Memory.Gardens[g.ID].AwaitsFile && !d.reached(changedAt.Add(afterOwnApply)) {
			d.notChecked(g.URL, "State has just changed, which may be this Garden's own apply.", "")
			return
		}
	}
	f.Message += " It is not reloaded, because it might then apply (autoApply), and " + string(gap) + "."
	if gap == guard.NotSetUp {
		d.find(f.Advise("Restart it. With the guard, unwilt reloads it for you.", setUpCommand))
		return
	}
	d.find(f.Advise("Restart it.", ""))
}

func (d *diagnosis) feedsOf(g *snapshot.Garden) []*snapshot.Feed {
	return slices.DeleteFunc(slices.Clone(d.Feeds), func(f *snapshot.Feed) bool { return !slices.Contains(f.Gardens, g) })
}

// cacheUnsettled reports whether a cache that g would read is, or may be, still wrong.
func (d *diagnosis) cacheUnsettled(g *snapshot.Garden) bool {
	if d.evicting || d.CacheInFlux ||
		slices.ContainsFunc(d.Caches, func(c *snapshot.Cache) bool { return c.Undecided }) ||
		slices.ContainsFunc(snapshot.RootsOf(g.Stacks), func(r *snapshot.Root) bool { return r.Busy }) {
		return true
	}
	return slices.ContainsFunc(d.feedsOf(g), func(f *snapshot.Feed) bool {
		decision := d.feeds[f]
		switch {
		case !decision.decided:
			return f.Root.State != nil || f.Root.Unread
		case decision.step == hold:
			return len(decision.wrong) > 0
		default:
			return decision.step != leave
		}
	})
}

// pinnedPart is what a running Garden holds of a context that has since been replaced.
type pinnedPart string

const (
	nothingPinned pinnedPart = ""
	pinnedToken   pinnedPart = "token"
	pinnedCluster pinnedPart = "server or CA"
)

func (d *diagnosis) pinned(g *snapshot.Garden, c *snapshot.Context) pinnedPart {
	held, known := d.Memory.Gardens[g.ID].Pinned[c.ID]
	switch e := c.Entry; {
	case !known || e == nil || e.InFlux():
		return nothingPinned
	case slices.Contains(g.Live, c) && d.Routed(c):
		return nothingPinned
	case !held.Cluster.Same(c.Cluster.Identity):
		return pinnedCluster
	case !slices.Contains(g.Live, c) && e.User.Static() && held.Fingerprint != e.User.Credential.Fingerprint():
		return pinnedToken
	default:
		return nothingPinned
	}
}

// pinnedProcess finds a running Garden that holds a token or a CA which has been replaced. It never rereads
// its kubeconfig, so nothing but a restart reaches it.
func (d *diagnosis) pinnedProcess(g *snapshot.Garden) {
	for _, c := range slices.Concat(g.Pinned, g.Live) {
		what := d.pinned(g, c)
		if what == nothingPinned {
			continue
		}
		f := report.GardenProcessPinned.Finding(g.URL, c.Name, fmt.Sprintf(
			"%s still holds the old %s of context %s, and never rereads %s.",
			gardenName(g), what, c.Name, d.Paths.Show(c.File))).Advise("Restart it.", "")
		if what == pinnedToken {
			f = d.aboutPinnedToken(f, g, c)
		}
		d.find(f)
	}
}

func (d *diagnosis) aboutPinnedToken(f report.Finding, g *snapshot.Garden, c *snapshot.Context) report.Finding {
	held := d.Memory.Gardens[g.ID].Pinned[c.ID]
	rejected := !d.Memory.Sightings[held.Fingerprint].RejectedAt.IsZero() || d.UnauthorizedAt.After(g.StartedAt)
	f.Severity = errorIf(d.reached(held.ExpiresAt) || rejected)
	if !held.ExpiresAt.IsZero() {
		f.Message += " That token " + report.Ending(held.ExpiresAt, report.Exact, d.Time) + "."
	}
	return d.adviseLive(f, c.Providers[g.Environment], g.Environment)
}
