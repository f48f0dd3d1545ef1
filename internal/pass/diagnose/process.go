package diagnose

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

func gardenName(g *snapshot.Garden) string {
	if g.PID == 0 {
		return "The Garden at " + g.URL
	}
	return fmt.Sprintf("The running Garden (pid %d)", g.PID)
}

// holdsOldOutputs reports whether g read r's outputs before they last changed.
func (x *exam) holdsOldOutputs(g *snapshot.Garden, r *snapshot.Root) bool {
	held, known := x.Memory.Gardens[g.ID].Outputs[r.Key()]
	return known && r.Known() && held != r.State.Outputs.Fingerprint()
}

// staleProcess finds a running Garden with old outputs. It rereads nothing until it is reloaded, and a reload
// helps only after the cache file is gone.
func (x *exam) staleProcess(g *snapshot.Garden) {
	record := x.Memory.Gardens[g.ID]
	roots := snapshot.RootsOf(g.Stacks)
	stale := !record.EvictedAt.IsZero()
	inputs := []string{g.ID, record.EvictedAt.String()}
	for _, r := range roots {
		if x.holdsOldOutputs(g, r) {
			stale = true
			inputs = append(inputs, string(r.State.Outputs.Fingerprint()))
		}
	}
	asked := x.ask.RefreshGarden && record.ReloadedAt.Before(x.ask.Since)
	if !stale && !asked || x.refreshPending {
		return
	}
	verdict := allowed
	for _, r := range roots {
		verdict = max(verdict, x.guard(g.Stacks, r))
	}
	a := Action{Kind: Reload, Subject: g.URL, Garden: g, Inputs: secret.Digest(inputs...), Cause: "You asked for it."}
	switch {
	case verdict != allowed:
	case stale:
		f := report.Finding{
			Code: report.GardenProcessStale, Severity: report.Error, Where: g.URL,
			Message: gardenName(g) + " still holds the outputs from before the last change.",
		}
		if !record.EvictedAt.IsZero() && x.repairing() && x.attempt(a).Cause == "" {
			f.Severity = report.Info // the second half of a refresh that is under way
		}
		x.mend(f, a)
	default:
		x.propose(a)
	}
}

// pinned returns what g holds of c that has since been replaced: "token", "server or CA", or "".
func (x *exam) pinned(g *snapshot.Garden, c *snapshot.Context, live bool) string {
	held, known := x.Memory.Gardens[g.ID].Held[c.ID]
	switch {
	case !known || c.Entry == nil || c.Entry.Held():
		return ""
	case !held.Cluster.Same(c.Cluster.Identity):
		return "server or CA"
	case !live && c.Entry.User.Static() && held.Fingerprint != c.Entry.Fingerprint():
		return "token"
	default:
		return ""
	}
}

// pinnedProcess finds a running Garden that holds a token or a CA which has been replaced. It never rereads
// its kubeconfig, so nothing but a restart reaches it.
func (x *exam) pinnedProcess(g *snapshot.Garden) {
	check := func(c *snapshot.Context, live bool) {
		what := x.pinned(g, c, live)
		if what == "" {
			return
		}
		held := x.Memory.Gardens[g.ID].Held[c.ID]
		f := report.Finding{
			Code: report.GardenProcessPinned, Severity: report.Error, Where: g.URL, Subject: c.Name,
			Message: fmt.Sprintf("%s still holds the old %s of context %s, and never rereads %s.", gardenName(g), what, c.Name, x.Paths.Show(c.File)),
			Fix:     "Restart it.",
		}
		if what == "token" {
			f.Severity = errorIf(x.reached(held.ExpiresAt) || !x.Memory.Sightings[held.Fingerprint].RejectedAt.IsZero() || x.UnauthorizedAt.After(g.StartedAt))
			if !held.ExpiresAt.IsZero() {
				f.Message += " That token " + x.ending(credential.Info{ExpiresAt: held.ExpiresAt}) + "."
			}
			provider := c.Providers[g.Environment]
			f.Fix = fmt.Sprintf("Restart it. To end this for good, set %s to the path that `unwilt kubeconfig` prints, and give the provider this config.", kube.LiveVariable)
			f.Snippet = LiveSnippet(provider.Provider, cmp.Or(provider.KubeconfigExpr, x.Paths.Show(c.File)), slices.ContainsFunc(g.Stacks, isProvider))
			if provider.OffersLive {
				f.Fix, f.Snippet = fmt.Sprintf("It was started without %[1]s. Restart it, but first Run: export %[1]s=\"$(unwilt kubeconfig)\"", kube.LiveVariable), ""
			}
		}
		x.find(f)
	}
	for _, c := range g.Pinned {
		check(c, false)
	}
	for _, c := range g.Live {
		check(c, true)
	}
}

func isProvider(s *snapshot.Stack) bool { return s.Provider }

// LiveSnippet returns the provider config that uses the live kubeconfig where there is one, and else the
// kubeconfig setting as it is written now.
func LiveSnippet(provider, kubeconfig string, afterTerraform bool) string {
	if !strings.Contains(kubeconfig, kube.LiveVariable) {
		kubeconfig = "${local.env." + kube.LiveVariable + " || " + asExpression(kubeconfig) + "}"
	}
	dependencies := ""
	if afterTerraform {
		dependencies = "  dependencies: [terraform]\n"
	}
	return fmt.Sprintf("- name: %s\n%s  kubeconfig: %s\n  preInit:\n    runScript: '[ -z \"$%s\" ] || unwilt kubeconfig'\n",
		provider, dependencies, kubeconfig, kube.LiveVariable)
}

// asExpression turns a template such as "infra/${a.b}" into the expression 'infra/' + a.b.
func asExpression(template string) string {
	if rest, ok := strings.CutPrefix(template, "~/"); ok {
		template = filepath.Join("${local.env.HOME}", rest)
	}
	var terms []string
	for template != "" {
		literal, rest, _ := strings.Cut(template, "${")
		var expression string
		expression, template, _ = strings.Cut(rest, "}")
		if literal != "" {
			terms = append(terms, "'"+literal+"'")
		}
		if expression = strings.TrimSpace(expression); strings.ContainsAny(expression, " |?") {
			expression = "(" + expression + ")"
		}
		if expression != "" {
			terms = append(terms, expression)
		}
	}
	return strings.Join(terms, " + ")
}

// liveKubeconfig keeps the live kubeconfig current, except while its sources are in flux.
func (x *exam) liveKubeconfig() {
	if x.Live == nil {
		return
	}
	name := x.Paths.Show(x.Live.Path)
	for _, why := range x.Live.Omitted {
		x.find(report.Finding{
			Code: report.ProjectUnresolved, Severity: report.Info, Where: name, Subject: why, Message: why,
			Fix: "Mend that context, or use its own kubeconfig for it.",
		})
	}
	for _, f := range x.Files {
		if f.Required && f.Err != nil {
			return
		}
	}
	a := Action{Kind: WriteLive, Subject: name, Inputs: secret.Digest(string(x.Live.Content))}
	switch {
	case x.Live.Current || x.Unsettled():
	case x.attempt(a).Cause != "":
		x.mend(report.Finding{Code: report.KubeconfigStale, Severity: report.Warning, Where: name, Message: "The live kubeconfig is out of date."}, a)
	default:
		x.propose(a)
	}
}
