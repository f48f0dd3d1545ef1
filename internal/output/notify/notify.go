// Package notify picks out the news that needs the person, and sends timeline events to the webhooks in unwilt.yaml,
// signed as Standard Webhooks.
// Each webhook reads the store at its own pace from a lasting cursor, so delivery is in order and at least
// once, outlives a restart, and never holds up a repair or another webhook.
// A webhook's URL may be a secret: only its scheme and host are ever stored, logged or shown.
package notify

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"sync"

	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/store"
)

// Options are what Run needs.
type Options struct {
	// Store may be nil, and then nothing is sent.
	Store *store.Store
	// Config returns the current unwilt.yaml.
	Config func() config.Config
	// Changed returns a channel that is closed at the next change of the timeline or the configuration.
	Changed func() <-chan struct{}
	Getenv  func(string) string
	Log     *slog.Logger
	// Project is named in each payload.
	Project string
}

// Register gives each unknown webhook a cursor at the present end of the timeline, so that it gets the
// events appended from now on, even if Run has yet to start.
func Register(ctx context.Context, s *store.Store, hooks []config.Webhook) error {
	if s == nil {
		return nil
	}
	for name := range byCursor(hooks) {
		if _, err := s.Cursor(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// byCursor names each webhook by its URL's hash, so that a new filter or secret keeps its place.
func byCursor(hooks []config.Webhook) map[string]config.Webhook {
	named := map[string]config.Webhook{}
	repeats := map[string]int{}
	for _, hook := range hooks {
		named[fmt.Sprintf("webhook:%x:%d", sha256.Sum256([]byte(hook.URL)), repeats[hook.URL])] = hook
		repeats[hook.URL]++
	}
	return named
}

// Run delivers events until ctx ends.
func Run(ctx context.Context, o Options) {
	client := newClient()
	defer client.CloseIdleConnections()
	run(ctx, o, client)
}

func run(ctx context.Context, o Options, client *http.Client) {
	if o.Store == nil {
		<-ctx.Done()
		return
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	var running sync.WaitGroup
	defer running.Wait()
	couriers := map[string]*courier{}
	appended := make(signal, 1)
	for {
		changed := o.Changed()
		wanted := byCursor(o.Config().Webhooks)
		for name, c := range couriers {
			if !reflect.DeepEqual(c.hook, wanted[name]) {
				c.stop()
				delete(couriers, name)
			}
		}
		for name, hook := range wanted {
			if couriers[name] == nil {
				c := &courier{
					Options: o, name: name, hook: hook, client: client, wake: make(signal, 1), appended: appended,
				}
				c.start(ctx, &running)
				couriers[name] = c
			}
			couriers[name].wake.raise()
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-appended:
		}
	}
}

// signal remembers one wake-up.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
