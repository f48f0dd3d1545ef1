package report

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func captures(t *testing.T, path, pattern string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return found
}

func sorted[T ~string](values []T) []string {
	var texts []string
	for _, v := range values {
		texts = append(texts, string(v))
	}
	slices.Sort(texts)
	return texts
}

func TestEveryCodeIsDocumented(t *testing.T) {
	var codes []Code
	for _, row := range Catalogue {
		codes = append(codes, row.Code)
	}
	declared := sorted(codes)
	if documented := captures(t, "../../docs/findings.md", `(?m)^### (.*)\n\n[^#\n].{40}`); !slices.Equal(documented, declared) {
		t.Errorf("docs/findings.md explains %v\nwant %v", documented, declared)
	}
}

func TestEveryEventTypeIsListed(t *testing.T) {
	if declared := captures(t, "event.go", `EventType = "(.*?)"`); !slices.Equal(sorted(EventTypes), declared) {
		t.Errorf("EventTypes has %v\nwant %v", EventTypes, declared)
	}
}

func TestFileDropsALineButNotAPort(t *testing.T) {
	for where, want := range map[string]string{"infra/main.tf:12": "infra/main.tf", "a:b": "a:b", "http://localhost:9777": "http://localhost:9777"} {
		if got := (Finding{Where: where}).File(); got != want {
			t.Errorf("%s gave %s", where, got)
		}
	}
}

func TestPrintableLeavesNothingThatSteersATerminal(t *testing.T) {
	if got, want := Printable("a\x1b[2J\r\u009b\u202e東"), `a\x1b[2J\r\u009b\u202e東`; got != want {
		t.Errorf("got %s", got)
	}
	if got := Printable("\x9b"); strings.Contains(got, "\x9b") {
		t.Errorf("a stray byte passed: %q", got)
	}
}

func TestAdviceKeepsItsCommandApartFromItsWords(t *testing.T) {
	f := KubeconfigLocked.Finding("a", "", "Locked.").Advise("If the note says Run: no,", "rm 'Run: a'")
	if f.Command() != "rm 'Run: a'" || f.Words() != "If the note says Run: no," || f.Severity != Warning {
		t.Errorf("got %+v", f)
	}
}

func TestACauseHidesOnlyItsOwnSymptoms(t *testing.T) {
	cause := CredentialLoginNeeded.Finding("kc", "dev", "")
	other := CredentialExpired.Finding("kc", "prod", "")
	got := WithoutSymptoms([]Finding{CredentialExpired.Finding("kc", "dev", ""), cause, other})
	if !slices.Equal(got, []Finding{cause, other}) {
		t.Errorf("got %+v", got)
	}
}
