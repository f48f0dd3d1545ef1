package notify

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
)

func TestWhatIsNewsAndWhen(t *testing.T) {
	needs := func(user string) report.Finding {
		return report.CredentialLoginNeeded.Finding("kc", user, "The token expired.").Advise("", "az login")
	}
	dev, ops := needs("dev"), needs("ops")
	ending := report.CredentialLoginExpiring.Finding("kc", "dev", "It ends\nsoon.").Advise("", "az login")
	stale := report.GardenCacheStale.Finding("cache", "", "The cache is stale. More words.")
	stale.Automatic = true
	warning := report.KubeconfigLocked.Finding("kc", "", "It is locked.")
	const login = "A login is needed for dev. Run: az login"

	var news News
	var ids []string
	for i, step := range []struct {
		findings  []report.Finding
		unsettled bool
		want      string
	}{
		{[]report.Finding{warning}, false, ""},
		{[]report.Finding{ending}, false, `unwilt: It ends\nsoon. Run: az login`},
		{[]report.Finding{dev, ops}, false, "unwilt: " + login}, // one login mends both
		{[]report.Finding{ops}, false, ""},
		{nil, true, ""},
		{[]report.Finding{dev, stale}, false, ""}, // the service is at work on the cache
		{[]report.Finding{stale}, false, "unwilt: The cache is stale. Run: unwilt fix"},
		{[]report.Finding{stale, dev}, false, "unwilt (and 1 more): " + login},
	} {
		r := report.Report{Findings: step.findings, CheckedAt: time.Unix(0, 0).Add(time.Duration(i) * repairTime)}
		_, fresh := news.Update(r, !step.unsettled)
		var texts []string
		for _, item := range fresh {
			if slices.Contains(ids, item.ID) {
				t.Errorf("step %d: a shell would take %q for seen", i, item.Text)
			}
			texts, ids = append(texts, item.Text), append(ids, item.ID)
		}
		if got := strings.Join(texts, "|"); got != step.want {
			t.Errorf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}

// Discord itself is not asked. It wants content of 1 to 2000 characters.
func TestAPayloadHasWhatDiscordWantsAndMentionsNobody(t *testing.T) {
	signer, err := standardwebhooks.NewWebhook("whsec_c2VjcmV0")
	if err != nil {
		t.Fatal(err)
	}
	c := courier{hook: config.Webhook{URL: "http://127.0.0.1/"}}
	var request *http.Request
	request, err = c.request(t.Context(), signer, report.Event{Subject: "kc", Message: "@everyone" + strings.Repeat("🔑", 3000)})
	if err != nil {
		t.Fatal(err)
	}
	var body struct {
		Content  string
		Mentions json.RawMessage `json:"allowed_mentions"`
	}
	if err := json.NewDecoder(request.Body).Decode(&body); err != nil {
		t.Fatal(err)
	}
	length := len(utf16.Encode([]rune(body.Content)))
	if !strings.HasPrefix(body.Content, "kc: @everyone") || length > 2000 || string(body.Mentions) != `{"parse":[]}` {
		t.Errorf("it has %d characters, and mentions %s", length, body.Mentions)
	}
}
