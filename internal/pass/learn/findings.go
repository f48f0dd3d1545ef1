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
	var events []report.Event
	open := m.Open[s.Environment]
	if open == nil {
		open = map[string]report.Finding{}
	}
	event := func(kind report.EventType, severity report.Severity, f report.Finding, message string) {
		subject := f.File()
		if f.Subject != "" && s.Entry(subject+"#"+f.Subject) != nil {
			subject += "#" + f.Subject
		}
		events = append(events, report.Event{Time: s.Time, Type: kind, Subject: subject, Severity: severity, Code: f.Code, Message: message})
	}
	present := map[string]bool{}
	for _, f := range findings {
		if f.Severity == report.Info {
			continue
		}
		present[f.Key()] = true
		if was, known := open[f.Key()]; !known || was.Severity != f.Severity {
			open[f.Key()] = report.Finding{Code: f.Code, Severity: f.Severity, Where: f.Where, Subject: f.Subject}
			event(report.FindingOpened, f.Severity, f, f.Message)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(open)) {
		// A finding that was not looked for, or that an apply hides for the moment, is not resolved.
		if f := open[key]; !present[key] && !s.Unsettled() && (s.CodeChecked || !fromCodeChecks(f.Code)) {
			delete(open, key)
			if !slices.ContainsFunc(findings, func(other report.Finding) bool { return replaces(other, f) }) {
				event(report.FindingResolved, report.Info, f, "Resolved: "+string(f.Code)+" in "+f.File()+".")
			}
		}
	}
	if m.Open[s.Environment] = open; len(open) == 0 {
		delete(m.Open, s.Environment)
	}
	return events
}

// replaces reports whether a finding has only given way to another about the same user, as an expired token's
// does to the cause of its failed renewal.
func replaces(now, was report.Finding) bool {
	return now.Severity != report.Info && was.Subject != "" && now.Subject == was.Subject && now.Where == was.Where
}

func fromCodeChecks(code report.Code) bool {
	return code == report.GardenKubeconfigInSources || strings.HasPrefix(string(code), "terraform.") && code != report.TerraformPendingReplacement
}

// Lives returns the present life of each credential in use.
func Lives(s *snapshot.Snapshot) []report.Life {
	var lives []report.Life
	for _, e := range s.Entries {
		if !e.InUse || e.User.Credential.Empty() {
			continue
		}
		life := report.Life{
			Subject: e.ID, Fingerprint: string(e.Fingerprint()), Expiry: e.Info.Expiry,
			From:  snapshot.Sooner(s.Memory.Entries[e.ID].Since, e.File.Config.ModTime),
			Until: snapshot.Sooner(e.Info.ExpiresAt, s.Memory.Sightings[e.Fingerprint()].RejectedAt),
		}
		lives = append(lives, life)
	}
	return lives
}
