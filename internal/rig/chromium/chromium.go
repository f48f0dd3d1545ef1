// Package chromium starts a real Chromium for a test. It can reach only 127.0.0.1.
package chromium

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/unwilt/unwilt/internal/rig"
)

// Tab is one page. Its Context is for chromedp.
type Tab struct {
	Context context.Context

	mu     sync.Mutex
	errors []string
}

// Start returns an empty tab, which is closed at clean-up.
func Start(t *testing.T) *Tab {
	t.Helper()
	path := rig.Need(t, rig.Chromium)
	//nolint:usetesting // t.TempDir fails the test if a child of Chromium still writes there.
	home, err := os.MkdirTemp("", "chromium")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	ctx, stop := chromedp.NewExecAllocator(ctx,
		chromedp.ExecPath(path), chromedp.UserDataDir(home), chromedp.WSURLReadTimeout(rig.Patience),
		chromedp.Env("HOME="+home, "XDG_CONFIG_HOME="+home, "XDG_CACHE_HOME="+home),
		chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-dev-shm-usage", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, _ = chromedp.NewContext(ctx)
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		stop()
		cancel()
		_ = os.RemoveAll(home)
	})
	tab := &Tab{Context: ctx}
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatal(err)
	}
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleException) {
				tab.mu.Lock()
				tab.errors = append(tab.errors, m.Text+" "+m.URL)
				tab.mu.Unlock()
			}
		}
	}()
	return tab
}

// ConsoleErrors returns those since the last call.
func (tab *Tab) ConsoleErrors() []string {
	tab.mu.Lock()
	defer tab.mu.Unlock()
	errors := tab.errors
	tab.errors = nil
	return errors
}
