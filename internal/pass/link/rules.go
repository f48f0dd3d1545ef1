package link

import (
	"slices"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
)

// bindRules gives each renew rule to the user that it names.
func bindRules(s *snapshot.Snapshot) {
	type place struct {
		user string
		file *snapshot.File
	}
	named := map[place][]*snapshot.Entry{}
	for _, e := range s.Entries {
		for _, at := range []place{{e.User.Name, nil}, {e.User.Name, e.File}} {
			named[at] = append(named[at], e)
		}
	}
	for i, rule := range s.Config.Renew {
		at := place{user: rule.User}
		if rule.File != "" {
			at.file = s.FilesByPath[s.Paths.Abs(rule.File)]
		}
		if rule.User != "" {
			bindRule(s, &s.Config.Renew[i], meantOf(s, named[at]))
		}
	}
}

// meantOf returns those of the entries of one name that a rule is likely to be about.
func meantOf(s *snapshot.Snapshot, named []*snapshot.Entry) []*snapshot.Entry {
	meant := where(named, func(e *snapshot.Entry) bool {
		return e.InUse || slices.ContainsFunc(e.Contexts, func(c *snapshot.Context) bool {
			return c.Providers[s.Project.DefaultEnvironment].Provider != ""
		})
	})
	if len(meant) > 0 {
		return meant
	}
	return where(named, func(e *snapshot.Entry) bool { return len(e.Contexts) > 0 || len(named) == 1 })
}

// bindRule binds to none where a name stands for users on several clusters: the rule's token could go to the
// wrong one.
func bindRule(s *snapshot.Snapshot, rule *config.Renewal, meant []*snapshot.Entry) {
	fault := snapshot.Fault{Where: config.FileName, Subject: rule.User}
	if len(meant) == 0 {
		if !blameUnreadable(s) && !s.Unsettled() {
			fault.Kind = snapshot.RuleMatchesNobody
			s.Faults = append(s.Faults, fault)
		}
		return
	}
	first := meant[0].Cluster()
	if slices.ContainsFunc(meant, func(e *snapshot.Entry) bool {
		return first != nil && e.Cluster() != nil && e.Cluster().Identity != first.Identity
	}) {
		fault.Kind = snapshot.RuleMatchesSeveral
		s.Faults = append(s.Faults, fault)
		return
	}
	for _, e := range meant {
		e.Rule, e.File.InUse = rule, true
		gardens := slices.ContainsFunc(e.Contexts, func(c *snapshot.Context) bool { return len(c.Providers) > 0 })
		if !e.InUse && !gardens {
			e.InUse = true
			for _, c := range e.Contexts {
				c.InUse = true
			}
		}
	}
}

// blameUnreadable puts the unreadable kubeconfigs in use, since a user that cannot be found may be in one of them,
// and reports whether there are any.
func blameUnreadable(s *snapshot.Snapshot) (found bool) {
	for _, f := range s.Files {
		if f.Err != nil && !f.Missing() {
			f.InUse, found = true, true
		}
	}
	return found
}
