package guard

import (
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

func change(a terraform.Action, address string) memory.Change {
	return memory.Change{Change: terraform.Change{Action: a, Address: address, Digest: secret.Digest(string(a), address)}}
}

func TestTheGuardsTable(t *testing.T) {
	routine, output := change(terraform.Replace, "local_file.kc"), change(terraform.Delete, "output.url")
	routine.Routine, output.Output = true, "url"
	rules := []Rule{{}, {Shared: true}, {Shared: true, Setting: config.GuardDestroy}, {Shared: true, Setting: config.GuardOff}}
	for _, c := range []struct {
		change memory.Change
		// want is for local state, for shared state, and for that with `guard: destroy` and `guard: off`.
		want string
	}{
		{change(terraform.Create, "a.new"), "pass pass pass pass"},
		{routine, "pass pass pass pass"},
		{output, "pass pass pass pass"},
		{change(terraform.Update, "a.pool"), "pass stop pass pass"},
		{change(terraform.Replace, "a.db"), "stop stop stop pass"},
		{change(terraform.Delete, "a.db"), "stop stop stop pass"},
		{change(terraform.Invoke, "action.a.wipe"), "stop stop stop pass"},
	} {
		var got []string
		for _, rule := range rules {
			got = append(got, []string{"pass", "stop"}[len(rule.Stops(memory.Changes{c.change}))])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("an apply that %s: got %s, want %s", c.change.Words(), got, c.want)
		}
	}
}

func TestWhatTheGuardAnswers(t *testing.T) {
	now := time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)
	db, disk := change(terraform.Replace, "a.db"), change(terraform.Delete, "a.disk")
	apply := func(changes ...memory.Change) memory.Apply {
		return memory.Apply{At: now, State: "s", Changes: changes}
	}
	failed, old, ofAnotherState := memory.Apply{At: now, Failure: "no network"}, apply(db), apply(db)
	old.At, ofAnotherState.State = now.Add(-memory.ApplyLife), "earlier"
	for name, c := range map[string]struct {
		Case
		stop bool
		says string
	}{
		"a harmless apply passes in silence": {Case{Next: apply(change(terraform.Create, "a.new"))}, false, ""},
		"a stop names each resource":         {Case{Next: apply(db, disk)}, true, "  destroys a.disk\n  replaces a.db\n"},
		"and two commands":                   {Case{Next: apply(db), Environment: "dev", Default: true}, true, "--allow-apply\nTo deploy with the outputs that state has now:\n  unwilt fix --skip-apply\n"},
		"with the environment":               {Case{Next: apply(db), Environment: "prod"}, true, "--skip-apply --env prod"},
		"an allowed plan passes":             {Case{Next: apply(db), Allowed: apply(db)}, false, ""},
		"but not one that does more":         {Case{Next: apply(db, disk), Allowed: apply(db)}, true, "it:\n  destroys a.disk\nNothing"},
		"nor the same on another state":      {Case{Next: apply(db), Allowed: ofAnotherState}, true, "a.db"},
		"nor after an hour":                  {Case{Next: apply(db), Allowed: old}, true, "a.db"},
		"nor on the word for no plan":        {Case{Next: apply(db), Allowed: failed}, true, "a.db"},
		"with no plan it says so":            {Case{Next: failed}, false, "no network"},
		"and stops a reloaded Garden":        {Case{Next: failed, Reloaded: true}, true, "no network"},
		"also one that was allowed a plan":   {Case{Next: failed, Reloaded: true, Allowed: apply(db)}, true, "no network"},
		"unless it may go without":           {Case{Next: failed, Reloaded: true, Allowed: failed}, false, "no network"},
	} {
		t.Run(name, func(t *testing.T) {
			got := Decide(c.Case)
			if got.Stop != c.stop || !strings.Contains(got.Text, c.says) || (got.Text == "") != (c.says == "") {
				t.Errorf("got %+v", got)
			}
		})
	}
}
