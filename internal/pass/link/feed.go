package link

import (
	"slices"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
)

// A file that lasts less than this would have to be written without a pause.
const shortestCacheLifetime = 3 * time.Second

// resolveFeeds makes a feed for each cache file of the terraform provider whose owner can be told, and for each
// environment that is in use or has a running Garden.
func resolveFeeds(s *snapshot.Snapshot) {
	all := possibleFeeds(s)
	for _, c := range s.Caches {
		if c.Provider == snapshot.TerraformProvider {
			attribute(s, c, all)
		}
	}
	s.Feeds = where(all, func(f *snapshot.Feed) bool {
		return f.Cache != nil || f.Wanted && len(f.Stack.Roots) == 1
	})
	reconfigured := map[*snapshot.Feed]bool{}
	for _, f := range s.Feeds {
		reconfigured[f] = locateFile(s, f)
	}
	for _, f := range s.Feeds {
		f.Unwritable = whyUnwritable(s, f, reconfigured[f])
	}
}

// possibleFeeds returns one for each root of each environment's provider.
func possibleFeeds(s *snapshot.Snapshot) []*snapshot.Feed {
	var all []*snapshot.Feed
	for _, stack := range s.Stacks {
		if !stack.Provider {
			continue
		}
		for _, r := range snapshot.ActiveFirst(stack.Roots) {
			key := stack.Environment + " " + r.Key()
			i := slices.IndexFunc(all, func(f *snapshot.Feed) bool { return f.Root == r && sameConfig(f.Stack, stack) })
			if i < 0 {
				i = len(all)
				all = append(all, &snapshot.Feed{Key: key, Stack: stack, Root: r, AutoApply: stack.AutoApply})
			}
			f := all[i]
			f.Key = min(f.Key, key) // the same, whichever environment is active
			f.Gardens = append(f.Gardens, where(s.Gardens, func(g *snapshot.Garden) bool {
				return slices.Contains(g.Stacks, stack)
			})...)
			f.Wanted = f.Wanted || s.Uses(stack.Environment) || len(f.Gardens) > 0
			if r.State != nil {
				f.Outputs = r.State.Outputs
			}
		}
	}
	return all
}

// sameConfig reports whether one cache file is valid for both.
func sameConfig(a, b *snapshot.Stack) bool {
	return len(a.ConfigHashes) > 0 && slices.Equal(a.ConfigHashes, b.ConfigHashes)
}

// stacksOf returns the stacks that a cache file may be of, by its name and then by its configHash. A hash that is no
// environment's is foreign: it may be that of a Garden with flags or a shell of its own.
func stacksOf(s *snapshot.Snapshot, c *snapshot.Cache) (stacks []*snapshot.Stack, foreign bool) {
	byName := where(s.Stacks, func(stack *snapshot.Stack) bool {
		return stack.Provider && (c.Environment == "" || stack.Environment == "" || c.Environment == stack.Environment)
	})
	byHash := where(byName, func(stack *snapshot.Stack) bool {
		return slices.Contains(stack.ConfigHashes, c.ConfigHash)
	})
	if len(byHash) == 0 {
		return byName, true
	}
	return byHash, false
}

// attribute gives a cache file to its feed: by its stacks, and failing that by its outputs.
func attribute(s *snapshot.Snapshot, c *snapshot.Cache, all []*snapshot.Feed) {
	var foreign bool
	c.Stacks, foreign = stacksOf(s, c)
	if c.Rootless() {
		return
	}
	candidates := where(all, func(f *snapshot.Feed) bool {
		return slices.ContainsFunc(c.Stacks, func(stack *snapshot.Stack) bool {
			return stack == f.Stack || sameConfig(stack, f.Stack)
		})
	})
	owners, sure := candidates, true
	if len(candidates) > 1 || foreign && (len(c.Stacks) > 1 || mayBeAnotherStates(s, candidates)) {
		owners, sure = ownersByOutputs(s, c, candidates)
	}
	c.Undecided = len(owners) == 0 && len(candidates) > 0
	for _, f := range owners {
		f.Cache, f.Guessed = c, !sure
		f.AutoApply = f.AutoApply || foreign && f.Stack.AutoApplyVaries ||
			!sure && slices.ContainsFunc(c.Stacks, (*snapshot.Stack).AppliesOnMiss)
	}
}

// mayBeAnotherStates reports whether Garden's flags or shell can choose the state, and there are others to choose.
func mayBeAnotherStates(s *snapshot.Snapshot, feeds []*snapshot.Feed) bool {
	return slices.ContainsFunc(feeds, func(f *snapshot.Feed) bool {
		return f.Stack.StateVaries && (len(s.Roots) > 1 || f.Root.Shared() && f.Stack.Workspace != "")
	})
}

