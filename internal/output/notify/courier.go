package notify

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/store"
)

const (
	// maxTries takes about twenty minutes, with waits that double from a second to maxWait.
	maxTries = 12
	maxWait  = 5 * time.Minute
	// maxAge keeps a webhook that comes back after weeks from being flooded with old news.
	maxAge    = 24 * time.Hour
	batchSize = 50
	// storeWait is the pause after the store has failed.
	storeWait = 30 * time.Second
)

// The values of store.Cursor.Failure.
const (
	noFailure       = ""
	secretFailure   = "secret"
	deliveryFailure = "delivery"
)

// courier serves one webhook.
type courier struct {
	Options
	name     string
	hook     config.Webhook
	client   *http.Client
	wake     signal // there may be new events
	appended signal // this courier wrote an event, which the others should send
	stop     func()

	cursor store.Cursor
}

func (c *courier) start(ctx context.Context, running *sync.WaitGroup) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	c.stop = func() { cancel(); <-done }
	running.Go(func() {
		defer close(done)
		var retry <-chan time.Time
		for {
			select {
			case <-ctx.Done():
				return
			case <-c.wake:
			case <-retry:
			}
			retry = nil
			if err := c.catchUp(ctx); err != nil && ctx.Err() == nil {
				c.Log.Warn("webhook is waiting for the timeline", "webhook", origin(c.hook.URL), "error", err)
				retry = time.After(storeWait)
			}
		}
	})
}

// catchUp sends all that is due. Its errors are the store's or the context's, never the receiver's.
func (c *courier) catchUp(ctx context.Context) error {
	saved, err := c.Store.Cursor(ctx, c.name)
	if err != nil {
		return err
	}
	// Where the last save failed, as on a full disk, memory is ahead, and keeps events from being sent again.
	if saved.AfterID >= c.cursor.AfterID {
		c.cursor = saved
	}
	signer, problem := c.signer()
	if signer == nil {
		return c.fail(ctx, secretFailure, fmt.Sprintf("Nothing is sent to %s: %s.", origin(c.hook.URL), problem))
	}
	if c.cursor.Failure == secretFailure {
		c.cursor.Failure = noFailure
	}
	for {
		events, err := c.Store.Events(ctx, store.Query{AfterID: c.cursor.AfterID, Limit: batchSize, Oldest: true})
		if err != nil {
			return err
		}
		for _, e := range events {
			if !c.wants(e) {
				c.cursor.AfterID = e.ID
			} else if err := c.deliver(ctx, signer, e); err != nil {
				return err
			}
		}
		if len(events) < batchSize {
			break
		}
	}
	if c.cursor == saved {
		return nil
	}
	return c.save(ctx)
}

func (c *courier) signer() (signer *standardwebhooks.Webhook, problem string) {
	secret := c.Getenv(c.hook.SecretEnv)
	if secret == "" {
		return nil, fmt.Sprintf("its signing secret, $%s, is not set", c.hook.SecretEnv)
	}
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return nil, fmt.Sprintf("$%s is not a signing secret, which is whsec_ followed by base64", c.hook.SecretEnv)
	}
	return signer, ""
}

func (c *courier) wants(e report.Event) bool {
	if e.Type == report.WebhookFailed && e.Subject == origin(c.hook.URL) || time.Since(e.Time) > maxAge {
		return false
	}
	return len(c.hook.Events) == 0 || slices.ContainsFunc(c.hook.Events, func(pattern string) bool {
		matched, _ := path.Match(pattern, string(e.Type)) // A bad pattern matches nothing.
		return matched
	})
}

// deliver tries until the event is accepted or given up, then moves the cursor past it.
func (c *courier) deliver(ctx context.Context, signer *standardwebhooks.Webhook, e report.Event) error {
	waits := &backoff.ExponentialBackOff{
		InitialInterval: time.Second, Multiplier: 2, MaxInterval: maxWait, RandomizationFactor: 0.2,
	}
	for try := 1; ; try++ {
		refused := c.post(ctx, signer, e)
		if refused == nil {
			c.cursor.Failure = noFailure
			break
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		message := fmt.Sprintf("Could not deliver to %s: %s.", origin(c.hook.URL), refused.cause)
		if err := c.fail(ctx, deliveryFailure, message); err != nil {
			return err
		}
		if refused.final || try == maxTries {
			c.Log.Warn("webhook event given up", "webhook", origin(c.hook.URL), "event", e.ID, "cause", refused.cause)
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(waits.NextBackOff(), min(refused.retryAfter, maxWait))):
		}
	}
	c.cursor.AfterID = e.ID
	return c.save(ctx)
}

// fail puts a failure on the timeline, once for each outage.
func (c *courier) fail(ctx context.Context, failure, message string) error {
	if c.cursor.Failure == failure {
		return nil
	}
	c.Log.Warn(message)
	event := report.Event{
		Time: time.Now(), Type: report.WebhookFailed, Subject: origin(c.hook.URL),
		Message: message, Severity: report.Error,
	}
	if err := c.Store.Append(context.WithoutCancel(ctx), event); err != nil {
		return err
	}
	c.appended.raise()
	c.cursor.Failure = failure
	return c.save(ctx)
}

// save goes through even during shutdown, or the next start would repeat what has just been done.
func (c *courier) save(ctx context.Context) error {
	return c.Store.PutCursor(context.WithoutCancel(ctx), c.name, c.cursor)
}
