package tfcheck

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/unwilt/unwilt/internal/report"
)

// tokenInTrigger finds a resource that each new token replaces.
func tokenInTrigger(r resource) []report.Finding {
	if r.kind != "resource" {
		return nil
	}
	var first term
	var source origin
	var triggers []string
	for _, argument := range []string{"triggers", "triggers_replace", "keepers"} {
		parts := r.get(argument).parts()
		for _, key := range slices.Sorted(maps.Keys(parts)) {
			path := []string{argument, key}
			if key == "" {
				path = path[:1]
			}
			// A managed resource keeps its token from one apply to the next.
			if o, found := parts[key].token(); found && o.kind != "resource" && !r.ignores(path) {
				if triggers = append(triggers, spell(path)); first.expr == nil {
					first, source = r.get(argument), o
				}
			}
		}
	}
	if len(triggers) == 0 {
		return nil
	}
	ignored := slices.Clone(triggers)
	for _, path := range r.ignored() {
		ignored = append(ignored, spell(path))
	}
	return []report.Finding{{
		Code: report.TerraformTokenInTrigger, Severity: report.Warning, Where: r.scope.st.where(first.expr.Range()), Subject: r.address(),
		Message: r.address() + " has a short-lived token in " + strings.Join(triggers, " and ") + ", from " + source.String() +
			". Each new token replaces the resource and runs its provisioners again.",
		Fix: r.scope.advise("Take the token out of the trigger, and pass it in the provisioner's environment. " +
			"Or keep it and ignore its changes, along with all else in that trigger."),
		Snippet: snippet(r.edit(enclose("lifecycle", "ignore_changes = ["+strings.Join(ignored, ", ")+"]"))),
	}}
}

// parts splits an object, a merge of objects or a list by key. What cannot be split has the key "".
func (t term) parts() map[string]term {
	parts := map[string]term{}
	items := []hclsyntax.Expression{t.expr}
	switch t = t.definition(); e := t.expr.(type) {
	case nil:
		return nil
	case *hclsyntax.TupleConsExpr:
		for i, item := range e.Exprs {
			parts[strconv.Itoa(i)] = t.with(item)
		}
		return parts
	case *hclsyntax.FunctionCallExpr:
		if items[0] = e; e.Name == "merge" || e.Name == "tomap" {
			items = e.Args
		}
	default:
		items[0] = e
	}
	for _, item := range items {
		if object, ok := t.with(item).object(); ok {
			for name := range object.attrs {
				parts[name] = object.get(name)
			}
		} else if _, found := t.with(item).token(); found {
			parts[""] = t.with(item)
		}
	}
	return parts
}

func (r resource) ignored() [][]string {
	var paths [][]string
	lifecycles, _ := r.nested("lifecycle")
	for _, lifecycle := range lifecycles {
		paths = append(paths, references(lifecycle.attrs["ignore_changes"])...)
	}
	return paths
}

// ignores reports whether ignore_changes may cover the argument at path.
func (r resource) ignores(path []string) bool {
	return slices.ContainsFunc(r.ignored(), func(ignored []string) bool { return ignored[0] == "all" || overlaps(ignored, path) })
}

// tokenAtDestroy finds a destroy-time provisioner that uses a token from state.
func tokenAtDestroy(r resource) []report.Finding {
	provisioners, _ := r.nested("provisioner")
	for _, p := range provisioners {
		if !slices.Equal(reference(p.attrs["when"]), []string{"destroy"}) {
			continue
		}
		for _, name := range p.names() {
			for _, path := range selfReferences(p.attrs[name]) {
				argument, rest, _ := origin{resource: r, path: strings.Join(path, ".")}.carried()
				if source, found := r.get(argument).token(rest...); found {
					return r.atDestroyFinding(p, name, path, source)
				}
			}
		}
	}
	return nil
}

// selfReferences lists what follows "self" in e. Where a key is computed, nobody knows what is read.
func selfReferences(e hclsyntax.Expression) [][]string {
	var paths [][]string
	for _, traversal := range e.Variables() {
		if path := steps(traversal); path[0] == "self" && len(path) > 1 {
			paths = append(paths, path[1:])
		}
	}
	return paths
}

func (r resource) atDestroyFinding(p section, argument string, path []string, source origin) []report.Finding {
	if _, whole := r.get(path[0]).object(); whole && len(path) == 1 {
		return nil // such as lookup(self.triggers, "name")
	}
	mint := cmp.Or(issuers[source.labels[0]].command, "YOUR-TOKEN-COMMAND")
	if source.isGKEAuth() {
		mint = issuers["google_client_config"].command
	}
	command := `TOKEN="$(` + mint + `)" && YOUR-COMMAND --token "$TOKEN"`
	lines := []string{"when = destroy", set("command", command)}
	if !slices.Contains(p.labels, "local-exec") {
		lines[1] = "inline = [" + quote(command) + "]"
	}
	if !strings.HasPrefix(lines[1], argument+" ") {
		lines = append(lines, remove(argument))
	}
	return []report.Finding{{
		Code: report.TerraformTokenAtDestroy, Severity: report.Warning, Where: r.scope.st.where(p.attrs[argument].Range()), Subject: r.address(),
		Message: "The destroy-time provisioner of " + r.address() + " uses self." + spell(path) + ", which holds a token from " + source.String() +
			". That is the token of an earlier apply, so once it has expired the destroy fails with 401.",
		Fix:     r.scope.advise("Let the command fetch a token when it runs."),
		Snippet: snippet(r.edit(p.edit(lines...))),
	}}
}
