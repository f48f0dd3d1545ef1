package web

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/unwilt/unwilt/internal/report"
)

var screenshots = flag.String("screenshots", "", "a folder to save a picture of each scene in")

// These run a real Chromium against the real server and store, with a stand-in for the sidecar.
func TestInChromium(t *testing.T) {
	b := startBrowser(t)
	for name, test := range map[string]func(*testing.T, *browser){
		"each button reaches the service":                    pressEachButton,
		"a token expires and is renewed in place":            expireAndRenew,
		"updates leave the reader alone":                     readWhileUpdating,
		"marks and pages lead to events":                     followLinks,
		"the page says when the service is gone":             loseTheService,
		"an outage opens by keyboard and by mouse":           openOutages,
		"the range narrows the list, on any day":             travelInTime,
		"marks keep the filters, and Back undoes one":        keepFilters,
		"an open event stays where it is":                    holdTheOpenEvent,
		"the page says when its port serves another project": loseThePort,
		"the tab and the toast follow the verdict":           followTheVerdict,
		"signing in": signInWithTheForm,
		"every scene fits its window, in both themes": showScenes,
	} {
		t.Run(name, func(t *testing.T) {
			b.t = t
			b.ConsoleErrors()
			b.emulate(1200, "light")
			test(t, b)
			b.do(chromedp.Navigate("about:blank"))
		})
	}
}

func pressEachButton(t *testing.T, b *browser) {
	s, service, _ := healthyScene().serve(t)
	b.open(s, "/")
	for _, step := range [][2]string{
		{"fix", "No repair was made"}, {"renew", "Renewed."}, {"login", "Enter the code"},
		{"refresh-garden", "Refreshed."}, {"pause", "paused"}, {"resume", "resumed"},
	} {
		b.waitFor(`[data-action="`+step[0]+`"]`, "")
		b.do(chromedp.Focus(`[data-action="` + step[0] + `"]`))
		b.pressEnter()
		b.waitFor("#toast", step[1])
	}
	want := []string{"fix", "renew " + devID, "login ~/.kube/config#sso", "refresh", "pause 15m0s", "resume"}
	expectCalls(t, service, want...)
	b.until(`document.activeElement.dataset.action === "pause"`)
	b.click(`[data-action="theme"]`)
	b.until(`getComputedStyle(document.documentElement).colorScheme === "dark"`)
	b.click(`[data-action="theme"]`)
	b.expectQuietConsole()

	service.change(func() { service.answer = func(context.Context) error { return errors.New("held because of an apply") } })
	b.click(`[data-action="fix"]`)
	b.waitFor(`#toast[data-failed="true"]`, "Held because of an apply.")
}

func expireAndRenew(t *testing.T, b *browser) {
	s, service, _ := healthyScene().serve(t)
	b.open(s, "/")
	b.do(chromedp.Evaluate[chromedp.Void]("window.sameDocument = true"))
	expireIn := func(d time.Duration) {
		r := healthyScene().report
		r.Credentials[0].ExpiresAt = time.Now().Add(d)
		service.change(func() { service.report = r })
	}
	expireIn(2 * time.Second)
	b.waitFor(".credential [data-expired]", "ago")
	expireIn(100*day + time.Hour)
	b.waitFor(".credential [data-expires]:not([data-expired])", "in 100 days")
	b.until("window.sameDocument")
	b.expectQuietConsole()
}

func readWhileUpdating(t *testing.T, b *browser) {
	s, service, timeline := healthyScene().serve(t)
	b.open(s, "/")
	b.click("#unused summary")
	b.do(chromedp.SendKeys("#filter-q", "repository"))
	// Part of the word finds the same two events, and an open event does not outlast a change of the filter.
	b.until(`document.querySelector('[data-range="6h"]').href.includes("q=repository") && document.querySelectorAll(".event").length === 2`)
	b.click(`.event[data-type="output.changed"] summary`)
	b.waitFor(".event[open]", "registry.example.com/shop-v2")
	b.do(chromedp.Focus("#filter-q"))

	const markup = `repository <img src=x onerror="window.ran = true">`
	must(t, timeline.Append(t.Context(), slices.Repeat([]report.Event{{Type: report.OutputChanged, Message: markup}}, eventsPerPage)...))
	must(t, timeline.Append(t.Context(), report.Event{Type: report.HookReceived, Message: "filtered out"}))
	service.change(func() { service.report = failingScene().report })
	b.waitFor("h1", "2 problems")
	b.waitFor("#events .message", markup)
	b.waitFor(".event[open]", "registry.example.com/shop-v2")
	b.until(`document.activeElement.id === "filter-q" && document.activeElement.value === "repository"`)
	b.until(`document.getElementById("unused").open && !window.ran && !document.querySelector("img")`)

	b.click(`.finding [data-action="copy"]`)
	b.until(`/Copied|Selected/.test(document.getElementById("toast").textContent)`)
	b.click(`[data-action="clear"]`)
	b.waitFor("#events .event", "filtered out")
	b.until(`document.getElementById("filter-q").value === ""`)
	b.expectQuietConsole()
}

