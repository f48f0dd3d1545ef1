package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/chromium"
)

var screenshots = flag.String("screenshots", "", "a folder to save pictures of the dashboard in")

// tab is a page in a real Chromium.
type tab struct {
	*chromium.Tab
	t *testing.T
}

func openTab(t *testing.T, url string) *tab {
	t.Helper()
	b := &tab{chromium.Start(t), t}
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := chromedp.Run(b.Context, chromedp.Evaluate[string]("document.body.innerText"))
			t.Logf("the page says:\n%s\nconsole errors: %q", text, b.ConsoleErrors())
		}
	})
	b.do(chromedp.Navigate(url))
	return b
}

func (b *tab) do(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.Context, action); err != nil {
		b.t.Fatal(err)
	}
}

// until waits for a JavaScript expression to be true.
func (b *tab) until(expression string) {
	b.t.Helper()
	rig.Eventually(b.t, expression, func() bool {
		met, _ := chromedp.Run(b.Context, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		return met
	})
}

func (b *tab) shows(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text))
}

// press uses the keyboard, because a live update can move a button from under the mouse.
func (b *tab) press(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf("(document.querySelector(%[1]q)?.focus(), document.activeElement.matches(%[1]q))", selector))
	b.do(chromedp.KeyEvent("\r"))
}

func (b *tab) save(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	b.do(chromedp.Evaluate[chromedp.Void]("scrollTo(0, 0)"))
	picture, err := chromedp.Run(b.Context, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
