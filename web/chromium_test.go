package web

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/unwilt/unwilt/internal/rig/chromium"
)

// browser is one tab of a real Chromium.
type browser struct {
	*chromium.Tab
	t *testing.T
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	return &browser{chromium.Start(t), t}
}

func (b *browser) expectQuietConsole() {
	b.t.Helper()
	if errors := b.ConsoleErrors(); len(errors) > 0 {
		b.t.Errorf("console errors: %q", errors)
	}
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.Context, actions...))
}

func (b *browser) open(s site, path string) {
	b.t.Helper()
	b.do(chromedp.Navigate("http://" + s.addr + path))
	b.waitFor(`#connection[data-state="live"]`, "Live")
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// pressEnter sends the key and its character as one event, as a keyboard does. chromedp sends them apart, and the
// character would then go to whatever the page has focused in between.
func (b *browser) pressEnter() {
	b.t.Helper()
	events := kb.Encode('\r')
	down, up := *events[0], *events[len(events)-1]
	down.Text = kb.Enter
	for _, event := range []input.DispatchKeyEventParams{down, up} {
		_, err := chromedp.Call(b.Context, input.DispatchKeyEvent, event)
		must(b.t, err)
	}
}

// until waits for a JavaScript expression to be true.
func (b *browser) until(expression string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.Context, time.Minute)
	defer cancel()
	poll := time.NewTicker(25 * time.Millisecond)
	defer poll.Stop()
	for {
		met, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if met {
			return
		}
		select {
		case <-ctx.Done():
			page, _ := chromedp.Run(b.Context, chromedp.Evaluate[string](
				`[location.href, "has focus: " + document.hasFocus(), document.activeElement.outerHTML.slice(0, 200)].join("; ")`))
			b.t.Fatalf("never true: %s (%v); page: %s; console: %q", expression, err, page, b.ConsoleErrors())
		case <-poll.C:
		}
	}
}

func (b *browser) waitFor(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text))
}

// emulate sets the window's width and the system's theme.
func (b *browser) emulate(width int64, theme string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 900))
	_, err := chromedp.Call(b.Context, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
	})
	must(b.t, err)
}
