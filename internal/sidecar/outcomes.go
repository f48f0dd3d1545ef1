package sidecar

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/guard"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/web"
)

// This file words what came of the user's requests, from what the actions that they ran have recorded.

func renewalOutcome(before *snapshot.Entry, pass Pass) (web.Outcome, error) {
	repairs, after := pass.Report.Repairs, pass.Snapshot.Entry(before.ID)
	if len(repairs) == 0 {
		if after != nil && after.Fingerprint() != before.Fingerprint() {
			return web.Outcome{Message: "User " + before.User.Name + " had just got a new token."}, nil
		}
		return web.Outcome{}, errors.New(
			"the renewal is held, because Terraform is at work or a finding must be mended first")
	}
	last := repairs[len(repairs)-1]
	if last.Severity == report.Error {
		// The event speaks of a backoff, and a token that still works is not renewed again when that ends.
		if cause := pass.Snapshot.Memory.Attempts[action.Key(action.KindRenew, before.ID)].Cause; cause != "" {
			return web.Outcome{}, fmt.Errorf("renewing user %s with %s failed: %s", before.User.Name, before.Renewal.By, cause)
		}
		return web.Outcome{}, errors.New(last.Message)
	}
	for _, f := range pass.Report.Findings {
		if f.Severity == report.Error && f.File() == before.File.Name && f.Subject == before.User.Name {
			return web.Outcome{Message: last.Message + " " + f.Message, Attention: true}, nil
		}
	}
	return web.Outcome{Message: last.Message}, nil
}

// refreshWork returns what a refresh has done.
func refreshWork(pass Pass) []string {
	untold := []report.EventType{report.PlanChecked, report.GardenReloaded, report.GardenReloadFailed}
	var said []string
	for _, e := range pass.Report.Repairs {
		if e.Severity != report.Error && !slices.Contains(untold, e.Type) {
			said = append(said, e.Message)
		}
	}
	for _, g := range pass.Snapshot.Gardens {
		if reloadOf(pass, g) == reloaded {
			said = append(said, "Reloaded the Garden at "+g.URL+".")
		}
	}
	return said
}

// refreshOutcome is an error if nothing was done, or if something failed or is held.
func refreshOutcome(pass Pass, left []notice) (web.Outcome, error) {
	said := refreshWork(pass)
	done := len(said) > 0
	obstacle := whyNotRefreshed(pass)
	refused := obstacle != ""
	if refused {
		said = append(said, obstacle)
	}
	for _, found := range left {
		if obstacle == "" {
			said = append(said, found.Message)
		}
		refused = refused || found.Severity != report.Info || !done
	}
	cached := slices.ContainsFunc(pass.Snapshot.Feeds, func(f *snapshot.Feed) bool { return f.Cache != nil })
	switch message := strings.Join(said, " "); {
	case refused:
		return web.Outcome{}, errors.New(message)
	case done:
		return web.Outcome{Message: message, Attention: len(left) > 0}, nil
	case cached:
		return web.Outcome{Message: "Nothing needed doing: Garden's cache is right, and no Garden is running."}, nil
	default:
		return web.Outcome{}, errors.New("there is nothing to refresh: Garden has no cached outputs here, and is not running")
	}
}

// whyNotRefreshed returns what keeps Garden from having the right outputs, or "".
func whyNotRefreshed(pass Pass) string {
	for _, e := range pass.Report.Repairs {
		if e.Severity == report.Error && e.Type != report.GardenReloadFailed {
			return e.Message
		}
	}
	held := []report.Code{
		report.GardenApplyWaiting, report.GardenCacheStale, report.GardenConfigChanged, report.GardenProcessStale,
	}
	for _, f := range pass.Report.Findings {
		if slices.Contains(held, f.Code) && f.Severity != report.Info {
			return f.Message
		}
	}
	for _, r := range snapshot.RootsOf(pass.Snapshot.Stacks) {
		switch {
		case !r.Active:
		case r.Busy:
			return "The refresh is held, because Terraform is at work or " + r.Where + " is half written."
		case r.Unread:
			return "The refresh is held, because " + r.Where + " cannot be read."
		}
	}
	return ""
}

// gardensLeft returns a notice for each Garden that a refresh did not reload, unless a finding explains that.
func gardensLeft(pass Pass) []notice {
	var left []notice
	for _, g := range pass.Snapshot.Gardens {
		f, missed := notReloaded(pass, g)
		if !missed {
			continue
		}
		id, reloadedAt := g.ID, pass.Snapshot.Memory.Gardens[g.ID].ReloadedAt
		left = append(left, notice{f, func(now *snapshot.Snapshot) bool {
			return !now.Memory.Gardens[id].ReloadedAt.After(reloadedAt) &&
				slices.ContainsFunc(now.Gardens, func(g *snapshot.Garden) bool { return g.ID == id })
		}})
	}
	return left
}

// reloadResult is what became of a Garden during a refresh.
type reloadResult int

const (
	notTried reloadResult = iota
	reloaded
	notRunning
	reloadFailed
)

// reloadOf goes by memory, not by the refresh's events: the service's own pass may have got to the Garden first.
func reloadOf(pass Pass, g *snapshot.Garden) reloadResult {
	record, attempt := pass.Snapshot.Memory.Gardens[g.ID], lastReloadAttempt(pass, g)
	switch {
	case attempt.Failure() && !attempt.At.Before(pass.ask.Since):
		return reloadFailed
	case record.ReloadedAt.Before(pass.ask.Since):
		return notTried
	case record.Reloaded:
		return reloaded
	default:
		return notRunning
	}
}

func lastReloadAttempt(pass Pass, g *snapshot.Garden) memory.Attempt {
	return pass.Snapshot.Memory.Attempts[action.Key(action.KindReload, g.URL)]
}

func notReloaded(pass Pass, g *snapshot.Garden) (f report.Finding, missed bool) {
	explained := slices.ContainsFunc(pass.Report.Findings, func(f report.Finding) bool {
		return f.Code == report.GardenProcessStale && f.Where == g.URL
	})
	f = report.GardenNotReloaded.Finding(g.URL, "", "")
	switch result, gap := reloadOf(pass, g), guard.GapBefore(pass.Snapshot, g); {
	case result == reloaded || explained:
		return f, false
	case result == reloadFailed:
		f.Message = "Reloading the Garden at " + g.URL + " failed: " + lastReloadAttempt(pass, g).Cause + "."
		return f.Advise("If it hangs, restart it. Else press Refresh Garden again.", ""), true
	case result == notRunning:
		f.Message = "No Garden is running at " + g.URL + ", so there is nothing to reload."
		return f.WithSeverity(report.Info).Advise("Start Garden, or correct garden.url in unwilt.yaml.", ""), true
	case whyNotRefreshed(pass) != "":
		return f, false
	case gap == guard.Guarded:
		f.Message = "The Garden at " + g.URL + " was not reloaded, because its cache was being written."
		return f.Advise("Press Refresh Garden again.", ""), true
	default:
		f.Message = "The Garden at " + g.URL + " was not reloaded, because it might then apply (autoApply), and " +
			string(gap) + "."
		return f.Advise("Restart it, if you want it to resolve its providers again.", ""), true
	}
}
