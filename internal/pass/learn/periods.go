package learn

import (
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
)

// firstAnswer is how long a new token counts as working like the one before, while its server is being asked.
const firstAnswer = 10 * time.Second

// Lives returns the present life of each credential in use, and of each output that Garden reads.
func Lives(s *snapshot.Snapshot) []report.Life {
	var lives []report.Life
	for _, e := range s.Entries {
		if !e.InUse || e.Credential.Empty() {
			continue
		}
		written := e.File.Config.ModTime
		if e.Leased {
			written = e.Lease.At
		}
		lives = append(lives, report.Life{
			Subject: e.ID, Fingerprint: string(e.Fingerprint()), Expiry: e.Info.Expiry,
			From: credential.Sooner(s.Memory.Entries[e.ID].Since, written), Until: e.Info.ExpiresAt,
		})
	}
	return append(lives, outputLives(s)...)
}

// outputLives has fingerprints only, because a value may be marked sensitive later.
func outputLives(s *snapshot.Snapshot) []report.Life {
	var lives []report.Life
	tokens := map[string]bool{}
	for _, t := range s.Outputs {
		if !tokens[t.ID] && t.Root.Known() {
			tokens[t.ID] = true
			lives = append(lives, report.Life{
				Subject: t.ID, Fingerprint: string(t.Fingerprint()),
				From: s.Time, Until: t.Info.ExpiresAt, Expiry: t.Info.Expiry,
			})
		}
	}
	for _, r := range snapshot.RootsOf(s.Stacks) {
		for name, output := range s.Memory.Roots[r.Key()].Outputs {
			if id := r.OutputID(name); r.Known() && !tokens[id] {
				lives = append(lives, report.Life{
					Subject: id, Fingerprint: string(output.Now.Fingerprint), From: s.Time, Expiry: report.Never,
				})
			}
		}
	}
	return lives
}

// Standings says of the service, and of each credential and output in a report, whether it works and why. before is
// the result of the pass before: a credential whose file can no longer be read is known only from there.
func Standings(s *snapshot.Snapshot, r report.Report, before []report.Standing) []report.Standing {
	v := survey{s: s, r: r, before: map[string]report.Standing{}, errors: map[string][]report.Finding{}}
	for _, standing := range before {
		v.before[standing.Subject] = standing
	}
	for _, f := range r.Findings {
		if f.Severity == report.Error {
			v.errors[f.File()] = append(v.errors[f.File()], f)
		}
	}
	entries := map[string]*snapshot.Entry{}
	for _, e := range s.Entries {
		entries[e.ID] = e
	}
	standings, listed := []report.Standing{v.service()}, map[string]bool{}
	add := func(subject string, state report.State, cause string) {
		if !listed[subject] {
			listed[subject] = true
			standings = append(standings, report.Standing{Subject: subject, State: state, Cause: cause})
		}
	}
	for _, chain := range r.Chains {
		if chain.Kind == report.TokenChain {
			continue
		}
		state, cause := v.output(chain)
		if e := entries[chain.Subject]; chain.Kind == report.CredentialChain && e != nil {
			state, cause = v.credential(e, chain)
		}
		add(chain.Subject, state, cause)
	}
	for _, f := range s.Files {
		state, cause := v.file(f)
		for _, subject := range lostWith(f, state, before) {
			add(subject, state, cause)
		}
	}
	return standings
}

type survey struct {
	s      *snapshot.Snapshot
	r      report.Report
	before map[string]report.Standing
	// errors are the findings of that severity, by file.
	errors map[string][]report.Finding
}

func (v survey) service() report.Standing {
	standing := report.Standing{Subject: report.ServiceSubject, State: report.Paused}
	switch {
	case v.r.Observing:
		standing.Cause = "The service only observed, and repaired nothing."
	case v.r.Pause != nil:
		standing.Cause = "Repairs were paused."
	default:
		standing.State, standing.Cause = report.Working, "The service watched and made repairs."
	}
	return standing
}

var brokenBecause = map[credential.Condition]string{
	credential.Expired: "It had expired.", credential.Rejected: "The server rejected it.",
	credential.Malformed: "It was malformed.", credential.Missing: "The user had no token or certificate.",
}

func (v survey) credential(e *snapshot.Entry, chain report.Chain) (report.State, string) {
	if fault := v.ownFault(e); fault != "" {
		return report.NotWorking, strings.TrimSpace(fault + " " + v.whyNotRepaired(e))
	}
	var server report.Copy
	for _, c := range chain.Copies {
		switch {
		case c.Place == report.AtServer:
			server = c
		case c.Place == report.InFile && c.Note == report.NoteUnusable:
			return report.NotWorking, "Its plugin, or a file that it names, was missing or obsolete."
		case c.Place == report.InProcess && c.Status == report.Stale && v.hasError(c.Where, report.GardenProcessPinned):
			return report.NotWorking, "The Garden at " + c.Where + " held an old token or cluster."
		}
	}
	return v.atServer(e, server)
}

