package learn

import (
	"maps"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// Findings returns the warnings and errors that are open after a pass, and an event for each that opened or closed.
// whole says that it was the service's own pass; any other may have left a part of the project out.
func Findings(s *snapshot.Snapshot, findings []report.Finding, whole bool) (action.Opened, []report.Event) {
	open := map[string]report.Finding{}
	maps.Copy(open, s.Memory.Open[s.Environment])
	var events []report.Event
	event := findingEvents(s)
	present, places := map[string]bool{}, map[[2]string]bool{}
	for _, f := range findings {
		if f.Severity == report.Info {
			continue
		}
		present[f.Key()], places[[2]string{f.Where, f.Subject}] = true, f.Subject != ""
		if was, known := open[f.Key()]; !known || was.Severity != f.Severity {
			open[f.Key()] = report.Finding{Code: f.Code, Severity: f.Severity, Where: f.Where, Subject: f.Subject}
			events = append(events, event(report.FindingOpened, f))
		}
	}
	unsettled := s.Unsettled()
	for _, key := range slices.Sorted(maps.Keys(open)) {
		f := open[key]
		// A finding that was not looked for, or that an apply hides for the moment, is not resolved.
		if present[key] || unsettled || !lookedFor(s, f, whole) {
			continue
		}
		delete(open, key)
		// One may only have given way to another, as an expired token's does to the cause of its failed renewal.
		if !places[[2]string{f.Where, f.Subject}] {
			f.Severity, f.Message = report.Info, "Resolved: "+string(f.Code)+" in "+f.File()+"."
			events = append(events, event(report.FindingResolved, f))
		}
	}
	return action.Opened{Environment: s.Environment, Findings: open}, events
}

// lookedFor reports whether a pass would have had a finding, if that still held. Its shell, or its --env, may have left
// out the kubeconfig or the root that the finding is about.
func lookedFor(s *snapshot.Snapshot, f report.Finding, whole bool) bool {
	if !s.CodeChecked && fromCodeChecks(f.Code) {
		return false
	}
	if whole {
		return true
	}
	id, path := f.File()+"#"+f.Subject, s.Paths.Abs(f.File())
	if _, isUser := s.Memory.Entries[id]; isUser {
		return slices.ContainsFunc(s.Entries, func(e *snapshot.Entry) bool { return e.InUse && e.ID == id })
	}
	if s.Memory.Watched[path].Kind == memory.WatchedKubeconfig || strings.HasPrefix(string(f.Code), "kubeconfig.") {
		return slices.ContainsFunc(s.Files, func(file *snapshot.File) bool { return file.InUse && file.Name == f.File() })
	}
	about := slices.DeleteFunc(slices.Clone(s.Roots), func(r *snapshot.Root) bool {
		return r.Where != f.File() && r.Dir != path
	})
	return len(about) == 0 || slices.ContainsFunc(about, func(r *snapshot.Root) bool { return r.Active })
}

// findingEvents returns a maker of events, whose subject is the entry where a finding is about one.
func findingEvents(s *snapshot.Snapshot) func(report.EventType, report.Finding) report.Event {
	entries := map[string]bool{}
	for _, e := range s.Entries {
		entries[e.ID] = true
	}
	return func(kind report.EventType, f report.Finding) report.Event {
		subject := f.File()
		if entries[subject+"#"+f.Subject] {
			subject += "#" + f.Subject
		}
		return report.Event{
			Time: s.Time, Type: kind, Subject: subject, Severity: f.Severity, Code: f.Code, Message: f.Message,
		}
	}
}

func fromCodeChecks(code report.Code) bool {
	fromPasses := []report.Code{report.TerraformCheckoutBehind, report.TerraformFileForgotten}
	return code == report.GardenKubeconfigInSources ||
		strings.HasPrefix(string(code), "terraform.") && !slices.Contains(fromPasses, code)
}
