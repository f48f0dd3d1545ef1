// Package explain names the cause of an error that Garden, Terraform or kubectl printed, from a project's
// findings. It is pure, and no part of the error's text, which may hold a token, is in its answer.
package explain

import (
	"cmp"
	"slices"

	"github.com/unwilt/unwilt/internal/report"
)

// Answer is what an error means in one project.
type Answer struct {
	Recognised bool
	// Symptom is one sentence on what the error means.
	Symptom string
	// Causes are the findings that explain it, likeliest first.
	Causes []report.Finding
	// Advice says what to check when no finding explains it, or that the text is unknown.
	Advice string
}

const unknownAdvice = "unwilt does not know this error. It knows those about credentials, kubeconfigs and reaching a cluster. " +
	"To check the project all the same, run: unwilt doctor"

// Explain matches the text of an error with the findings that can cause it.
func Explain(text string, findings []report.Finding) Answer {
	m := read(text)
	known := symptoms()
	i := slices.IndexFunc(known, func(s symptom) bool { return s.shownBy(m) })
	if i < 0 {
		return Answer{Advice: unknownAdvice}
	}
	answer := Answer{Recognised: true, Symptom: known[i].meaning, Causes: known[i].causesIn(m, findings)}
	if len(answer.Causes) == 0 {
		answer.Advice = known[i].advice
	}
	return answer
}

// causesIn ranks by the names that the message shares with a finding, then by how usual a cause is.
func (s symptom) causesIn(m message, findings []report.Finding) []report.Finding {
	type candidate struct {
		report.Finding
		score, rank int
	}
	var candidates []candidate
	for _, f := range findings {
		if rank := slices.Index(s.causes, f.Code); rank >= 0 && m.canComeFrom(f) {
			candidates = append(candidates, candidate{f, m.score(f), rank})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.rank, b.rank))
	})
	var causes []report.Finding
	for _, c := range candidates {
		causes = append(causes, c.Finding)
	}
	return causes
}
