package diagnose

import (
	"cmp"
	"slices"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

var conditionNotes = map[credential.Condition]string{
	credential.Early: "not valid yet", credential.Expired: "expired", credential.Rejected: "rejected",
	credential.Malformed: "malformed", credential.Missing: "empty",
}

// credentialChain follows a credential from state to the server.
func (d *diagnosis) credentialChain(e *snapshot.Entry) report.Chain {
	chain := report.Chain{Kind: report.CredentialChain, Subject: e.ID, Name: e.User.Name}
	if e.Link != nil {
		chain.Copies = append(chain.Copies, d.stateCopy(e))
	}
	chain.Copies = append(chain.Copies, d.fileCopy(e))
	for _, g := range d.Gardens {
		for _, c := range e.Contexts {
			if slices.Contains(g.Live, c) || slices.Contains(g.Pinned, c) {
				chain.Copies = append(chain.Copies, d.processCopy(g, c))
			}
		}
	}
	if len(e.Contexts) > 0 && e.Contexts[0].Cluster != nil {
		chain.Copies = append(chain.Copies, d.serverCopy(e.Contexts[0]))
	}
	return chain
}

func (d *diagnosis) stateCopy(e *snapshot.Entry) report.Copy {
	link, inState := e.Link, e.Link.User.Credential
	c := report.Copy{
		Place: report.InState, Where: link.Root.Where, Status: report.Fresh, Value: string(inState.Fingerprint()),
	}
	if !d.behind[e] && !inState.Equal(e.Credential) {
		c.Status, c.Note = report.Idle, "from the last apply; not used"
	} else if d.Judge(e, inState, link.Info).Condition.Broken() {
		c.Status, c.Note = report.Idle, "from the last apply"
	}
	return c
}

func (d *diagnosis) fileCopy(e *snapshot.Entry) report.Copy {
	c := report.Copy{Place: report.InFile, Where: e.File.Name, Status: report.Fresh, Value: string(e.Fingerprint())}
	switch note := conditionNotes[d.verdict(e).Condition]; {
	case d.userFault(e) != nil:
		c.Status, c.Note = report.Stale, "unusable"
	case !e.User.Static():
		c.Note = "asks its own plugin"
	case e.InFlux():
		c.Status, c.Note = report.Unchecked, "being rewritten"
	case d.behind[e]:
		c.Status, c.Note = report.Stale, "behind state"
	case note != "":
		c.Status, c.Note = report.Stale, note
	case e.Leased:
		c.Note = "kept by unwilt, for the live kubeconfig"
	}
	return c
}

func (d *diagnosis) processCopy(g *snapshot.Garden, context *snapshot.Context) report.Copy {
	c := report.Copy{Place: report.InProcess, Where: g.URL, Status: report.Fresh}
	if slices.Contains(g.Live, context) {
		c.Note = "asks unwilt each minute"
	} else {
		c.Value = string(d.Memory.Gardens[g.ID].Pinned[context.ID].Fingerprint)
	}
	if what := d.pinned(g, context); what != nothingPinned {
		c.Status, c.Note = report.Stale, "holds the old "+string(what)
	}
	return c
}

func (d *diagnosis) serverCopy(context *snapshot.Context) report.Copy {
	c := report.Copy{Place: report.AtServer, Where: context.Cluster.Identity.Server, Status: report.Stale}
	switch last := d.answer(context); last.Verdict {
	case kube.Accepted:
		c.Status, c.Note = report.Fresh, "accepted"
		if last.User != "" {
			c.Note += " as " + last.User
		}
		if d.verdict(context.Entry).Ended { // the server remembers a success for some seconds, too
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

// outputChains follows each output of a root that Garden runs.
func (d *diagnosis) outputChains(r *snapshot.Root, feeds []*snapshot.Feed) []report.Chain {
	known, tokenNotes, inProcesses := d.Memory.Roots[r.Key()].Outputs, d.tokenNotes(r), d.outputsInProcesses(r)
	right := map[*snapshot.Feed]outputs.Set{}
	for _, f := range feeds {
		right[f] = f.Right(d.Memory)
	}
	var chains []report.Chain
	for _, name := range r.State.Outputs.Names() {
		inState := report.Copy{
			Place: report.InState, Where: r.Where, Status: report.Fresh, Value: show(known[name], r.State.Outputs[name]),
		}
		switch note, ok := tokenNotes[name]; {
		case ok:
			inState.Status, inState.Note = note.Status, note.Note
		case !r.Known():
			inState.Status, inState.Note = report.Unchecked, "as last read"
		case known[name].Now.Hidden != "":
			inState.Note = "hidden: " + known[name].Now.Hidden
		}
		copies := slices.Concat([]report.Copy{inState}, d.outputInCaches(name, known[name], feeds, right), inProcesses)
		chains = append(chains, report.Chain{Kind: report.OutputChain, Subject: r.OutputID(name), Name: name, Copies: copies})
	}
	return chains
}

// tokenNotes returns the status of the outputs of a root whose token in state is renewed or has expired.
func (d *diagnosis) tokenNotes(r *snapshot.Root) map[string]report.Copy {
	notes := map[string]report.Copy{}
	for _, t := range d.Tokens {
		if t.Root != r {
			continue
		}
		for _, name := range t.Names {
			if t.Judge(d.Time).Ended {
				notes[name] = report.Copy{Status: report.Stale, Note: "expired"}
			} else if !t.Token.Equal(t.InState.Token) {
				notes[name] = report.Copy{Status: report.Idle, Note: "from the last apply; renewed since"}
			}
		}
	}
	return notes
}

func (d *diagnosis) outputInCaches(
	name string, known memory.Output, feeds []*snapshot.Feed, right map[*snapshot.Feed]outputs.Set,
) []report.Copy {
	var copies []report.Copy
	for _, f := range feeds {
		if f.Cache == nil {
			continue
		}
		value := f.Cache.Outputs[name]
		c := report.Copy{Place: report.InCache, Where: d.Paths.Show(f.Path), Status: report.Fresh, Value: show(known, value)}
		switch {
		case !value.Equal(right[f][name]):
			c.Status, c.Note = report.Stale, "differs from state"
		case !value.Equal(f.Root.State.Outputs[name]):
			c.Note = "from a read-only plan"
		}
		copies = append(copies, c)
	}
	if len(feeds) > 0 && len(copies) == 0 {
		return []report.Copy{{Place: report.InCache, Status: report.Idle, Note: "not cached"}}
	}
	return slices.Compact(copies) // one file may be of several feeds
}

func (d *diagnosis) outputsInProcesses(r *snapshot.Root) []report.Copy {
	var copies []report.Copy
	for _, g := range d.Gardens {
		if _, uses := d.Memory.Gardens[g.ID].Outputs[r.Key()]; !uses {
			continue
		}
		c := report.Copy{Place: report.InProcess, Where: g.URL, Status: report.Fresh}
		if d.newerOutputs(g, r) != "" {
			c.Status, c.Note = report.Stale, "needs a reload"
		}
		copies = append(copies, c)
	}
	return copies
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
