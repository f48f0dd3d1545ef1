package learn_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/system/secret"
)

func worded(events []report.Event) string {
	var lines []string
	for _, e := range events {
		lines = append(lines, fmt.Sprintf("%s: %s", e.Type, e.Message))
	}
	return strings.Join(lines, "\n")
}

func setOutputs(outputs string) func(*scene.Scene) {
	return func(s *scene.Scene) {
		s.Edit(scene.State, `"outputs": {"a": {"value": 1}}`, `"outputs": {`+outputs+`}`)
	}
}

// applied starts from a stack with one output, which unwilt has seen.
func applied(s *scene.Scene) {
	s.Apply(s.Token(scene.Due))
	s.Edit(scene.State, `"outputs": {}`, `"outputs": {"a": {"value": 1}}`)
	if events := s.Pass().Events; len(events) > 0 {
		s.T.Fatalf("the first sight gave %s", worded(events))
	}
	s.Wait(time.Second)
}

func TestWhatIsNews(t *testing.T) {
	type change struct {
		given func(*scene.Scene)
		want  string
	}
	scene.Table(t, map[string]change{
		"nothing, if nothing changed": {func(*scene.Scene) {}, ""},
		"nor unwilt's own write":      {func(s *scene.Scene) { s.Do(s.Pass(), action.KindRenew) }, ""},
		"another program's token": {
			func(s *scene.Scene) { s.WriteToken(s.Token(0)) },
			"credential.changed: Another program changed the credential of user dev in kc.yaml.",
		},
		"also after the clock was turned back": {func(s *scene.Scene) {
			s.Wait(-time.Minute)
			s.WriteToken(s.Token(0))
		}, "credential.changed: Another program changed the credential of user dev in kc.yaml."},
		"an edit":          {func(s *scene.Scene) { s.Write("more.tf", "locals {}") }, "code.changed: more.tf changed."},
		"a changed output": {setOutputs(`"a": {"value": 2}`), "output.changed: Output a changed in terraform.tfstate."},
		"a renamed one": {setOutputs(`"b": {"value": 1}`), "output.changed: Output a was removed in terraform.tfstate.\n" +
			"output.changed: Output b was added in terraform.tfstate."},
	}, func(t *testing.T, s *scene.Scene, c change) {
		applied(s)
		c.given(s)
		if got := worded(s.Pass().Events); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
		if again := worded(s.Pass().Events); again != "" {
			t.Errorf("the next pass gave %q", again)
		}
	})
}

func TestWhichOutputsAreShown(t *testing.T) {
	type output struct {
		name, value, settings string
		sensitive, shown      bool
	}
	const inFile = "the token in the file"
	scene.Table(t, map[string]output{
		"a plain one":                 {name: "region", value: "europe-west1", shown: true},
		"not a sensitive one":         {name: "region", value: "europe-west1", sensitive: true, settings: "show: [region]"},
		"nor one named like a secret": {name: "db_password", value: "hunter2hunter2"},
		"unless the user allows it":   {name: "db_password", value: "hunter2hunter2", settings: "show: [db_password]", shown: true},
		"never a credential":          {name: "region", value: inFile, settings: "show: [region]"},
	}, func(t *testing.T, s *scene.Scene, c output) {
		applied(s)
		if c.value == inFile {
			c.value = s.InFile()
		}
		s.Write("unwilt.yaml", c.settings)
		setOutputs(fmt.Sprintf(`"a": {"value": 1}, %q: {"value": %q, "sensitive": %t}`, c.name, c.value, c.sensitive))(s)
		p := s.Pass()
		for place, text := range map[string]string{
			"the events": fmt.Sprint(p.Events), "memory": fmt.Sprint(s.Memory().Roots),
		} {
			if strings.Contains(text, c.value) != c.shown {
				t.Errorf("%s: %s", place, text)
			}
		}
	})
}

