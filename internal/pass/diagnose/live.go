package diagnose

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// liveKubeconfig keeps a live kubeconfig current, except while its sources are in flux.
func (d *diagnosis) liveKubeconfig(live *snapshot.Live) {
	name := d.Paths.Show(live.Path)
	for _, why := range live.Omitted {
		f := report.ProjectUnresolved.Finding(name, why, why).WithSeverity(report.Info)
		if live.Environment == "" {
			d.find(f.Advise("Mend that context, or use its own kubeconfig for it.", ""))
		}
	}
	sourceLost := slices.ContainsFunc(d.Files, func(f *snapshot.File) bool { return f.Required && f.Err != nil })
	if live.Current() || live.Unrouted || live.InFlux || live.Exists && (sourceLost || d.Unsettled()) {
		return
	}
	f := report.KubeconfigStale.Finding(name, "", "The live kubeconfig is out of date.")
	d.keepUp(f.WithSeverity(report.Warning), action.NewWriteLive(d.Snapshot, live))
}

// snippetFor returns the config that gives an environment's provider the live kubeconfig.
func (d *diagnosis) snippetFor(provider gardenbridge.Cluster, env string, c *snapshot.Context) string {
	afterTerraform := slices.ContainsFunc(d.StacksOf(env), func(s *snapshot.Stack) bool { return s.Provider })
	return LiveSnippet(provider.Provider, cmp.Or(provider.KubeconfigExpr, d.Paths.Show(c.File)), afterTerraform)
}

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
	script := `'[ -z "$` + kube.LiveVariable + `" ] || unwilt kubeconfig'`
	return fmt.Sprintf("- name: %s\n%s  kubeconfig: %s\n  preInit:\n    runScript: %s\n",
		provider, dependencies, kubeconfig, script)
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
		expression = strings.TrimSpace(expression)
		if strings.ContainsAny(expression, " |?") {
			expression = "(" + expression + ")"
		}
		if expression != "" {
			terms = append(terms, expression)
		}
	}
	return strings.Join(terms, " + ")
}
