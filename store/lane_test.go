package store

import (
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

func minute(n int) time.Time { return noon.Add(time.Duration(n) * time.Minute) }

func life(fingerprint string, from, until int) report.Life {
	return report.Life{Subject: "k#dev", Fingerprint: fingerprint, From: minute(from), Until: minute(until), Expiry: report.Exact}
}

func TestLane(t *testing.T) {
	endless := report.Life{Subject: "k#dev", Fingerprint: "a", From: minute(5), Expiry: report.Unknown}
	distant, clamped := life("a", 5, 0), life("b", 10, 70)
	distant.Until = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	clamped.From = clamped.From.Add(time.Microsecond)
	one := func(l ...report.Life) []report.Life { return l }
	for name, c := range map[string]struct {
		put  []report.Life
		want Lane
	}{
		"the same fingerprint keeps its start": {one(life("a", 0, 90), life("a", 9, 70)), Lane{1, one(life("a", 0, 70))}},
		"a start is after the one before":      {one(life("a", 10, 70), life("b", 2, 70)), Lane{2, one(life("a", 10, 70), clamped)}},
		"an end may be unknown":                {one(endless), Lane{1, one(endless)}},
		"or in the year 9999":                  {one(distant), Lane{1, one(distant)}},
		"one that has ended stays": {
			one(life("a", 0, 10), life("b", 15, 30)),
			Lane{2, one(life("a", 0, 10), life("b", 15, 30))},
		},
		"lives replaced before the window are left out": {
			one(life("a", -90, -50), life("b", -60, -20)), Lane{1, one(life("b", -60, -20))},
		},
		"of too many lives, the first and last remain": {
			one(life("a", 0, 70), life("b", 1, 70), life("c", 2, 70), life("a", 3, 70)), Lane{4, one(life("a", 0, 70), life("a", 3, 70))},
		},
	} {
		s := openNew(t)
		must(t, s.PutLives(t.Context(), append(c.put, report.Life{Subject: "other", From: minute(1), Until: minute(2)})...))
		got, err := s.Lives(t.Context(), "k#dev", Window{minute(0), minute(60), 3})
		if err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s:\n got %v, %v\nwant %v", name, got, err, c.want)
		}
	}
}

func TestMarksAreOneToAStep(t *testing.T) {
	s := openNew(t)
	for i, at := range []int{-5, 1, 2, 3, 11, 45, 61} {
		must(t, s.Append(t.Context(), report.Event{Time: minute(at), Type: report.CredentialRenewed, Subject: strconv.Itoa(i % 2)}))
	}
	must(t, s.Append(t.Context(), report.Event{Time: minute(30), Type: report.RenewalFailed, Subject: "0"}))
	for subject, want := range map[string][]int64{"": {2, 5, 6}, "0": {3, 5}, "none": nil} {
		marks, err := s.Marks(t.Context(), subject, []report.EventType{report.CredentialRenewed}, Window{minute(0), minute(60), 6})
		must(t, err)
		if !slices.EqualFunc(marks, want, func(e report.Event, id int64) bool { return e.ID == id }) {
			t.Errorf("subject %q: got %v, want ids %v", subject, marks, want)
		}
	}
}

func TestLivesArePruned(t *testing.T) {
	s := openNew(t)
	const month = int(maxAge / time.Minute)
	fingerprints := func() (all string) {
		must(t, s.db.QueryRow("SELECT group_concat(fingerprint, '' ORDER BY id) FROM lives").Scan(&all))
		return all
	}
	lasting := report.Life{Subject: "certificate", Fingerprint: "C", From: minute(-9 * month)}
	must(t, s.PutLives(t.Context(), lasting, life("a", -3*month, 0), life("b", -2*month, 0), life("c", 0, 9)))
	if got := fingerprints(); got != "Cbc" {
		t.Errorf("by age, kept %s", got)
	}
	_, err := s.db.Exec("UPDATE lives SET id = id + ? WHERE fingerprint = 'c'", maxLives)
	must(t, err)
	must(t, s.PutLives(t.Context(), lasting))
	if got := fingerprints(); got != "cC" {
		t.Errorf("by count, kept %s", got)
	}
}
