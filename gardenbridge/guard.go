package gardenbridge

import (
	"regexp"
	"strings"
	"sync"
)

// Guard is what a terraform provider's preInit does about `unwilt guard`.
type Guard int

// The choices.
const (
	NoGuard Guard = iota
	// GuardByArguments runs it without --env, so it takes the environment from Garden's command line.
	GuardByArguments
	// GuardByName tells it the environment.
	GuardByName
)

// Script returns a preInit script that runs the guard, and passes where unwilt is not installed.
func (g Guard) Script() string {
	script := "! command -v unwilt >/dev/null || unwilt guard"
	if g == GuardByName {
		script += " --env ${environment.name}"
	}
	return script
}

// Setting returns the provider's line that has Script.
func (g Guard) Setting() string { return "preInit: {runScript: '" + g.Script() + "'}" }

// guardCall matches a call whose failure ends the script: one that exits on it, or that is in the last command.
var guardCall = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[^#\n]*\bunwilt guard\b([^;|&\n]*)(?:\|\| *exit(?: +[1-9]|\s*$)|(?:&&[^;|\n]*)?\s*\z)`)
})

// GuardIn returns what a preInit script does about the guard.
func GuardIn(script string) Guard {
	switch call := guardCall().FindStringSubmatch(script); {
	case call == nil:
		return NoGuard
	case strings.Contains(call[1], "--env"):
		return GuardByName
	default:
		return GuardByArguments
	}
}

// OneProviderConfig reports whether all environments are known to have the same terraform provider. They then share
// its cache file, and it does not matter to the guard which one Garden is in.
func (p *Project) OneProviderConfig() bool {
	configs := map[string]bool{}
	for _, env := range p.Environments {
		for _, stack := range p.Stacks(env) {
			if stack.Provider && len(stack.ConfigHashes) == 0 && len(p.Environments) > 1 {
				return false
			}
			if stack.Provider {
				configs[strings.Join(stack.ConfigHashes, " ")] = true
			}
		}
	}
	return len(configs) <= 1
}

// GuardToAdd returns how this project's preInit should run the guard. The script is a part of the configHash, so one
// that names the environment would have Garden apply on each switch between environments that now share a file.
func (p *Project) GuardToAdd() Guard {
	if len(p.Environments) > 1 && p.OneProviderConfig() {
		return GuardByArguments
	}
	return GuardByName
}
