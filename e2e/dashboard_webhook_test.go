package e2e

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// receiver takes a project's credential.renewed webhooks, and fails the test on one that is not properly signed.
type receiver struct {
	hung atomic.Bool

	mu       sync.Mutex
	ids      []string
	accepted []report.Event
}

func newReceiver(t *testing.T, p commandProject) *receiver {
	t.Helper()
	secret := "whsec_" + base64.StdEncoding.EncodeToString([]byte("a planted signing secret"))
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // the service was stopped
		}
		var payload struct{ Data report.Event }
		if err := verifier.Verify(body, request.Header); err != nil || json.Unmarshal(body, &payload) != nil || payload.Data.Type != report.CredentialRenewed {
			t.Errorf("not a signed renewal (%v): %s", err, body)
		}
		wantNoneOf(t, "a webhook", string(body), append(p.client.Secrets(), secret))
		hung := r.hung.Load()
		r.mu.Lock()
		r.ids = append(r.ids, request.Header.Get(standardwebhooks.HeaderWebhookID))
		if !hung {
			r.accepted = append(r.accepted, payload.Data)
		}
		r.mu.Unlock()
		if hung {
			<-request.Context().Done()
		}
	}))
	t.Cleanup(server.Close)
	p.Env["WEBHOOK_SECRET"] = secret
	p.Write("unwilt.yaml", p.Read("unwilt.yaml")+"webhooks: [{url: "+rig.JSON(server.URL)+", secretEnv: WEBHOOK_SECRET, events: [credential.renewed]}]\n")
	return r
}

// seen returns the id of each attempt, and the events that were accepted.
func (r *receiver) seen() ([]string, []report.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ids, r.accepted
}

func (r *receiver) waitForTheRenewalsOf(p commandProject, count int) {
	p.t.Helper()
	want := p.WaitForEvents(report.CredentialRenewed, count)
	rig.Eventually(p.t, "the webhooks", func() bool { _, got := r.seen(); return len(got) >= count })
	if _, got := r.seen(); rig.JSON(got) != rig.JSON(want) {
		p.t.Errorf("the receiver has\n%+v\nand the timeline\n%+v", got, want)
	}
}

func TestWebhookTellsOfTheFirstRepairAndOfOneByAnotherCommand(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	r := newReceiver(t, p)
	p.Watch()
	r.waitForTheRenewalsOf(p, 1)
	p.Unwilt("pause").OK()
	p.setToken(rig.Expired)
	askForCredential(t, p.Sandbox)
	r.waitForTheRenewalsOf(p, 2)
}

func TestHungWebhookBlocksNoRepairAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			p := newCommandProject(t, rig.Expired)
			r := newReceiver(t, p)
			r.hung.Store(true)
			service := p.Watch()
			rig.Eventually(t, "the first attempt", func() bool { ids, _ := r.seen(); return len(ids) > 0 })
			p.seeRenewal()
			p.WaitForEvents(report.CredentialRenewed, 2)
			service.Signal(signal)
			service.Wait()

			p.setToken(rig.Expired)
			p.Unwilt("fix").OK()
			r.hung.Store(false)
			p.Watch()
			r.waitForTheRenewalsOf(p, 3)
			if ids, _ := r.seen(); ids[0] != ids[len(ids)-3] || ids[0] == ids[len(ids)-1] {
				t.Errorf("a retry must keep its id, and each event have its own: %v", ids)
			}
		})
	}
}
