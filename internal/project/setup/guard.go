package setup

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/unwilt/unwilt/gardenbridge"
)

// This file puts `unwilt guard` into the terraform provider's preInit.

var errOwnScript = errors.New("it has a preInit of your own. To guard its applies, end that script with this line")

func (p provider) isTerraform() bool { return p.name() == "terraform" }

// mayApply reports whether the entry turns autoApply on, or may.
func (p provider) mayApply() bool {
	setting := resolved(p.settings["autoApply"])
	off := !p.has("autoApply") || setting.Kind == yaml.ScalarNode && strings.EqualFold(setting.Value, "false")
	return p.isTerraform() && (!off || p.has("$merge"))
}

func (p provider) runsGuard() bool {
	var preInit struct {
		RunScript string `yaml:"runScript"`
	}
	_ = new(p.settings["preInit"]).Decode(&preInit) // one of another shape runs no guard
	return gardenbridge.GuardIn(preInit.RunScript) != gardenbridge.NoGuard
}

func (p provider) hasOwnScript() bool { return p.isTerraform() && p.has("preInit") && !p.runsGuard() }

// addGuards gives the guard to each entry that may apply. Garden merges the entries of an environment, the later over
// the earlier, so a script of the user's own is neither replaced nor overridden.
func addGuards(text string, guard gardenbridge.Guard) (string, []ByHand) {
	providers, _ := providersIn(text) // editProviders has said why it cannot be read
	if !slices.ContainsFunc(providers, provider.mayApply) {
		return text, nil
	}
	setting := guard.Setting()
	var left []ByHand
	for i := range providers {
		p, earlier := providers[i], providers[:i]
		inherited := slices.ContainsFunc(earlier, func(other provider) bool {
			return other.isTerraform() && other.runsGuard() && !other.has("environments")
		})
		switch {
		case p.hasOwnScript():
			left = append(left, p.leftAlone(errOwnScript, guard.Script()))
		case !p.mayApply() || p.runsGuard() || inherited || slices.ContainsFunc(earlier, p.overridesScriptOf):
		default:
			edited, err := addGuard(text, p, i, setting)
			if err != nil {
				left = append(left, p.leftAlone(err, setting))
				continue
			}
			text = edited
			providers, _ = providersIn(text) // it has been read back
		}
	}
	return text, left
}

// overridesScriptOf reports whether a preInit in p could take the place of the user's own in some environment.
func (p provider) overridesScriptOf(earlier provider) bool {
	return earlier.hasOwnScript() && p.mayMergeWith(earlier)
}

func addGuard(text string, p provider, index int, setting string) (string, error) {
	switch {
	case p.node.Kind != yaml.MappingNode:
		return "", errNotInPlace
	case p.has("$merge"):
		return "", errors.New("its autoApply or its preInit may come from $merge")
	}
	edited := addSettings(text, p, []string{setting})
	return edited, checkEdit(text, edited, index, provider.runsGuard, provider.isTerraform)
}

// noteGuardChange warns of what any edit of a provider's config does to Garden's cache.
func (plan *Plan) noteGuardChange(before, after string) {
	const call = "unwilt guard"
	const invalid = "This changes the terraform provider's config, so Garden's cache no longer counts: " +
		"its next command plans, and under autoApply applies"
	switch added := strings.Count(after, call) - strings.Count(before, call); {
	case added > 0:
		plan.Notes = append(plan.Notes, invalid+" what the guard lets through.")
	case added < 0:
		plan.Notes = append(plan.Notes, invalid+", with no guard.")
	}
}

// lostWithoutPreInit says what a project for a Garden that refuses preInit goes without.
func lostWithoutPreInit(text string) []string {
	providers, _ := providersIn(text) // editProviders has said why it cannot be read
	var lost []string
	if slices.ContainsFunc(providers, provider.mayApply) {
		lost = append(lost, "No guard stops a harmful apply, and unwilt does not reload a running Garden.")
	}
	if slices.ContainsFunc(providers, provider.isCluster) {
		lost = append(lost, "After the deploy that creates a cluster, run `unwilt kubeconfig` yourself.")
	}
	if lost == nil {
		return nil
	}
	return []string{"This project's apiVersion is for a Garden before 0.14.5, which refuses preInit, so none is added. " +
		strings.Join(lost, " ")}
}
