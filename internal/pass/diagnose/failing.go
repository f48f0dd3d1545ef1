package diagnose

import (
	"strings"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/report"
)

// markFailedRepairs marks the findings that unwilt would repair, where its last try did not help.
func markFailedRepairs(m *memory.Memory, findings []report.Finding) {
	for key, last := range m.Attempts {
		if !last.Failure() && last.Ending != memory.Unconfirmed {
			continue
		}
		_, subject, _ := strings.Cut(key, " ")
		for i, f := range findings {
			// An output's finding is placed in its state file, and its repair in its root.
			ofOutput := (f.Code == report.GardenOutputExpired || f.Code == report.CopyExpired) &&
				strings.HasSuffix(subject, "#"+f.Subject)
			same := subject == f.File() || subject == f.File()+"#"+f.Subject || ofOutput
			if f.Automatic && (same || f.Code == report.CredentialRenewalFailed) {
				findings[i].RepairFailed = true
			}
		}
	}
}
