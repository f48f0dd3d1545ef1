package tfcheck

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// Plan reports what a full plan would destroy, which providers it leaves without settings, and which of its
// changes come only from a token. It quotes none of the plan's values.
func Plan(in Input, plan *tfjson.Plan, autoApply bool) []report.Finding {
	st, tokens := load(in), freshTokens(plan)
	scopes := map[string]*scope{}
	for _, s := range st.scopes {
		scopes[s.prefix] = s
	}
	var findings []report.Finding
	read := map[string]bool{}
	for _, c := range changes(plan) {
		if c.Change.Actions.Read() {
			read[tfcode.WithoutKeys(c.Address)] = true
			continue
		}
		var code *tfcode.Block
		if s := scopes[strings.TrimPrefix(tfcode.WithoutKeys(c.ModuleAddress)+".", ".")]; s != nil {
			code = s.Named[c.Type+"."+c.Name]
		}
		if r, found := replacement(c, tokens); found {
			findings = append(findings, pendingReplacement(r, c, code, st.place(code, forcingPaths(c)...), autoApply))
		}
		if names := tokenArguments(c, code, tokens); len(names) > 0 {
			f := report.TerraformTokenOnlyChange.Finding(st.place(code, names[:1]), c.Address, c.Address+
				" changes only because "+strings.Join(names, " and ")+" holds a new token, so no plan of this "+
				"root is ever empty.")
			findings = append(findings,
				f.Advise("Nothing is wrong if it renders a kubeconfig. Otherwise keep the token out of its "+
					"arguments.", ""))
		}
	}
	for _, p := range st.providers() {
		if d, found := p.deferral(func(_ string, o origin) bool { return read[o.address()] }); found {
			const cause = "The plan puts off reading that until the apply, because of a pending change."
			findings = append(findings, d.report(p, cause)...)
		}
	}
	return report.Sort(findings)
}

// place is the line of the first of the attributes that the code sets, else of the resource. For one that
// is gone from the code it is the root.
func (st *stack) place(code *tfcode.Block, paths ...[]string) string {
	if code == nil {
		return st.in.Paths.Show(st.in.Dir)
	}
	for _, path := range paths {
		b := code
		for _, step := range slices.DeleteFunc(slices.Clone(path), isIndex) {
			if e := b.Attrs[step]; e != nil {
				return st.where(e.Range())
			}
			i := slices.IndexFunc(b.Blocks, func(child *tfcode.Block) bool { return child.Makes() == step })
			if i < 0 {
				break
			}
			b = b.Blocks[i]
		}
		if b != code {
			return st.where(b.At)
		}
	}
	return st.where(code.At)
}

func pendingReplacement(
	r Replacement, c *tfjson.ResourceChange, code *tfcode.Block, where string, autoApply bool,
) report.Finding {
	f := report.TerraformPendingReplacement.Finding(where, r.Address, "The next apply destroys and recreates "+
		""+r.Address)
	f = f.WithSeverity(failsIf(autoApply)).
		Advise("If that is not meant, undo the change. If it is, apply it yourself at a good time.", "")
	forcing := strings.Join(r.Forcing, " and ")
	switch {
	case c.DeposedKey != "":
		f.Message = "The next apply destroys an old copy of " + r.Address + ", left by a replacement that failed."
		f.Fix = "Check that nothing needs the old copy, then apply."
	case r.Delete:
		f.Message = "The next apply destroys " + r.Address + "."
		f.Fix = "If that is not meant, put it back in the code, or add a moved or a removed block. If it is, " +
			"apply it yourself at a good time."
	case r.TokenOnly:
		f.Message += ", only because " + forcing + " holds a new token."
		f.Fix = "Take the token out of it."
	case c.ActionReason == tfjson.ActionReasonReplaceBecauseTainted:
		f.Message += ", because it is tainted."
		f.Fix = "If it is sound, untaint it. Otherwise apply at a good time."
	case c.ActionReason == tfjson.ActionReasonReplaceByTriggers:
		f.Message += ", because of its replace_triggered_by."
	case forcing != "":
		f.Message += ", forced by " + forcing + "."
	default:
		f.Message += "."
	}
	if code != nil && !r.Delete && forcing != "" && c.ActionReason != tfjson.ActionReasonReplaceBecauseTainted {
		var ignored []string
		for _, path := range forcingPaths(c) {
			ignored = append(ignored, ignorable(path))
		}
		f.Fix += " To keep the resource as it is, ignore the change."
		f.Snippet = snippet(ignoring(code, ignored))
	}
	if autoApply {
		f.Message += " With autoApply, Garden would carry that out without asking."
		f.Fix += " Until then, set autoApply to false."
	}
	return f
}

// ignorable writes a path for ignore_changes. A name straight after a name may be a map's key, and
// brackets suit both that and an attribute.
func ignorable(path []string) string {
	var text strings.Builder
	for i, step := range path {
		switch {
		case i == 0:
			text.WriteString(step)
		case isIndex(path[i-1]) && hclsyntax.ValidIdentifier(step):
			text.WriteString("." + step)
		default:
			text.WriteString(tfcode.Subscript(step))
		}
	}
	return text.String()
}
