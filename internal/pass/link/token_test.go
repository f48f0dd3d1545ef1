package link

import (
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/overlay"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

func TestWhichTokensInOutputsCountAndWhatGardenGets(t *testing.T) {
	old := secret.New("old-0123456789")
	inState := func(w feedWorld) {
		root := w.dev.Roots[0]
		root.WrittenAt, w.dev.UsedOutputs = feedNow, []string{"header"}
		root.State.Outputs["header"], root.State.Outputs["digest"] = feedText("Bearer "+old.Reveal()), feedText("of old")
		root.State.OutputTokens = []*terraform.OutputToken{
			{Token: old, Outputs: []string{"header"}, Source: &terraform.Source{Lifetime: time.Hour}},
		}
	}
	unused := func(w feedWorld) { w.dev.UsedOutputs = nil }
	undated := func(w feedWorld) {
		token := w.dev.Roots[0].State.OutputTokens[0]
		token.Undated, token.Source.Lifetime = true, 0
	}
	rule := func(r config.Renewal) func(feedWorld) {
		return func(w feedWorld) { w.Config.Renew = []config.Renewal{r} }
	}
	renewedOver := func(token secret.Value, digest string) func(feedWorld) {
		return func(w feedWorld) {
			w.dev.Roots[0].Overlay.Renewed = map[secret.Fingerprint]overlay.Renewed{token.Fingerprint(): {
				Token: overlay.Text{Value: secret.New("new-0123456789")}, At: feedNow.Add(30 * time.Minute),
				Outputs: overlay.Outputs{"digest": {Value: feedText("of new")}},
				Over:    map[string]secret.Fingerprint{"digest": feedText(digest).Fingerprint()},
			}}
			w.Time = feedNow.Add(30 * time.Minute)
		}
	}
	const states = `"Bearer old-0123456789" "of old"`
	for name, c := range map[string]struct {
		given      feedSteps
		due, gives string
	}{
		"a used one is due at two thirds": {nil, "header 40m0s", states},
		"an unused one never":             {feedSteps{unused}, "", states},
		"unless a rule names it": {
			feedSteps{unused, rule(config.Renewal{Output: "header"})}, "header 40m0s", states,
		},
		"an undated one never": {feedSteps{undated}, "", states},
		"unless a rule says when": {
			feedSteps{undated, rule(config.Renewal{Output: "header", Every: 30 * time.Minute})}, "header 30m0s", states,
		},
		"a rule makes a token of any output": {
			feedSteps{unused, rule(config.Renewal{Output: "url", Every: time.Minute})}, "url 1m0s", states,
		},
		"a renewed one stands in": {
			feedSteps{renewedOver(old, "of old")}, "header 1h10m0s", `"Bearer new-0123456789" "of new"`,
		},
		"but not for a newer output": {
			feedSteps{renewedOver(old, "of older")}, "header 1h10m0s", `"Bearer new-0123456789" "of old"`,
		},
		"nor for a newer token": {feedSteps{renewedOver(secret.New("older"), "of old")}, "header 40m0s", states},
		"nor beside a command": {
			feedSteps{renewedOver(old, "of old"), rule(config.Renewal{Output: "header", Command: []string{"x"}})},
			"header 40m0s", states,
		},
		"an action's counts, with no feed": {
			feedSteps{func(w feedWorld) { w.dev.Provider = false }}, "header 40m0s", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := feedNewWorld(append(feedSteps{inState}, c.given...))
			resolveCopies(w.Snapshot, tokens{})
			var due, gives []string
			for _, token := range w.Outputs {
				due = append(due, token.Names[0], token.Info.RenewAt().Sub(feedNow).String())
			}
			for _, f := range w.Feeds {
				gives = append(gives, f.Outputs["header"].Reveal(), f.Outputs["digest"].Reveal())
			}
			if strings.Join(due, " ") != c.due || strings.Join(gives, " ") != c.gives {
				t.Errorf("due: %v, want %s; Garden gets %v, want %s", due, c.due, gives, c.gives)
			}
		})
	}
}
