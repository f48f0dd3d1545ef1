package web

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/words"
)

// shownRows is how many credentials, outputs or lanes are shown before the healthy rest is folded away.
const shownRows = 6

// tone is a CSS class and an icon's name, so that a colour always comes with a shape.
type tone string

const (
	good    tone = "good"
	bad     tone = "bad"
	warning tone = "warning"
	note    tone = "note"
	idle    tone = "idle"
	unsure  tone = "unsure"
)

// overview is a report, arranged for reading.
type overview struct {
	report.Report
	now     time.Time
	inUse   []credentialRow
	unused  []report.Credential
	outputs []report.Chain
}

type credentialRow struct {
	report.Credential
	copies []report.Copy
	tone   tone
	state  string
}

func newOverview(r report.Report, now time.Time) overview {
	o := overview{Report: r, now: now}
	copies := map[string][]report.Copy{}
	for _, chain := range r.Chains {
		if chain.Kind == report.OutputChain {
			o.outputs = append(o.outputs, chain)
		} else {
			copies[chain.Subject] = chain.Copies
		}
	}
	for _, c := range r.Credentials {
		if !c.InUse {
			o.unused = append(o.unused, c)
			continue
		}
		row := credentialRow{Credential: c, copies: copies[c.ID]}
		row.tone, row.state = row.judge(r.Findings, now)
		o.inUse = append(o.inUse, row)
	}
	return o
}

func (c credentialRow) judge(findings []report.Finding, now time.Time) (tone, string) {
	has := func(severity report.Severity) bool {
		return slices.ContainsFunc(findings, func(f report.Finding) bool {
			return f.Severity == severity && (f.Subject == c.ID || f.File() == c.File && f.Subject == c.User)
		})
	}
	switch {
	case c.Login != nil:
		return warning, "Waiting for login"
	case !c.ExpiresAt.IsZero() && !c.ExpiresAt.After(now) && c.Expiry == report.Exact:
		return bad, "Expired"
	case anyStale(c.copies):
		return bad, "Stale"
	case has(report.Error):
		return bad, "Failing"
	case !c.ExpiresAt.IsZero() && !c.ExpiresAt.After(now):
		return warning, "Probably expired"
	case has(report.Warning):
		return warning, "At risk"
	case c.Expiry == report.Unknown && c.Identity == "":
		return unsure, "Unverified"
	default:
		return good, "Fresh"
	}
}

func anyStale(copies []report.Copy) bool {
	return slices.ContainsFunc(copies, func(c report.Copy) bool { return c.Status == report.Stale })
}

// fold keeps a short list as it is. Of a long one it shows all that is in trouble, and a few more.
func fold[T any](rows []T, troubled func(T) bool) (shown, folded []T) {
	if len(rows) <= shownRows+1 {
		return rows, nil
	}
	for _, row := range rows {
		if troubled(row) {
			shown = append(shown, row)
		} else {
			folded = append(folded, row)
		}
	}
	room := min(max(shownRows-len(shown), 0), len(folded))
	return append(shown, folded[:room]...), folded[room:]
}

func (o overview) credentialRows() (shown, folded []credentialRow) {
	return fold(o.inUse, func(c credentialRow) bool { return c.tone == bad || c.tone == warning })
}

func (o overview) outputRows() (shown, folded []report.Chain) {
	return fold(o.outputs, func(c report.Chain) bool { return anyStale(c.Copies) })
}

type verdict struct {
	tone             tone
	headline, detail string
}

func (o overview) verdict() verdict {
	counts, automatic := map[report.Severity]int{}, 0
	for _, f := range o.Findings {
		counts[f.Severity]++
		if f.Automatic && f.Severity == report.Error {
			automatic++
		}
	}
	errors, warnings := counts[report.Error], counts[report.Warning]
	watching := fmt.Sprintf("Watching %s and %s.",
		words.Plural(len(o.inUse), "credential"), words.Plural(len(o.outputs), "output"))
	switch {
	case o.CheckedAt.IsZero():
		return verdict{unsure, "Checking the project", "The first pass is under way."}
	case errors > 0 && automatic == errors:
		return verdict{bad, words.Plural(errors, "problem") + " found", "unwilt can make the repair."}
	case errors > 0:
		manual := fmt.Sprintf("%d cannot be repaired without you.", errors-automatic)
		return verdict{bad, words.Plural(errors, "problem") + " found", manual}
	case warnings > 0:
		return verdict{warning, "Working, with " + words.Plural(warnings, "warning"), watching}
	case len(o.inUse)+len(o.outputs)+len(o.Roots) == 0:
		return verdict{idle, "Nothing to watch yet", "No Terraform root or kubeconfig is in use here."}
	default:
		return verdict{good, "Everything is fresh", watching}
	}
}

func (o overview) name() string { return filepath.Base(cmp.Or(o.Project, "unwilt")) }

// laneName is the user, with its file where another has the same name.
func (o overview) laneName(c credentialRow) string {
	namesake := func(other credentialRow) bool { return other.User == c.User && other.ID != c.ID }
	if slices.ContainsFunc(o.inUse, namesake) {
		return c.ID
	}
	return c.User
}
