package learn

import (
	"maps"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// Findings notes which warnings and errors are open, and returns an event for each that opened or closed.
func Findings(m *memory.Memory, s *snapshot.Snapshot, findings []report.Finding) []report.Event {
	open := m.Open[s.Environment]
	if open == nil {
		open = map[string]report.Finding{}
	}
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
		if present[key] || unsettled || !s.CodeChecked && fromCodeChecks(f.Code) {
			continue
		}
		delete(open, key)
		// One may only have given way to another, as an expired token's does to the cause of its failed renewal.
		if !places[[2]string{f.Where, f.Subject}] {
			f.Severity, f.Message = report.Info, "Resolved: "+string(f.Code)+" in "+f.File()+"."
			events = append(events, event(report.FindingResolved, f))
		}
	}
	m.Open[s.Environment] = open
	if len(open) == 0 {
		delete(m.Open, s.Environment)
	}
	return events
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