// atServer judges a credential that has no fault on this side by what its server said.
func (v survey) atServer(e *snapshot.Entry, server report.Copy) (report.State, string) {
	awaited := v.s.Time.Sub(v.s.Memory.Entries[e.ID].Since) < firstAnswer && v.before[e.ID].State == report.Working
	switch {
	case server.Status == report.Stale || server.Note == report.NoteUnreachable:
		return report.NotWorking, "Requests to its server failed: " + server.Note + "."
	case server.Status == report.Fresh || awaited && e.User.Static():
		return report.Working, "The server accepted it."
	case !e.User.Static():
		return report.Assumed, "Its own plugin gives the token, and unwilt did not run that."
	case v.s.Verdict(&e.Copy).Ended:
		return report.Assumed, "It was past its estimated end, and the server had not refused it."
	default:
		return report.Assumed, "Nothing was known against it, and the server had not been asked."
	}
}

// ownFault says what is wrong with the credential itself. An estimate of its end proves nothing.
func (v survey) ownFault(e *snapshot.Entry) string {
	if !e.User.Static() || e.Cluster() != nil && e.Cluster().Plain() {
		return ""
	}
	condition := v.s.Verdict(&e.Copy).Condition
	if condition == credential.Early || condition == credential.Expired && e.Info.Expiry != report.Exact {
		if v.s.Memory.Sightings[e.Fingerprint()].RejectedAt.IsZero() {
			return ""
		}
		condition = credential.Rejected
	}
	return brokenBecause[condition]
}

var notRepairedBecause = map[report.Code]string{
	report.CredentialLoginNeeded:   "Renewing it needed a login.",
	report.CredentialRenewalFailed: "Renewing it failed.",
	report.KubeconfigReadOnly:      "Its file could not be written.",
	report.CredentialOtherIdentity: "The new token was another user's.",
	report.KubeconfigContested:     "Another program kept overwriting it.",
}

func (v survey) whyNotRepaired(e *snapshot.Entry) string {
	for _, f := range v.errors[e.File.Name] {
		if why := notRepairedBecause[f.Code]; why != "" && f.Subject == e.User.Name {
			return why
		}
	}
	switch service := v.service(); {
	case e.Token.Renewal.By == "":
		return "Nothing renews it."
	case service.State == report.Paused:
		return service.Cause
	case e.InFlux():
		return "Its renewal waited for Terraform or another writer."
	default:
		return ""
	}
}

// hasError reports whether there is an error at a place, with one of the codes if any is given.
func (v survey) hasError(where string, codes ...report.Code) bool {
	return slices.ContainsFunc(v.errors[where], func(f report.Finding) bool {
		return len(codes) == 0 || slices.Contains(codes, f.Code)
	})
}

func (v survey) output(chain report.Chain) (report.State, string) {
	state, cause := report.Working, "Garden had no copy, and would have read this value from state."
	for _, c := range chain.Copies {
		reader := map[report.Place]string{
			report.InCache: "Garden's cache", report.InProcess: "The Garden at " + c.Where,
		}[c.Place]
		switch {
		case c.Status == report.Stale && c.Place == report.InState:
			return report.NotWorking, "The token in it had expired."
		case c.Status == report.Stale && v.hasError(c.Where):
			return report.NotWorking, reader + " had an older value."
		case c.Status == report.Stale:
			state, cause = report.Assumed, reader+" had not got this value yet."
		case c.Status == report.Unchecked && c.Place == report.InState:
			return report.Assumed, "State was being written, or could not be read."
		case c.Status == report.Fresh && reader != "" && state == report.Working:
			cause = "Garden had this value."
		}
	}
	return state, cause
}

// file judges the credentials that a kubeconfig no longer shows. The state is empty if they are simply out of use.
func (v survey) file(f *snapshot.File) (report.State, string) {
	switch {
	case f.InFlux:
		return report.Assumed, "Its file was being rewritten."
	case f.Err != nil && !v.hasError(f.Name):
		return "", ""
	case f.Missing():
		return report.NotWorking, f.Name + " was missing or empty."
	case f.Err != nil:
		return report.NotWorking, f.Name + " could not be read."
	case v.hasError(f.Name, report.KubeconfigDangling):
		return report.NotWorking, f.Name + " named a context, a user or a cluster that did not exist."
	default:
		return "", ""
	}
}

// lostWith returns the subjects that a file's state applies to: its users as last seen, or else the file itself.
func lostWith(f *snapshot.File, state report.State, before []report.Standing) []string {
	var subjects []string
	for _, standing := range before {
		if state != "" && strings.HasPrefix(standing.Subject, f.Name+"#") {
			subjects = append(subjects, standing.Subject)
		}
	}
	if subjects == nil && state == report.NotWorking && f.Err != nil {
		return []string{f.Name}
	}
	return subjects
}
