package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/store"
)

const signingKey = "cGxhbnRlZC1zaWduaW5nLXNlY3JldC0zMi1ieXRlcyE="

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func hookAt(host string, events ...string) config.Webhook {
	return config.Webhook{URL: "https://planted:planted@" + host + "/planted?key=planted", SecretEnv: "GOOD", Events: events}
}

type attempt struct {
	host, id string
	at       time.Time
	payload  payload
}

// rig is a real store, with a stand-in for the network so that hours can pass at once.
type rig struct {
	t     *testing.T
	dir   string
	store *store.Store
	log   bytes.Buffer

	mu       sync.Mutex
	hooks    []config.Webhook
	changed  chan struct{}
	answers  map[string]int // by host: a status, hang or refuse; the default is 200
	attempts []attempt
}

const hang, refuse = -1, -2

func newRig(t *testing.T, hooks ...config.Webhook) *rig {
	r := &rig{t: t, dir: t.TempDir(), hooks: hooks, changed: make(chan struct{}), answers: map[string]int{}}
	var err error
	r.store, err = store.Open(filepath.Join(r.dir, "timeline.db"))
	must(t, err)
	t.Cleanup(func() { _ = r.store.Close() })
	return r
}

func (r *rig) options() Options {
	return Options{
		Store: r.store, Project: "/home/dev/shop", Log: slog.New(slog.NewTextHandler(&r.log, nil)),
		Getenv: func(name string) string {
			return map[string]string{"GOOD": "whsec_" + signingKey, "BAD": "planted!"}[name]
		},
		Config:  func() config.Config { r.mu.Lock(); defer r.mu.Unlock(); return config.Config{Webhooks: r.hooks} },
		Changed: func() <-chan struct{} { r.mu.Lock(); defer r.mu.Unlock(); return r.changed },
	}
}

func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	client := newClient()
	client.Transport = r
	running.Go(func() { run(ctx, r.options(), client) })
	synctest.Wait()
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// change makes an edit, announces it, and waits until all that can be done at once is done.
func (r *rig) change(edit func()) {
	r.mu.Lock()
	edit()
	close(r.changed)
	r.changed = make(chan struct{})
	r.mu.Unlock()
	synctest.Wait()
}

func (r *rig) emit(types ...report.EventType) {
	for _, eventType := range types {
		must(r.t, r.store.Append(r.t.Context(), report.Event{Type: eventType, Subject: "k#dev", Message: "It happened."}))
	}
	r.change(func() {})
}

func pass(d time.Duration) {
	time.Sleep(d) // On synctest's clock.
	synctest.Wait()
}

func (r *rig) receive(request *http.Request) int {
	body, _ := io.ReadAll(request.Body)
	a := attempt{host: request.Host, id: request.Header.Get("webhook-id"), at: time.Now()}
	verifier, _ := standardwebhooks.NewWebhook(signingKey)
	if err := verifier.Verify(body, request.Header); err != nil || json.Unmarshal(body, &a.payload) != nil || bytes.Contains(body, []byte("planted")) {
		r.t.Errorf("bad delivery (%v): %s", err, body)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attempts = append(r.attempts, a)
	return r.answers[a.host]
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch status := r.receive(request); status {
	case hang:
		<-request.Context().Done()
		return nil, request.Context().Err()
	case refuse:
		return nil, syscall.ECONNREFUSED
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "90")
		fallthrough
	default:
		w.Header().Set("Location", "https://elsewhere.test/")
		w.WriteHeader(max(status, http.StatusOK))
	}
	return w.Result(), nil
}

func (r *rig) sentTo(host string) []attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.attempts), func(a attempt) bool { return a.host != host })
}

func (r *rig) expect(host string, want ...report.EventType) {
	r.t.Helper()
	var got []report.EventType
	for _, a := range r.sentTo(host) {
		got = append(got, a.payload.Type)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("%s got %v, want %v", host, got, want)
	}
}

func (r *rig) expectFailures(want ...string) {
	r.t.Helper()
	events, err := r.store.Events(r.t.Context(), store.Query{Types: []report.EventType{report.WebhookFailed}, Oldest: true})
	must(r.t, err)
	if !slices.EqualFunc(events, want, func(e report.Event, words string) bool { return strings.Contains(e.Message, words) }) {
		r.t.Errorf("failures %v, want %q", events, want)
	}
}

const renewed, evicted, failed = report.CredentialRenewed, report.GardenEvicted, report.WebhookFailed

func TestFiltersAndChangesOfConfiguration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, hookAt("all.test"), hookAt("some.test", "credential.*"), hookAt("some.test", "output.changed"))
		r.emit(report.HookReceived)
		r.start()
		r.emit(renewed, evicted)
		r.emit(report.OutputChanged)
		r.change(func() { r.hooks = []config.Webhook{hookAt("some.test", "garden.evicted"), hookAt("new.test")} })
		r.emit(renewed, evicted)
		r.expect("all.test", renewed, evicted, report.OutputChanged)
		r.expect("some.test", renewed, report.OutputChanged, evicted)
		r.expect("new.test", renewed, evicted)
	})
}

func TestABacklogIsSentOnceButNotWhenStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, hookAt("a.test"))
		must(t, Register(t.Context(), r.store, r.hooks))
		r.emit(evicted)
		pass(maxAge + time.Second)
		backlog := slices.Repeat([]report.EventType{renewed}, 2*batchSize+1)
		r.emit(backlog...)
		must(t, Register(t.Context(), r.store, r.hooks))
		r.start()()
		r.start()
		r.expect("a.test", backlog...)
	})
}

func TestAnOutageIsReportedOnceAndOutlivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, hookAt("a.test"))
		r.answers["a.test"] = refuse
		stop := r.start()
		r.emit(renewed, evicted)
		pass(2 * time.Second)
		stop()
		r.start()
		r.change(func() { clear(r.answers) })
		pass(time.Hour)
		r.expect("a.test", renewed, renewed, renewed, renewed, evicted)
		if sent := r.sentTo("a.test"); sent[0].id != sent[3].id || sent[3].id == sent[4].id {
			t.Errorf("ids: %v", sent)
		}
		r.expectFailures("https://a.test: connection refused")

		r.change(func() { r.answers["a.test"] = http.StatusBadGateway })
		r.emit(renewed)
		r.expectFailures("refused", "502 Bad Gateway")
	})
}

func TestEachKindOfFailureIsGivenUp(t *testing.T) {
	for answer, c := range map[int]struct {
		tries     int
		leastTime time.Duration
		words     string
	}{
		http.StatusInternalServerError: {maxTries, 14 * time.Minute, "answered 500"},
		http.StatusTooManyRequests:     {maxTries, 20 * time.Minute, "answered 429"},
		http.StatusTemporaryRedirect:   {maxTries, 14 * time.Minute, "redirects are not followed"},
		http.StatusBadRequest:          {1, 0, "answered 400"},
		hang:                           {maxTries, 14 * time.Minute, "did not answer within 15 s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, hookAt("bad.test"), hookAt("good.test"))
			r.answers["bad.test"] = answer
			stop := r.start()
			r.emit(renewed)
			if len(r.sentTo("good.test")) == 0 {
				t.Errorf("%d: one receiver held up another", answer)
			}
			pass(time.Hour)
			r.change(func() { clear(r.answers) })
			r.emit(evicted)
			stop()

			r.expect("bad.test", append(slices.Repeat([]report.EventType{renewed}, c.tries), evicted)...)
			r.expect("good.test", renewed, failed, evicted)
			r.expect("elsewhere.test")
			r.expectFailures(c.words)
			if sent := r.sentTo("bad.test"); sent[c.tries-1].at.Sub(sent[0].at) < c.leastTime {
				t.Errorf("%d: gave up after %s", answer, sent[c.tries-1].at.Sub(sent[0].at))
			}
			r.expectNoSecret()
		})
	}
}

func TestNothingIsSentWithoutASecret(t *testing.T) {
	for variable, words := range map[string]string{"UNSET": "$UNSET, is not set", "BAD": "$BAD is not a signing secret"} {
		synctest.Test(t, func(t *testing.T) {
			hook := hookAt("a.test")
			hook.SecretEnv = variable
			r := newRig(t, hook)
			r.start()()
			stop := r.start()
			r.emit(renewed)
			r.expect("a.test")
			r.change(func() { r.hooks = []config.Webhook{hookAt("a.test")} })
			stop()
			r.expect("a.test", renewed)
			r.expectFailures(words)
			r.expectNoSecret()
		})
	}
}

func (r *rig) expectNoSecret() {
	r.t.Helper()
	must(r.t, r.store.Close())
	stored, err := os.ReadFile(filepath.Join(r.dir, "timeline.db"))
	must(r.t, err)
	if all := string(stored) + r.log.String(); strings.Contains(all, "planted") || strings.Contains(all, signingKey) {
		r.t.Errorf("a secret is in the store or the log: %s", &r.log)
	}
}

func TestDeliveryOverRealHTTP(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		r.receive(request)
		cancel()
	}))
	defer receiver.Close()
	r.hooks = []config.Webhook{{URL: receiver.URL, SecretEnv: "GOOD"}}
	must(t, Register(ctx, r.store, r.hooks))
	event := report.Event{ID: 1, Time: time.Now().UTC(), Type: renewed, Subject: "k#dev", Message: "Renewed.", Severity: report.Info, After: "#abc"}
	must(t, r.store.Append(ctx, event))
	Run(ctx, r.options())
	want := payload{Type: renewed, Timestamp: event.Time, Project: "/home/dev/shop", Text: "k#dev: Renewed.", Data: event}
	want.Content = want.Text
	if sent := r.sentTo(receiver.Listener.Addr().String()); len(sent) != 1 || sent[0].payload != want {
		t.Errorf("got %+v, want %+v", sent, want)
	}
}
