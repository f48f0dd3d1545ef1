package observe

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
)

const (
	// usedFor is how long an environment is in use after a Garden command has run in it.
	usedFor = 12 * time.Hour
)

// environmentReader finds the environments that the person has lately used.
type environmentReader struct{ logs memo[map[string]time.Time] }

// read puts the default environment in use and, unless one was asked for, those that Garden runs or has run in.
func (e *environmentReader) read(d draft, running []gardenbridge.Process) {
	defer e.logs.sweep()
	d.InUse, d.LastUsed = []string{d.Environment}, d.Environment
	if len(d.Project.Environments) < 2 {
		return
	}
	used := e.lastCommands(d)
	for _, env := range d.Project.Environments {
		if used[env].After(used[d.LastUsed]) {
			d.LastUsed = env
		}
		runs := slices.ContainsFunc(running, func(p gardenbridge.Process) bool { return p.Environment == env })
		lately := d.Time.Before(used[env].Add(usedFor))
		if d.project.Environment != "" || env == d.Environment || !runs && !lately {
			continue
		}
		d.InUse = append(d.InUse, env)
		if !runs {
			d.LookAgain(used[env].Add(usedFor))
		}
	}
	if d.project.Environment == "" && len(d.InUse) < len(d.Project.Environments) {
		d.watch(gardenbridge.CommandLogs(d.Paths.Project))
	}
}

// lastCommands returns when a command last started in each environment, as far as recent logs show.
func (e *environmentReader) lastCommands(d draft) map[string]time.Time {
	used := map[string]time.Time{}
	dir, pattern := filepath.Split(gardenbridge.CommandLogs(d.Paths.Project))
	entries, _ := os.ReadDir(dir) // Garden may never have run here
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if isLog, _ := filepath.Match(pattern, entry.Name()); !isLog || d.Time.Sub(stampOf(path).time()) > usedFor {
			continue
		}
		for env, at := range e.logs.file(path, gardenbridge.EnvironmentsIn).value {
			if at.After(used[env]) {
				used[env] = at
			}
		}
	}
	return used
}
