package diagnose

import (
	"cmp"
	"slices"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// credentialChain follows a credential from state to the server.
func (x *exam) credentialChain(e *snapshot.Entry) report.Chain {
	chain := report.Chain{Kind: report.CredentialChain, Subject: e.ID, Name: e.User.Name}
	if l := e.Link; l != nil {
		inState := report.Copy{Place: report.InState, Where: l.Root.Where, Status: report.Fresh, Value: string(l.User.Credential.Fingerprint())}
		if !x.staleFiles[e] && !l.User.Credential.Equal(e.User.Credential) {
			inState.Status, inState.Note = report.Idle, "from the last apply; not used"
		} else if x.judge(e, l.User.Credential, l.Info).broken() {
			inState.Status, inState.Note = report.Idle, "from the last apply"
		}
		chain.Copies = append(chain.Copies, inState)
	}
	chain.Copies = append(chain.Copies, x.fileCopy(e))
	for _, g := range x.Gardens {
		for _, c := range e.Contexts {
			if live := slices.Contains(g.Live, c); live || slices.Contains(g.Pinned, c) {
				chain.Copies = append(chain.Copies, x.processCopy(g, c, live))
			}
		}
	}
	if len(e.Contexts) > 0 && e.Contexts[0].Cluster != nil {
		chain.Copies = append(chain.Copies, x.serverCopy(e.Contexts[0]))
	}
	return chain
}

func (x *exam) fileCopy(e *snapshot.Entry) report.Copy {
	c := report.Copy{Place: report.InFile, Where: e.File.Name, Status: report.Fresh, Value: string(e.Fingerprint())}
	notes := map[condition]string{early: "not valid yet", expired: "expired", rejected: "rejected", malformed: "malformed", missing: "empty"}
	switch state := x.condition(e); {
	case x.userFault(e) != nil:
		c.Status, c.Note = report.Stale, "unusable"
	case !e.User.Static():
		c.Note = "asks its own plugin"
	case e.Held():
		c.Status, c.Note = report.Unchecked, "being rewritten"
	case x.staleFiles[e]:
		c.Status, c.Note = report.Stale, "behind state"
	case state >= early:
		c.Status, c.Note = report.Stale, notes[state]
	}
	return c
}

func (x *exam) processCopy(g *snapshot.Garden, context *snapshot.Context, live bool) report.Copy {
	c := report.Copy{Place: report.InProcess, Where: g.URL, Status: report.Fresh}
	if live {
		c.Note = "asks unwilt each minute"
	} else {
		c.Value = string(x.Memory.Gardens[g.ID].Held[context.ID].Fingerprint)
	}
	if what := x.pinned(g, context, live); what != "" {
		c.Status, c.Note = report.Stale, "holds the old "+what
	}
	return c
}

func (x *exam) serverCopy(context *snapshot.Context) report.Copy {
	c := report.Copy{Place: report.AtServer, Where: context.Cluster.Identity.Server, Status: report.Stale}
	switch last := x.answer(context); last.Verdict {
	case kube.Accepted:
		c.Status, c.Note = report.Fresh, "accepted"
		if last.User != "" {
			c.Note += " as " + last.User
		}
		if x.condition(context.Entry) == expired { // the server remembers a success for some seconds, too
			c.Status, c.Note = report.Unchecked, "accepted it before it expired"
		}
	case kube.Forbidden:
		c.Note = "no permissions"
	case kube.Rejected:
		c.Note = "rejected (401)"
	case kube.Anonymous:
		c.Note = "taken as anonymous"
	case kube.WrongCA:
		c.Note = "another CA"
	case "":
		c.Status, c.Note = report.Unchecked, "not asked"
	default:
		c.Status, c.Note = report.Unchecked, "unreachable"
	}
	return c
}

// cachesOf returns the caches that hold r's outputs, or did.
func (x *exam) cachesOf(r *snapshot.Root) []*snapshot.Cache {
	return slices.DeleteFunc(slices.Clone(x.Caches), func(c *snapshot.Cache) bool {
		if x.staleCaches[c] {
			owner, _ := x.likeliestOwner(c)
			return owner != r
		}
		return !slices.Contains(c.Roots(), r) || !c.Equals(r)
	})
}

// outputChains follows each output of a root that Garden uses.
func (x *exam) outputChains(r *snapshot.Root) []report.Chain {
	if r.State == nil || !slices.Contains(snapshot.RootsOf(x.Stacks), r) {
		return nil
	}
	cached := slices.ContainsFunc(x.Stacks, func(s *snapshot.Stack) bool { return s.Provider && slices.Contains(s.Roots, r) })
	caches := x.cachesOf(r)
	var chains []report.Chain
	for _, name := range r.State.Outputs.Names() {
		value, known := r.State.Outputs[name], x.Memory.Roots[r.Key()].Outputs[name]
		inState := report.Copy{Place: report.InState, Where: r.Where, Status: report.Fresh, Value: show(known, value)}
		if !r.Known() {
			inState.Status, inState.Note = report.Unchecked, "as last read"
		}
		if slices.ContainsFunc(x.Outputs, func(o *snapshot.Output) bool { return o.Root == r && o.Name == name && o.Info.Expired(x.Time) }) {
			inState.Status, inState.Note = report.Stale, "expired"
		}
		chain := report.Chain{Kind: report.OutputChain, Subject: r.OutputID(name), Name: name, Copies: []report.Copy{inState}}
		for _, c := range caches {
			inCache := report.Copy{Place: report.InCache, Where: x.Paths.Show(c.Path), Status: report.Fresh, Value: show(known, c.Outputs[name])}
			if !c.Outputs[name].Equal(value) {
				inCache.Status, inCache.Note = report.Stale, "differs from state"
			}
			chain.Copies = append(chain.Copies, inCache)
		}
		if cached && len(caches) == 0 {
			chain.Copies = append(chain.Copies, report.Copy{Place: report.InCache, Status: report.Idle, Note: "not cached"})
		}
		for _, g := range x.Gardens {
			if !slices.Contains(snapshot.RootsOf(g.Stacks), r) {
				continue
			}
			inProcess := report.Copy{Place: report.InProcess, Where: g.URL, Status: report.Fresh}
			if x.holdsOldOutputs(g, r) {
				inProcess.Status, inProcess.Note = report.Stale, "needs a reload"
			}
			chain.Copies = append(chain.Copies, inProcess)
		}
		chains = append(chains, chain)
	}
	return chains
}

// show returns a value as it was cleared for showing when it was in state, else its fingerprint: Garden's cache
// does not say which outputs are sensitive.
func show(known memory.Output, value secret.Value) string {
	fingerprint := value.Fingerprint()
	for _, v := range []memory.Value{known.Now, known.Before} {
		if v.Fingerprint == fingerprint {
			return cmp.Or(v.Shown, string(fingerprint))
		}
	}
	return string(fingerprint)
}
