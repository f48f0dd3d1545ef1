package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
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

// holdsOldValues reports whether a cache file or a state has changed since g resolved its providers.
func (d *diagnosis) holdsOldValues(g *snapshot.Garden) bool {
	return !d.Memory.Gardens[g.ID].CacheChangedAt.IsZero() ||
		slices.ContainsFunc(snapshot.RootsOf(g.Stacks), func(r *snapshot.Root) bool { return d.newerOutputs(g, r) != "" })
}

func (d *diagnosis) reloadAsked(g *snapshot.Garden) bool {
	return d.ask.RefreshGarden && d.Memory.Gardens[g.ID].ReloadedAt.Before(d.ask.Since)
}

// staleProcess finds a running Garden with old outputs. It rereads nothing until it is reloaded, and a reload
// helps only once the cache file is right.
func (d *diagnosis) staleProcess(g *snapshot.Garden) {
	stale := d.holdsOldValues(g)
	if !stale && !d.reloadAsked(g) || d.cacheUnsettled(g) {
		return
	}
	changedAt := d.Memory.Gardens[g.ID].CacheChangedAt
	inputs := []string{g.ID, changedAt.String()}
	for _, r := range snapshot.RootsOf(g.Stacks) {
		inputs = append(inputs, string(d.newerOutputs(g, r)))
	}
	a := action.NewReload(d.Snapshot, g, secret.Digest(inputs...))
	f := report.GardenProcessStale.Finding(g.URL, "",
		gardenName(g)+" still holds the outputs from before the last change.")
	switch danger := d.reloadDanger(g); {
	case danger != "" && stale:
		f.Message += " It is not reloaded, because it would then apply the checkout (autoApply): unwilt cannot keep " +
			"a cache for it, since " + danger + "."
		d.find(f.Advise("See what that apply would do with `terraform plan`. To go ahead,", allowApplyCommand))
	case danger != "":
	case !stale:
		d.proposeAsked(a)
	case !changedAt.IsZero():
		d.mendInPassing(f, a) // the second half of a refresh
	default:
		d.mend(f, a)
	}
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

// reloadDanger says why a reload of g could set off an apply that nobody has approved, or returns "". Garden resolves
// its providers on the next command, whenever that is, so there must be a file that can be kept valid until then.
func (d *diagnosis) reloadDanger(g *snapshot.Garden) string {
	if d.ask.AllowApply || !slices.ContainsFunc(g.Stacks, (*snapshot.Stack).AppliesOnMiss) {
		return ""
	}
	danger := "it cannot be told which state is that Garden's"
	for _, f := range d.feedsOf(g) {
		if d.feeds[f].reason == leftToGarden || f.Cache != nil && f.Unwritable == "" {
			return ""
		}
		danger = cmp.Or(f.Unwritable, "there is no state to take the outputs from")
	}
	return danger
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
