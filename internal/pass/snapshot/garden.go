package snapshot

import (
	"slices"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
)

// TerraformProvider is the name of Garden's Terraform provider.
const TerraformProvider = "terraform"

// Stack is Garden's use of Terraform in one environment.
type Stack struct {
	gardenbridge.Stack
	Environment string
	// Roots is the one that it names, or every one that it may name if its settings are unresolved.
	Roots []*Root
}

// Cache is one of Garden's provider-status files that Garden would still use.
type Cache struct {
	*gardenbridge.Cache
	// SeenAt is when this version of the file was first read.
	SeenAt time.Time
	// Stacks are those whose outputs it may hold, for the terraform provider; the file does not say which.
	Stacks []*Stack
	// Contexts are those whose cluster it may describe, for a kubernetes provider.
	Contexts []*Context
}

// Roots returns the roots of the cache's stacks, the active ones first.
func (c *Cache) Roots() []*Root { return RootsOf(c.Stacks) }

// Equals reports whether the cache holds exactly r's outputs.
func (c *Cache) Equals(r *Root) bool {
	return r.State != nil && len(c.Outputs.Differences(r.State.Outputs)) == 0
}

// Predates reports whether the cache was written before a file of time t. It goes by its own file's time, which
// comes from the same clock; where that is too coarse to tell, by the time inside it.
func (c *Cache) Predates(t time.Time) bool {
	return t.After(c.ModTime) || t.Equal(c.ModTime) && t.After(c.ResolvedAt)
}

// Rootless reports whether the cache may be that of a provider with no initRoot, which has no outputs.
func (c *Cache) Rootless() bool {
	return len(c.Outputs) == 0 && slices.ContainsFunc(c.Stacks, func(s *Stack) bool { return s.Dir == "" })
}

// RootsOf returns the roots of some stacks, each once, the active ones first.
func RootsOf(stacks []*Stack) []*Root {
	var roots []*Root
	for _, active := range []bool{true, false} {
		for _, stack := range stacks {
			for _, r := range stack.Roots {
				if r.Active == active && !slices.Contains(roots, r) {
					roots = append(roots, r)
				}
			}
		}
	}
	return roots
}

// Garden is a running Garden of this project.
type Garden struct {
	gardenbridge.Process
	// ID stays the same for the life of the process.
	ID     string
	Stacks []*Stack
	// Pinned are the contexts that it read once, at its start; Live are those it reaches through the live
	// kubeconfig, of which it keeps only the server and CA.
	Pinned, Live []*Context
}

// Live is the live kubeconfig as it should be.
type Live struct {
	Path    string
	Content []byte
	// Exists says that there is a file, and Current that it has Content already.
	Exists, Current bool
	// Omitted says which contexts it lacks, and why.
	Omitted  []string
	Contexts int
}
