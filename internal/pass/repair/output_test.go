package repair

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/copies"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/terraform"
)

var feedNow = time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)

// feedJWT returns a token that lives for an hour, and is some minutes old.
func feedJWT(subject string, minutes int) string {
	issued := feedNow.Add(-time.Duration(minutes) * time.Minute)
	claims := fmt.Sprintf(`{"sub":%q,"iat":%d,"exp":%d}`, subject, issued.Unix(), issued.Add(time.Hour).Unix())
	return "eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

// feedHoldsToken gives the root a state whose output "header" holds a token that is due.
func feedHoldsToken(w *feedWorld) {
	w.project.Now = func() time.Time { return feedNow }
	root, path := w.feed.Root, filepath.Join(w.Paths.Project, "terraform.tfstate")
	w.must(os.WriteFile(path, fmt.Appendf(nil, `{"version": 4, "outputs": {"header": {"value": "Bearer %[1]s"}},
		"resources": [{"mode": "data", "type": "a", "name": "b", "instances": [{"attributes": {"token": %[1]q}}]}]}`,
		feedJWT("me", 45)), 0o600))
	state, err := terraform.ReadState(path, root.Dir)
	w.must(err)
	info, err := os.Stat(path)
	w.must(err)
	root.State, root.WrittenAt = state, info.ModTime()
	w.Time, w.feed.Wanted, w.feed.Stack.UsedOutputs = feedNow, true, []string{"header"}
	w.Feeds = []*snapshot.Feed{w.feed}
	copies.Find(w.Snapshot)
}

func TestRenewingATokenInAnOutput(t *testing.T) {
	shared := func(w *feedWorld) { w.feed.Root.Backend = "s3" }
	for name, c := range map[string]struct {
		given       func(*feedWorld)
		gives, want string
	}{
		"a new one is kept":                {nil, feedJWT("me", 0), "output.renewed"},
		"the same one is awaited":          {nil, feedJWT("me", 45), "deferred"},
		"a dead one is refused":            {nil, feedJWT("me", 90), "failed it gave one that has already expired"},
		"so is another identity's":         {nil, feedJWT("you", 0), "other-user the new token is for you, and the present one for me"},
		"unless state's was a colleague's": {shared, feedJWT("you", 0), "output.renewed"},
		"a failed plan is named": {
			func(w *feedWorld) { w.plans("") }, "", "failed it exited with 1: no network",
		},
		"so is an output that it leaves out": {
			func(w *feedWorld) { w.Outputs[0].Names = []string{"header", "digest"} }, feedJWT("me", 0),
			"failed the plan gave no value for output digest",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := feedNewWorld(t)
			feedHoldsToken(w)
			w.plans(`{"prior_state": {"values": {"root_module": {"resources": [
				{"address": "data.a.b", "values": {"token": "` + c.gives + `"}}]}}}}`)
			if c.given != nil {
				c.given(w)
			}
			got := feedSummary(w.do(action.NewRenew(&w.Outputs[0].Copy, nil, w.Verdict(&w.Outputs[0].Copy))))
			kept := w.overlay().Renewed[w.Outputs[0].Fingerprint()].Outputs["header"].Reveal()
			if !strings.HasPrefix(got, c.want) || (kept == `"Bearer `+c.gives+`"`) != (c.want == "output.renewed") {
				t.Errorf("got %q, and kept %q", got, kept)
			}
		})
	}
}

func TestACommandForAnOutputIsNotTakenAtItsWord(t *testing.T) {
	for want, failure := range map[string]error{
		"unconfirmed output.refreshed": nil, "failed it exited with 1": &command.Error{Cause: "it exited with 1"},
	} {
		w := feedNewWorld(t)
		feedHoldsToken(w)
		w.Outputs[0].Rule = &config.Renewal{Command: []string{"renew"}}
		w.project.Run = func(context.Context, command.Spec) ([]byte, error) { return nil, failure }
		if got := feedSummary(w.do(action.NewRefreshOutput(w.Outputs[0]))); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
