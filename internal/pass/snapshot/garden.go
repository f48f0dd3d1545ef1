package snapshot

import (
	"slices"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/terraform"
)

// TerraformProvider is the name of Garden's Terraform provider.
const TerraformProvider = "terraform"

// Stack is Garden's use of Terraform in one environment.
type Stack struct {
	gardenbridge.Stack
	Environment string
	// Roots is the one that it names, or every one that it may name if its settings are unresolved.
	Roots []*Root
	// GardenVariables is what it passes to Terraform.
	GardenVariables terraform.GardenVariables
}

// Uses reports whether Garden's config refers to an output of the stack.
func (s *Stack) Uses(output string) bool {
	_, found := slices.BinarySearch(s.UsedOutputs, output)
	return found || s.UsesAllOutputs
}

// AppliesOnMiss reports whether Garden may apply the stack when it finds no valid cache file.
func (s *Stack) AppliesOnMiss() bool {
	return s.Provider && s.AutoApply && (s.Dir != "" || s.DirUnresolved)
}

// MayApplyOnMiss is AppliesOnMiss for a Garden that may have been started with other flags, or in another shell.
func (s *Stack) MayApplyOnMiss() bool {
	return s.Provider && (s.AutoApply || s.AutoApplyVaries) && (s.Dir != "" || s.DirUnresolved)
}

// AsConfigured returns one of its roots with the variables of Garden's config.
func (s *Stack) AsConfigured(r *Root) terraform.Root {
	root := r.Root
	root.Garden = s.GardenVariables
	root.Garden.Exact = s.VariablesUnknown == nil
	return root
}

// ProviderOf returns an environment's terraform provider, or nil.
func (s *Snapshot) ProviderOf(env string) *Stack {
	for _, stack := range s.StacksOf(env) {
		if stack.Provider {
			return stack
		}
	}
	return nil
}

// StacksOf returns an environment's stacks, and the one that stands for a config which cannot be read.
func (s *Snapshot) StacksOf(env string) []*Stack {
	return slices.DeleteFunc(slices.Clone(s.Stacks), func(stack *Stack) bool {
		return stack.Environment != env && stack.Environment != ""
	})
}

// UsedByGarden returns a test of whether any stack uses one of a root's outputs.
func (s *Snapshot) UsedByGarden(r *Root) func(output string) bool {
	stacks := slices.DeleteFunc(slices.Clone(s.Stacks), func(stack *Stack) bool {
		return !slices.Contains(stack.Roots, r)
	})
	return func(output string) bool {
		return slices.ContainsFunc(stacks, func(stack *Stack) bool { return stack.Uses(output) })
	}
}

// RootsOf returns the roots of some stacks, each once, the active ones first.
func RootsOf(stacks []*Stack) []*Root {
	var roots []*Root
	listed := map[*Root]bool{}
	for _, stack := range stacks {
		for _, r := range stack.Roots {
			if !listed[r] {
				listed[r] = true
				roots = append(roots, r)
			}
		}
	}
	return ActiveFirst(roots)
}

// Cache is one of Garden's provider-status files that Garden would still use.
type Cache struct {
	*gardenbridge.Cache
	// SeenAt is when the file was first read with this date. A correction leaves it as it is.
	SeenAt time.Time
	// CommandStartedAt is when the command that wrote it began, if Garden's logs say.
	CommandStartedAt time.Time
	// Stacks are those whose outputs it may hold, for the terraform provider.
	Stacks []*Stack
	// Undecided says that it cannot be told yet whose they are.
	Undecided bool
	// Contexts are those whose cluster it may describe, for a kubernetes provider.
	Contexts []*Context
}

// Predates reports whether the cache may have been written before a file of time t. It goes by its own file's time,
// which comes from the same clock. That ticks only every few milliseconds, so a tie proves nothing.
func (c *Cache) Predates(t time.Time) bool { return !t.Before(c.ModTime) }

// MayLack reports whether code of time t may be newer than the cache. Terraform reads code when it starts, and Garden
// writes the cache only when the apply has ended.
func (c *Cache) MayLack(t time.Time) bool {
	return c.Predates(t) || !c.CommandStartedAt.IsZero() && t.After(c.CommandStartedAt)
}

// Outruns reports whether Garden may have applied a remote root, and written this file, since the last pull.
func (c *Cache) Outruns(r *Root) bool { return r.Pulled && !c.Ours() && r.AsOf.Before(c.SeenAt) }

// Rootless reports whether the cache may be that of a provider with no initRoot, which has no outputs.
func (c *Cache) Rootless() bool {
	return len(c.Outputs) == 0 && slices.ContainsFunc(c.Stacks, func(s *Stack) bool { return s.Dir == "" })
}

// A file that Garden dated shows that the checkout was applied then, and one that unwilt dated does not. So that the
// two can be told apart without memory, unwilt uses this millisecond of a second that has just passed.
const (
	ownMillisecond = 777 * time.Millisecond
	ownLag         = 200 * time.Millisecond
)

// OwnResolvedAt returns the time to put into a cache file that unwilt dates at now.
func OwnResolvedAt(now time.Time) time.Time {
	return now.Add(-ownLag - ownMillisecond).Truncate(time.Second).Add(ownMillisecond)
}

// Ours reports whether unwilt dated the file.
func (c *Cache) Ours() bool {
	return time.Duration(c.ResolvedAt.Nanosecond()) == ownMillisecond && c.ModTime.Sub(c.ResolvedAt).Abs() > ownLag/2
}

// Garden is a running Garden of this project.
type Garden struct {
	gardenbridge.Process
	// ID stays the same for the life of the process.
	ID     string
	Stacks []*Stack
	// FindsUnwilt says that its preInit would run a guard, and one that knows what this unwilt has done.
	FindsUnwilt bool
	// Pinned are the contexts that it read once, at its start; Live are those it reaches through the live
	// kubeconfig, of which it keeps only the server and CA.
	Pinned, Live []*Context
}

// ClusterProvider is a kubernetes provider in one environment.
type ClusterProvider struct {
	gardenbridge.Cluster
	Environment string
	// Waiting says that it needs outputs which are not known.
	Waiting bool
	// Reads is what a Garden that is started as unwilt was reads for it.
	Reads LiveUse
	// ContextName is the one that Garden takes, and Contexts are those that it may be.
	ContextName string
	Contexts    []*Context
	// InDefaultFiles says that they are looked for among kubectl's own files.
	InDefaultFiles bool
	// Twin is the environment's own copy of a kubeconfig that several states render, or nil.
	Twin *File
	// Found says that its context is known, or that a finding says why not.
	Found bool
}

// LiveUse says which live kubeconfig a provider reads.
type LiveUse int

// The choices.
const (
	ReadsNoLive LiveUse = iota
	ReadsSharedLive
	ReadsOwnLive // its environment's
)
