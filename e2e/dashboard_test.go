package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// Each button's effect is checked on disk or at the other end too. Garden and the issuer are stand-ins.
func TestDashboardInChromium(t *testing.T) {
	t.Parallel()
	const dev, sso = `[data-credential="infra/kubeconfig.yaml#dev"] `, `[data-credential="~/.kube/config#sso"] `
	s, issuer := rig.New(t), rig.NewClient(t)
	stack := s.GKEAuth(rig.Stack{Dir: "infra", Token: rig.Expired})
	stack.Client.Issue(rig.Token{Age: 10 * time.Minute})
	s.Write(homeKubeconfig, stack.Cluster.Kubeconfig("sso", "token: "+issuer.Mint(rig.Token{Age: 5 * time.Minute})))
	s.Write("unwilt.yaml", fmt.Sprintf("kubeconfigs: [~/.kube/config]\nrenew: [{user: sso, oauth2: {issuer: %q, caFile: %q, clientID: %s}}]\n",
		issuer.Issuer, issuer.CAFile, issuer.ID))
	addGuard(s)
	stack.Cache()
	service := s.Watch()
	s.WaitForEvents(report.CredentialRenewed, 1)
	garden := s.Garden()
	b := openTab(t, service.URL)
	b.shows(`#connection[data-state="live"]`, "Live")
	b.do(chromedp.Evaluate[chromedp.Void]("window.sameDocument = true"))
	act := func(scope, action, toast string) {
		t.Helper()
		b.press(scope + `[data-action="` + action + `"]`)
		b.shows(`#toast[data-failed="false"]`, toast)
	}
	b.shows(dev, rig.DefaultSubject)
	b.save("start")

	act("", "refresh-garden", "Reloaded the Garden")
	if !s.Exists(rig.TerraformCache) || len(garden.Reloads()) != 1 {
		t.Errorf("want the cache kept, because of autoApply, and one reload, got %+v", s.Timeline())
	}
	for _, opened := range s.Timeline(report.FindingOpened) {
		if opened.Code == report.GardenProcessStale {
			t.Errorf("unwilt reports its own work: %+v", opened)
		}
	}
	stack.Cache()
	act("", "pause", "paused")
	if s.Report("status").Pause == nil {
		t.Error("status does not know of the pause")
	}

	// A token that lives for seconds runs out during the pause, and is renewed after it.
	first := stack.CurrentToken()
	stack.Client.Issue(rig.Token{Lifetime: 15 * time.Second})
	act(dev, "renew", "Renewed user dev")
	stack.Client.Issue(rig.Token{})
	brief := stack.WaitForNewToken(first)
	b.shows(dev+"[data-expired]", "ago")
	b.shows(`.finding[data-code="credential.expired"]`, "infra/kubeconfig.yaml")
	b.save("expired")
	b.press(`.finding [data-action="copy"]`)
	b.until(`/Copied|Selected/.test(document.getElementById("toast").textContent)`)
	act("", "resume", "resumed")
	stack.WaitForNewToken(brief)
	b.until(fmt.Sprintf("!document.querySelector(%q)", dev+"[data-expired]"))
	b.shows(dev+"[data-expires]", "min")
	b.shows(`#events .event[data-type="credential.renewed"]`, "dev")

	garden.Stop()
	act("", "pause", "paused")
	s.WriteCache("terraform", rig.Outputs{"cluster_name": "old"}, time.Now())
	b.shows(`.finding[data-code="garden.cache-stale"]`, "cluster_name")
	b.save("stale")
	act("", "fix", "Made ")
	if len(s.Timeline(report.GardenCorrected)) != 1 {
		t.Error("the stale cache was not corrected")
	}
	act("", "resume", "resumed")

	before := s.TokenIn(homeKubeconfig, "sso")
	act(sso, "login", "Enter the code")
	var login *report.Login
	for _, c := range service.Report().Credentials {
		if c.User == "sso" {
			login = c.Login
		}
	}
	if login == nil {
		t.Fatal("no login is pending")
	}
	b.shows(".login", login.Code)
	b.save("login")
	if code := issuer.Approve(); code != login.Code {
		t.Errorf("the page showed %s, not %s", login.Code, code)
	}
	b.until(`!document.querySelector(".login")`)
	rig.Eventually(t, "the login's token", func() bool { return s.TokenIn(homeKubeconfig, "sso") != before })

	b.press(`[data-action="theme"]`)
	b.until(`getComputedStyle(document.documentElement).colorScheme === "dark"`)
	b.press(`[data-range="15m"]`)
	b.shows(`[aria-current="true"]`, "15")
	b.save("healthy")
	b.until("window.sameDocument")
	if errors := b.ConsoleErrors(); len(errors) > 0 {
		t.Errorf("console errors: %q", errors)
	}
	_, page := service.Get("/")
	wantNoneOf(t, "the page", page, append(issuer.Secrets(), stack.Client.Secrets()...))

	service.Stop().OK()
	b.shows("#gone:not([hidden])", "not answering")
	b.save("gone")
	s.Watch("--listen", strings.TrimPrefix(service.URL, "http://"))
	b.shows(`#connection[data-state="live"]`, "Live")
	b.until(`document.getElementById("gone").hidden && window.sameDocument`)
}

func TestLoginFromTheDashboardThatIsDeniedIsOnTheTimeline(t *testing.T) {
	t.Parallel()
	p := newOIDCProject(t, rig.Token{})
	service := p.Watch()
	if code, body := service.Request(http.MethodPost, "/api/v1/login", `{"id":"~/.kube/config#dev"}`, http.Header{"Content-Type": {"application/json"}}); code >= http.StatusMultipleChoices {
		t.Fatalf("%d %s", code, body)
	}
	p.client.Deny()
	rig.Eventually(t, "the login to end", func() bool { return service.Report().Credentials[0].Login == nil })
	service.Stop().OK()
	if events := rig.JSON(p.Timeline()); !strings.Contains(events, "denied") {
		t.Errorf("the code is gone from the page, and nothing says why: %s", events)
	}
}

// withoutServiceEvents drops the start and the stop, which even a quiet service records.
func withoutServiceEvents(events []report.Event) []report.Event {
	return slices.DeleteFunc(events, func(e report.Event) bool {
		return e.Type == report.ServiceStarted || e.Type == report.ServiceStopped
	})
}