func followLinks(t *testing.T, b *browser) {
	c := healthyScene()
	c.addCredential("other.yaml", "other", time.Minute, time.Second, 30)
	s, _, _ := c.serve(t)
	b.open(s, "/?range=24h&before=2#event-1")
	b.waitFor(".event[open]", "Renewed the token")
	b.click(`[data-action="newest"]`)
	b.waitFor(`[data-action="older"]`, "")
	b.click(`[data-range="6h"]`)
	b.waitFor(`[aria-current="true"]`, "6 h")
	b.click(`[data-action="older"]`)
	b.waitFor(`[data-action="newest"]`, "")
	b.click(`[data-lane="infra#repository_url"] use`)
	b.waitFor(".event[open]", "Output repository_url changed.")
	b.click(`[data-lane="garden"] [data-action="lane"]`)
	b.until(`document.querySelectorAll(".event").length === 2 && document.getElementById("filter-type").value === "garden.*"`)
	b.waitFor(`[aria-current="true"]`, "6 h")
	b.do(chromedp.Evaluate[chromedp.Void]("history.back()"))
	b.waitFor(".event[open]", "Output repository_url changed.")
	b.expectQuietConsole()
}

func loseTheService(t *testing.T, b *browser) {
	s, _, timeline := healthyScene().serve(t)
	b.open(s, "/")
	s.stop()
	b.waitFor("#gone:not([hidden])", "not answering")
	b.save("gone")
	l, err := net.Listen("tcp", s.addr)
	must(t, err)
	serveOn(t, l, newStandIn(failingScene().report), timeline)
	b.waitFor("h1", "2 problems")
	b.waitFor("#gone[hidden]", "")
}

func signInWithTheForm(t *testing.T, b *browser) {
	s := serveOn(t, exposed{listen(t)}, newStandIn(healthyScene().report), nil)
	b.do(chromedp.Navigate("http://" + s.addr + "/?range=6h&q=a+b#footer"))
	b.until(`getComputedStyle(document.querySelector(".signin")).display === "grid"`)
	b.do(chromedp.SendKeys("#token", "wrong"+kb.Enter))
	b.waitFor("[role=alert]", "not the token")
	b.save("signin")
	b.do(chromedp.SendKeys("#token", plantedToken+kb.Enter))
	b.waitFor("#connection", "Live")
	b.waitFor("#no-history", "could not be opened")
	b.until(`document.cookie === ""`)
	b.click(`[data-action="fix"]`)
	b.waitFor("#toast", "No repair was made")
	b.until(`location.search + location.hash === "?q=a+b&range=6h#footer"`)

	b.click(`[data-action="signout"]`)
	b.until(`location.pathname === "/signin" && document.getElementById("token")`)
	b.do(chromedp.Navigate("http://" + s.addr))
	b.waitFor(".signin h1", "Sign in")
}

func showScenes(t *testing.T, b *browser) {
	for name, c := range map[string]*scene{"healthy": healthyScene(), "failing": failingScene(), "empty": emptyScene(), "crowded": crowdedScene()} {
		s, _, _ := c.serve(t)
		b.open(s, "/")
		if name == "failing" {
			b.click(".event summary")
		}
		for _, width := range []int64{1200, 800, 320} {
			for _, theme := range []string{"light", "dark"} {
				b.emulate(width, theme)
				b.until(fmt.Sprintf("innerWidth === %d && document.documentElement.scrollWidth <= innerWidth", width))
				b.save(fmt.Sprintf("%s-%s-%d", name, theme, width))
			}
		}
	}
	b.expectQuietConsole()
}

func (b *browser) save(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	b.do(chromedp.Evaluate[chromedp.Void]("scrollTo(0, 0)"))
	picture, err := chromedp.Run(b.Context, chromedp.FullScreenshot(100))
	must(b.t, err)
	must(b.t, os.MkdirAll(*screenshots, 0o755))
	must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
}
