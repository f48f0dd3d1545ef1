package diagnose

import (
	"slices"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/pass/copies"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// feedToken has an output hold a token that lives for an hour, and is this many minutes old.
func feedToken(minutes int, then ...func(*feedWorld)) feedSteps {
	return slices.Concat(feedSteps{func(w *feedWorld) {
		born := feedNow.Add(-time.Duration(minutes) * time.Minute)
		source := &terraform.Source{Address: "data.a.token", Data: true, ExpiresAt: born.Add(time.Hour)}
		w.root.State.OutputTokens = []*terraform.OutputToken{
			{Token: secret.New("opaque-0123456789"), Outputs: []string{"token"}, Source: source},
		}
		w.root.WrittenAt, w.feed.Stack.UsedOutputs = born, []string{"token"}
		w.Copies = copies.Find(w.Snapshot)
		w.Outputs[0].Token.Renewal = renew.For(w.Outputs[0].Token)
	}}, then)
}

func TestWhatIsDoneAboutATokenInAnOutput(t *testing.T) {
	const due, dead = "garden.output-expired/warning ", "garden.output-expired/error "
	command := func(w *feedWorld) { w.Outputs[0].Rule = &config.Renewal{Command: []string{"renew"}} }
	source := func(s *terraform.Source) func(*feedWorld) {
		return func(w *feedWorld) { w.Outputs[0].InState.Source, w.Outputs[0].Token.Source = s, s }
	}
	request := &terraform.Source{Address: "kubernetes_token_request_v1.a", Type: "kubernetes_token_request_v1"}
	feedRun(t, map[string]feedCase{
		"a young one is left":         {feedToken(39), "->", ""},
		"at two thirds it is renewed": {feedToken(41), due + "-> renew", "data.a.token"},
		"which the service does quietly": {
			feedToken(41, feedInService), "garden.output-expired/info -> renew", "",
		},
		"a dead one is an error": {feedToken(61, feedInService), dead + "-> renew", ""},
		"the same token again is awaited": {
			feedToken(41, feedTried(memory.Deferred)), "garden.output-expired/info ->", "",
		},
		"but not once it is dead": {feedToken(61, feedTried(memory.Deferred)), dead + "-> renew", ""},
		"a failure backs off": {
			feedToken(61, feedTried(memory.Failed)), "credential.renewal-failed/error ->", "it broke",
		},
		"Garden's own apply gets one": {feedToken(61, feedNoFile), "->", ""},
		"if autoApply is really on": {
			feedToken(61, feedNoFile, func(w *feedWorld) { w.feed.Stack.AutoApplyUnresolved = true }), "unchecked ->", "not known",
		},
		"and if an apply reissues it": {feedToken(61, feedNoFile, source(request)), dead + "->", "only an apply that"},
		"an action's next run gets one": {
			feedToken(61, func(w *feedWorld) { w.Outputs[0].Feed, w.feed.Stack.Provider = nil, false }), "->", "",
		},
		"so does one under way":      {feedToken(61, func(w *feedWorld) { w.root.Busy = true }), "->", ""},
		"no source, and still alive": {feedToken(41, source(nil)), "->", ""},
		"no source":                  {feedToken(61, source(nil)), dead + "->", "does not show a source"},
		"a token request":            {feedToken(61, source(request)), dead + "->", "only an apply that replaces it"},
		"an action's output": {
			feedToken(61, func(w *feedWorld) { w.Outputs[0].Feed = nil }), dead + "->", "from state",
		},
		"a state that errored": {
			feedToken(61, func(w *feedWorld) { w.root.Errored = true }), dead + "->", "not save",
		},
		"a broken unwilt.yaml": {
			feedToken(61, func(w *feedWorld) { w.ConfigLost = true }), dead + "->", "unwilt.yaml",
		},
		"an unknown shape":      {feedToken(61, feedUnwritable), dead + "->", "shape is unknown"},
		"a command comes first": {feedToken(41, command), due + "-> refresh-output", ""},
		"a command that did not help": {
			feedToken(61, command, feedTried(memory.Unconfirmed)), dead + "->", "no fresh token",
		},
	})
}
