package diagnose

import (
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

// LiveSnippet returns the config that gives an environment's provider the live kubeconfig, to be pasted. It has the
// settings that `init --write` would make.
func LiveSnippet(s *snapshot.Snapshot, provider gardenbridge.Cluster, env string) string {
	fallback := provider.KubeconfigExpr
	if fallback == "" && provider.Kubeconfig != "" { // an operator such as $if gave it
		fallback = s.Paths.Show(provider.Kubeconfig)
		if inHome, found := strings.CutPrefix(fallback, "~/"); found {
			fallback = "${local.env.HOME}/" + inHome
		}
	}
	settings := []string{"- name: " + provider.Provider}
	if slices.ContainsFunc(s.StacksOf(env), func(stack *snapshot.Stack) bool { return stack.Provider }) {
		settings = append(settings, "dependencies: [terraform]")
	}
	settings = append(settings, kube.LiveSetting(fallback))
	if s.Project == nil || s.Project.TakesPreInit() {
		settings = append(settings, kube.LivePreInit)
	}
	return strings.Join(settings, "\n  ") + "\n"
}

// adviseLive adds to a finding how its Garden can get the live kubeconfig, once it is started again.
func (d *diagnosis) adviseLive(f report.Finding, provider gardenbridge.Cluster, env string) report.Finding {
	if provider.OffersLive {
		return f.Advise("Garden must be started with "+kube.LiveVariable+". Restart it, but first",
			"export "+kube.LiveVariable+`="$(unwilt kubeconfig)"`)
	}
	f.Snippet = LiveSnippet(d.Snapshot, provider, env)
	return f.Advise("Give the provider this config, as `unwilt init --write` does. Then set "+kube.LiveVariable+
		" to the path that `unwilt kubeconfig` prints, and restart Garden.", "")
}