func TestAFindingOpensOnceAndIsResolvedOnce(t *testing.T) {
	s := scene.New(t)
	s.RenewWith(scene.Fails("down"))
	for i, step := range []struct {
		change func()
		want   report.EventType
	}{
		{func() { s.WriteToken(s.Token(scene.Dead)) }, report.FindingOpened},
		{func() {}, ""},
		{func() { s.Fix() }, report.FindingOpened}, // it gives way to the cause, and is not resolved
		{func() { s.WriteToken(s.Token(0)) }, report.FindingResolved},
		{func() {}, ""},
	} {
		step.change()
		p := s.Pass()
		var got report.EventType
		opened, events := learn.Findings(p.Snapshot, p.Result.Report.Findings, true)
		s.Record(opened)
		for _, e := range events {
			got += e.Type
		}
		if got != step.want {
			t.Fatalf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}

var noon = time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)

func TestTheBackoff(t *testing.T) {
	failed, done := action.Outcome{Ending: memory.Failed}, action.Outcome{Ending: memory.Done}
	const second = time.Second
	for sentence, c := range map[string]struct {
		// earlier is how many attempts with the same outcome came before, and change what happened since.
		earlier     int
		change      func(*action.Spec)
		outcome     action.Outcome
		least, most time.Duration
	}{
		"the first failure waits a second": {0, nil, failed, second, 1200 * time.Millisecond},
		"the fourth waits eight":           {3, nil, failed, 6 * second, 10 * second},
		"none waits over five minutes":     {40, nil, failed, 4 * time.Minute, 5 * time.Minute},
		"new inputs start again":           {40, func(a *action.Spec) { a.Inputs = "#new" }, failed, second, 2 * second},
		"so does another credential":       {40, func(a *action.Spec) { a.For = "#new" }, failed, second, 2 * second},
		"a last try comes before the token ends": {
			40, func(a *action.Spec) { a.RetryBy = noon.Add(time.Minute) }, failed, second, time.Minute,
		},
		"a repair that worked hardly waits": {0, nil, done, 0, second / 2},
		"one that keeps being undone does":  {5, nil, done, 20 * second, 40 * second},
		"a deferral names its own time": {
			3, nil, action.Outcome{Ending: memory.Deferred, Next: noon.Add(time.Hour)}, time.Hour, time.Hour,
		},
	} {
		m, spec := memory.New(), &action.Spec{Kind: action.KindRenew, Subject: "user"}
		for range c.earlier {
			learn.Outcome(m, spec, c.outcome, noon)
		}
		if c.change != nil {
			c.change(spec)
		}
		events := learn.Outcome(m, spec, c.outcome, noon)
		if wait := spec.Last(m).Next.Sub(noon); wait < c.least || wait > c.most {
			t.Errorf("%s: it waits %s", sentence, wait)
		}
		if (len(events) == 1) != (c.outcome.Ending == memory.Failed) {
			t.Errorf("%s: the events are %+v", sentence, events)
		}
		if learn.Outcome(m, spec, action.Outcome{}, noon); len(m.Attempts) > 0 {
			t.Errorf("%s: a success left %+v", sentence, m.Attempts)
		}
	}
}

func TestACredentialIsRejectedUntilAllItsServersAcceptIt(t *testing.T) {
	m := memory.New()
	for i, step := range []struct {
		context, other string
		verdict        kube.Verdict
		rejected       bool
	}{
		{"a", "b", kube.Unreachable, false},
		{"a", "b", kube.Rejected, true},
		{"b", "a", kube.Accepted, true},
		{"a", "b", kube.Unreachable, true},
		{"a", "b", kube.Forbidden, false},
	} {
		learn.Facts(m, noon, action.Answered{
			Context: step.context, Entry: "user", Others: []string{step.other},
			Probe: memory.Probe{Answer: kube.Answer{Verdict: step.verdict}, At: noon, Fingerprint: "#token"},
		})
		if rejected := !m.Sightings["#token"].RejectedAt.IsZero(); rejected != step.rejected {
			t.Errorf("step %d: rejected is %t", i, rejected)
		}
	}
}

func TestMemoryDoesNotGrowForGood(t *testing.T) {
	s := scene.New(t)
	s.WriteToken("opaque")
	s.Probe(diagnose.Ask{})
	first := s.Now()
	for n := range 500 {
		s.Wait(time.Hour)
		s.Record(action.Claimed{Fingerprint: secret.Digest(fmt.Sprint(n))})
	}
	p, m := s.Pass(), s.Memory()
	if len(m.Sightings) != 101 || len(m.Probes) > 0 {
		t.Errorf("it has %d sightings and the probes %v", len(m.Sightings), m.Probes)
	}
	if got := m.Sightings[p.Entry(scene.ID).Fingerprint()].First; !got.Equal(first) {
		t.Errorf("the token in view, which is the oldest, was first seen at %s", got)
	}
	s.Remove(scene.File)
	if s.Pass(); len(m.Entries) > 0 {
		t.Errorf("it still has %v", m.Entries)
	}
}
