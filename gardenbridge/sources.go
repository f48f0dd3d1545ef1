package gardenbridge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/unwilt/unwilt/gardenbridge/internal/ignore"
	"github.com/unwilt/unwilt/internal/report"
)

// KubeconfigInSources returns a warning for each of the absolute paths that counts toward the version of an
// action or module, so that each renewal makes Garden build or deploy again. Where that is not certain, it
// says nothing. It reads the ignore files as they are now.
func (p *Project) KubeconfigInSources(env string, files []string) []report.Finding {
	e := p.environment(env)
	if e == nil || p.File == "" {
		return nil
	}
	var findings []report.Finding
	for _, file := range slices.Compact(slices.Sorted(slices.Values(files))) {
		rel, inside := within(p.paths.Project, file)
		if !inside || isGardensOwn(rel) {
			continue
		}
		ignored := p.ignoreFiles()
		if ignored.Ignores(file) || cmp.Or(slices.Collect(maps.Values(ignored.Consulted))...) != nil {
			continue
		}
		if i := slices.IndexFunc(p.actions, func(a action) bool { return e.versions(a, file) }); i >= 0 {
			findings = append(findings, report.Finding{
				Code:     report.GardenKubeconfigInSources,
				Severity: report.Warning,
				Where:    p.paths.Show(file),
				Message: fmt.Sprintf("This file is among the sources of %s, "+
					"so each new token changes its version and Garden does its work again.", p.actions[i]),
				Fix:     fmt.Sprintf("Add this line to %s in the project's folder.", p.ignoreNames()[0]),
				Snippet: ignore.Line(rel) + "\n",
			})
		}
	}
	return findings
}

// versions reports whether the file, which no ignore file excludes, is known to count toward a's version.
func (e *environment) versions(a action, file string) bool {
	scope, enabled, doubt := e.enabled(a)
	if !enabled || doubt != nil {
		return false
	}
	dir, dirErr := a.sourceDir(scope)
	rel, inside := within(dir, file)
	if dirErr != nil || !inside {
		return false
	}
	include, includeErr := scope.Texts(a.settings.Field("include"))
	exclude, excludeErr := scope.Texts(a.settings.Field("exclude"))
	unversioned, versionErr := scope.Texts(scope.Open(a.settings.Field("version")).Field("excludeFiles"))
	excluded, globErr := matchesAny(slices.Concat(exclude, unversioned), rel)
	if excluded || cmp.Or(includeErr, excludeErr, versionErr, globErr) != nil {
		return false
	}
	if include == nil {
		return a.includesAll(exclude != nil)
	}
	included, _ := matchesAny(include, rel)
	return included
}

// includesAll reports whether an action without `include` is known to take every file in its folder. Other
// types work out a list of their own, from manifests, a chart or a Dockerfile.
func (a action) includesAll(hasExclude bool) bool {
	switch {
	case !slices.Contains([]string{"exec", "terraform", "container"}, a.actionType):
		return false
	case hasExclude || a.kind == "Build":
		return true
	default:
		return a.actionType != "container" && (a.isModule() || a.settings.Field("build").IsNull())
	}
}
