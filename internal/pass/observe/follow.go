package observe

import (
	"maps"
	"slices"

	"github.com/unwilt/unwilt/internal/credential/vault"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// This file reads what only a linked snapshot, or memory, can name.

// findLostStates notes the local states that were watched lately, or have a backup, and are gone.
func findLostStates(d draft) {
	listed := map[string]bool{}
	for _, r := range d.Roots {
		file := r.StateFile(r.Workspace)
		listed[file] = true
		if r.Shared() {
			listed[r.LocalStateFile(r.Workspace)] = true // it has been migrated
		}
		if r.Active && r.HasNoState() && file != "" {
			noteLostState(d, file, r)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(d.Memory.Watched)) {
		if d.Memory.Watched[file].Kind == memory.WatchedState && !listed[file] && !exists(file) {
			noteLostState(d, file, nil)
		}
	}
}

func noteLostState(d draft, file string, r *snapshot.Root) {
	d.watch(file, file+".backup")
	lost := snapshot.LostState{File: file, Root: r, HasBackup: stampOf(file+".backup").size > 0}
	if lost.HasBackup && r != nil || d.Memory.WatchedLately(file, d.Time) {
		d.LostStates = append(d.LostStates, lost)
	}
}

// findMissingLogins marks the users in use whose rule is a device login that has not been made.
func findMissingLogins(d draft) {
	for _, e := range d.Entries {
		if e.InUse && e.LogsInByRule() {
			e.NeverLoggedIn = vault.Open(d.project.State, e.Token.Renewal.Client).Named(e.User.Name).Empty()
		}
	}
}