// ownersByOutputs returns the feeds that a file may be of, and whether that is sure enough to write it. It returns
// none while a state that might be the one cannot be gone by.
func ownersByOutputs(s *snapshot.Snapshot, c *snapshot.Cache, all []*snapshot.Feed) ([]*snapshot.Feed, bool) {
	remembered := where(all, func(f *snapshot.Feed) bool {
		file := s.Memory.Feeds[f.Key].File
		return c.Ours() && file.Hash == c.ConfigHash || slices.Contains(s.Memory.Caches[c.Path].Owners, f.Root.Key())
	})
	if len(remembered) == 1 && c.Ours() {
		return remembered, true
	}
	if equal := where(all, func(f *snapshot.Feed) bool { return holds(c, f.Root) }); len(equal) > 0 {
		return equal, len(equal) == 1
	}
	if len(remembered) > 0 {
		all = remembered
	}
	if slices.ContainsFunc(all, func(f *snapshot.Feed) bool { return f.Root.Busy || f.Root.Unread || c.Outruns(f.Root) }) {
		return nil, false
	}
	all = where(all, func(f *snapshot.Feed) bool { return f.Root.State != nil })
	formerly := where(all, func(f *snapshot.Feed) bool {
		previous := f.Root.Previous()
		return previous != nil && len(c.Outputs.Differences(previous.Outputs)) == 0
	})
	switch {
	case len(all) == 0 || len(remembered) == 1:
		return all, true
	case len(formerly) == 1:
		return formerly, true
	}
	closest := slices.MinFunc(all, func(a, b *snapshot.Feed) int {
		return len(c.Outputs.Differences(a.Outputs)) - len(c.Outputs.Differences(b.Outputs))
	})
	return []*snapshot.Feed{closest}, false
}

// holds reports whether a cache has exactly the outputs of a root's state.
func holds(c *snapshot.Cache, r *snapshot.Root) bool {
	return r.State != nil && len(c.Outputs.Differences(r.State.Outputs)) == 0
}

// locateFile says where a feed's file belongs, with which hash, and what is there now. A hash that has been seen
// in the feed's file counts for more than a computed one, which may be for another version of Garden. It reports
// whether the provider's config has changed since its last file, which Garden notices by itself.
func locateFile(s *snapshot.Snapshot, f *snapshot.Feed) (reconfigured bool) {
	last := s.Memory.Feeds[f.Key].File
	reconfigured = last.Config != "" && last.Config != f.Config() &&
		(f.Cache == nil || f.Cache.ConfigHash == last.Hash && !slices.Contains(f.Stack.ConfigHashes, last.Hash))
	if reconfigured && len(f.Stack.ConfigHashes) > 0 {
		f.Cache = nil // Garden will pass it over
	}
	f.Path = gardenbridge.CachePath(s.Paths.Project, snapshot.TerraformProvider)
	switch {
	case f.Cache != nil:
		f.Path, f.Hash, reconfigured = f.Cache.Path, f.Cache.ConfigHash, false
	case last.Hash != "" && !reconfigured:
		f.Path, f.Hash = last.Path, last.Hash
	case len(f.Stack.ConfigHashes) == 1:
		f.Hash = f.Stack.ConfigHashes[0]
	}
	noteFileAtPath(s, f)
	return reconfigured
}

func noteFileAtPath(s *snapshot.Snapshot, f *snapshot.Feed) {
	if old := s.OtherCaches[f.Path]; old != nil {
		f.Replaces = old.Cache
		if f.Hash != "" && old.ConfigHash == f.Hash {
			f.Expired = old
		}
	}
	for _, c := range s.Caches {
		if c.Path == f.Path {
			f.Replaces = c.Cache
		}
	}
}

func whyUnwritable(s *snapshot.Snapshot, f *snapshot.Feed, reconfigured bool) string {
	_, exists := s.OtherCaches[f.Path]
	switch {
	case f.Replaces == nil && exists:
		return "that file cannot be read"
	case f.Replaces != nil && !f.Replaces.Writable:
		return "that file has a shape which unwilt does not know"
	case f.Stack.HashUnknown != nil && len(f.Stack.ConfigHashes) == 0:
		return "the provider's configHash cannot be worked out (" + f.Stack.HashUnknown.Error() + ")"
	case len(f.Stack.ConfigHashes) == 0 || f.Hash == "":
		return "the provider's configHash cannot be worked out, because not all of its settings are known"
	case f.Guessed:
		return "it cannot be told which environment that file belongs to"
	case s.CacheLifetime < shortestCacheLifetime:
		return "with this GARDEN_CACHE_TTL, Garden would not use it"
	case neededByAnother(s, f, reconfigured):
		return "that file now holds another environment's outputs"
	}
	if err := gardenbridge.CheckCacheable(f.Outputs); err != nil {
		return err.Error()
	}
	return ""
}

// neededByAnother reports whether the file at a feed's path is valid for an environment that would suffer from a
// miss: by an apply, or by losing what unwilt gives it. Under autoApply a file is made only on the person's word, in
// place of the one that Garden's command would have written.
func neededByAnother(s *snapshot.Snapshot, f *snapshot.Feed, reconfigured bool) bool {
	if f.Cache != nil || f.AutoApply {
		return false
	}
	for _, other := range s.Feeds {
		if other != f && other.Cache != nil && other.Path == f.Path {
			return other.AutoApply || other.Wanted && other.Cache.Ours()
		}
	}
	return !reconfigured && slices.ContainsFunc(s.Caches, func(c *snapshot.Cache) bool {
		return c.Path == f.Path && (c.Undecided || slices.ContainsFunc(c.Stacks, (*snapshot.Stack).AppliesOnMiss))
	})
}
