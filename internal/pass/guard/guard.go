// Package guard decides whether one of Garden's own applies may go ahead, and words the answer. It is pure. Garden runs
// the guard from its terraform provider's preInit, on a cache miss, and an answer of no fails that command.
package guard

import (
	"fmt"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Rule is what the guard's table goes by.
type Rule struct {
	Setting config.Guard
	// Shared says that others may write the state too.
	Shared bool
}

// Stops returns the changes that are not let through unasked.
func (r Rule) Stops(changes memory.Changes) memory.Changes {
	return changes.Where(func(c memory.Change) bool {
		switch {
		case r.Setting == config.GuardOff, c.Routine, c.Output != "", c.Action == terraform.Create:
			return false
		case c.Action == terraform.Update:
			return r.Shared && r.Setting != config.GuardDestroy
		default:
			return true
		}
	})
}

// Case is one run of the guard.
type Case struct {
	Rule
	Environment string
	// Default says that unwilt's commands are about this environment without --env.
	Default bool
	// Next is the apply that Garden is about to make, and Allowed the last that the person has allowed there.
	Next, Allowed memory.Apply
	// Reloaded says that unwilt has reloaded this Garden, which would otherwise not be resolving its providers.
	Reloaded bool
}

// Answer is what the guard says. Text is empty for an apply that passes in silence.
type Answer struct {
	Stop bool
	Text string
	// Summary is one sentence about a stop.
	Summary string
}

// Decide gives the answer.
func Decide(c Case) Answer {
	allowed := c.Allowed
	if !allowed.Counts(c.Next.At) {
		allowed = memory.Apply{}
	}
	if c.Next.Failure != "" {
		return c.unplanned(allowed.Failure != "")
	}
	stops := c.Stops(c.Next.Changes)
	if allowed.State == c.Next.State {
		_, stops = stops.Split(allowed.Changes)
	}
	if len(stops) == 0 {
		return Answer{}
	}
	return Answer{
		Stop: true, Summary: "The guard stopped an apply that " + stops.Words() + ".",
		Text: c.stopped() + ", because it:\n  " + strings.Join(stops.Deeds(), "\n  ") + "\n" + c.waysOn(),
	}
}

// Unplanned returns the answer where not even the project can be opened.
func Unplanned(cause error) Answer { return Decide(Case{Next: memory.Apply{Failure: cause.Error()}}) }

func (c Case) unplanned(allowed bool) Answer {
	if !c.Reloaded || allowed {
		return Answer{Text: fmt.Sprintf("unwilt's guard cannot tell what Garden's apply would do: %s.\n"+
			"Garden goes on, as it would without unwilt.\n", c.Next.Failure)}
	}
	return Answer{
		Stop: true, Summary: "The guard stopped an apply that it could not plan: " + c.Next.Failure + ".",
		Text: fmt.Sprintf("%s, because it cannot tell what that would do: %s.\n"+
			"This Garden would not be applying if unwilt had not reloaded it.\n%s", c.stopped(), c.Next.Failure, c.waysOn()),
	}
}

func (c Case) stopped() string {
	if c.Environment == "" {
		return "unwilt stopped Garden's apply"
	}
	return "unwilt stopped Garden's apply in " + c.Environment
}

func (c Case) waysOn() string {
	flag := ""
	if !c.Default && c.Environment != "" {
		flag = " --env " + report.ShellWord(c.Environment)
	}
	return "Nothing was applied. Run one of these, and then your Garden command again.\n" +
		"To see the plan and let it through:\n  " + report.AllowApplyCommand + flag + "\n" +
		"To deploy with the outputs that state has now:\n  " + report.SkipApplyCommand + flag + "\n"
}

// Gap is why no guard would stand before an apply; Guarded if one would.
type Gap string

// The gaps. Each ends a sentence.
const (
	Guarded      Gap = ""
	NotSetUp     Gap = "the terraform provider's preInit does not run `unwilt guard`"
	TooOld       Gap = "Garden before 0.14.5 cannot run `unwilt guard`"
	TurnedOff    Gap = "the guard is off in " + config.FileName
	NotTold      Gap = "the terraform provider's preInit does not give `unwilt guard` the environment (--env)"
	NotOnItsPath Gap = "it is not known to have unwilt on its PATH, with this state folder"
)

// GapIn returns the gap for a one-shot command of Garden's.
func GapIn(s *snapshot.Snapshot, stack *snapshot.Stack) Gap {
	switch {
	case stack.Guard == gardenbridge.NoGuard && s.Project.File != "" && !s.Project.TakesPreInit():
		return TooOld
	case stack.Guard == gardenbridge.NoGuard:
		return NotSetUp
	case s.Config.Guard == config.GuardOff:
		return TurnedOff
	default:
		return Guarded
	}
}

// GapBefore returns the gap for a Garden that is reloaded. That has it resolve every environment anew.
func GapBefore(s *snapshot.Snapshot, g *snapshot.Garden) Gap {
	for _, stack := range s.Stacks {
		switch gap := GapIn(s, stack); {
		case !stack.MayApplyOnMiss():
		case gap != Guarded:
			return gap
		case stack.Guard == gardenbridge.GuardByArguments && !s.Project.OneProviderConfig():
			return NotTold
		case !g.FindsUnwilt:
			return NotOnItsPath
		}
	}
	return Guarded
}
