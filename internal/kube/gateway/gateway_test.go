package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// world is a gateway with one route. Its cluster and its lease source are stand-ins.
type world struct {
	t       *testing.T
	gateway *Gateway
	dir     statedir.Dir
	table   routes.Table
	client  *http.Client
	cluster *kube.Cluster
	// ahead is added to the clock.
	ahead atomic.Int64
	// afterRefusal is the token that a refusal gives; with none, it fails.
	afterRefusal                     string
	refusals, received, reachChanges atomic.Int64
	// ticket is the client's, and down has the cluster hang up.
	ticket Ticket
	down   atomic.Bool
	token  atomic.Pointer[string]
}

func newWorld(t *testing.T, token, afterRefusal string) *world {
	t.Helper()
	w := &world{t: t, afterRefusal: afterRefusal}
	w.token.Store(&token)
	server := httptest.NewTLSServer(http.HandlerFunc(w.serveCluster))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	file, err := kube.Parse("", fmt.Appendf(nil, "clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]",
		server.URL, base64.StdEncoding.EncodeToString(ca)))
	if err != nil {
		t.Fatal(err)
	}
	w.cluster = file.Clusters["c"]
	w.dir = statedir.Locate("/project", t.TempDir(), func(string) string { return "" })
	w.gateway = New(t.Context(), Options{
		Leases: w.leasesFor, Record: func(...report.Event) {}, ReachChanged: func() { w.reachChanges.Add(1) }, Now: w.now,
	})
	t.Cleanup(w.gateway.Close)
	w.update()
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(w.table.Authority.PEM)
	settings := &tls.Config{RootCAs: trusted, Time: w.now, MinVersion: tls.VersionTLS12}
	w.client = &http.Client{Transport: &http.Transport{TLSClientConfig: settings, DisableKeepAlives: true}}
	return w
}

func (w *world) now() time.Time { return time.Now().Add(time.Duration(w.ahead.Load())) }

func (w *world) update() {
	w.t.Helper()
	err := routes.Update(w.dir, w.now(), func(table *routes.Table) (err error) {
		route := table.Routes["kc#dev"]
		if route.Port == 0 {
			route.Port, err = table.FreePort()
		}
		route.Destination = routes.Destination{Context: "dev", Cluster: w.cluster.Identity}
		table.Routes["kc#dev"] = route
		return err
	})
	if err == nil {
		w.table, err = routes.Read(routes.Path(w.dir))
	}
	if err != nil {
		w.t.Fatal(err)
	}
	w.gateway.Sync(w.table)
}

func (w *world) serveCluster(answer http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.received.Add(1)
	switch {
	case w.down.Load():
		panic(http.ErrAbortHandler)
	case r.URL.Path == "/whoami":
		fmt.Fprint(answer, r.Header.Get("Authorization"), " ")
	case r.Header.Get("Authorization") != "Bearer good" || r.URL.Path == "/pod/proxy":
		answer.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/forbidden":
		answer.WriteHeader(http.StatusForbidden)
	default:
		fmt.Fprintf(answer, "%d bytes for %s", len(body), r.URL.RequestURI())
	}
}

// carrier gives the token that a ticket carries.
type carrier struct {
	*world
	carried string
}

func (c carrier) Get(ctx context.Context, request lease.Request) (lease.Lease, error) {
	granted, err := c.world.Get(ctx, request)
	granted.Credential.Token = secret.New(c.carried)
	return granted, err
}

func (w *world) leasesFor(ticket Ticket) Leases {
	if ticket.Carried != nil {
		return carrier{w, ticket.Carried.Token}
	}
	return w
}

func (w *world) Get(context.Context, lease.Request) (lease.Lease, error) {
	granted := credential.Credential{Token: secret.New(*w.token.Load())}
	return lease.Lease{Cluster: w.cluster, Credential: granted, Until: w.now().Add(time.Minute)}, nil
}

func (w *world) Refused(ctx context.Context, request lease.Request, _ lease.Lease) (lease.Lease, error) {
	w.refusals.Add(1)
	if w.afterRefusal == "" {
		return lease.Lease{}, errors.New("the login has run out. Run: log in")
	}
	w.token.Store(&w.afterRefusal)
	return w.Get(ctx, request)
}

// post returns the status, and the body with any Retry-After. It does not say how long its own body is.
func (w *world) post(path string, size int) (int, string) {
	body := io.LimitReader(strings.NewReader(strings.Repeat("x", size)), int64(size))
	request, _ := http.NewRequestWithContext(w.t.Context(), http.MethodPost, w.table.Routes["kc#dev"].URL()+path, body)
	request.Header.Set("Authorization", "Bearer "+w.ticket.Seal(w.table.Secret).Reveal())
	response, err := w.client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer) + "retry:" + response.Header.Get("Retry-After")
}

func TestWhatAClientGets(t *testing.T) {
	for name, c := range map[string]struct {
		token, afterRefusal, path string
		size, status              int
		text                      string
		received                  int64
	}{
		"a request passes as it is":            {"good", "", "/a%2Fb?x=1;y", 10, 200, "10 bytes for /a%2Fb?x=1;y", 1},
		"after a 401 it is sent again":         {"dead", "good", "/", maxReplayed, 200, "4194304 bytes", 2},
		"a larger one is passed on":            {"good", "", "/", maxReplayed + 1, 200, "4194305 bytes", 1},
		"but is the client's to send again":    {"dead", "good", "/", maxReplayed + 1, 503, "retry:1", 1},
		"a 403 is not sent again":              {"good", "good", "/forbidden", 0, 403, "", 1},
		"a 401 from behind the cluster passes": {"good", "good", "/pod/proxy", 0, 401, "", 1},
		"and so is not sent again":             {"dead", "good", "/pod/proxy", 0, 401, "", 1},
		"a failed renewal gives its cause":     {"dead", "", "/", 0, 503, "context dev: the login has run out. Run: log in", 1},
		"a second 401 is not passed on":        {"dead", "dead too", "/", 0, 503, "the one that replaced it too", 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.token, c.afterRefusal)
			status, text := w.post(c.path, c.size)
			if status != c.status || !strings.Contains(text, c.text) || w.received.Load() != c.received {
				t.Errorf("got %d %q, and the cluster %d requests", status, text, w.received.Load())
			}
		})
	}
}

func TestRequestsThatMeetADeadTokenShareOneRefusal(t *testing.T) {
	w := newWorld(t, "dead", "good")
	var requests sync.WaitGroup
	for range 50 {
		requests.Go(func() {
			if status, text := w.post("/", 1); status != http.StatusOK {
				t.Errorf("got %d %q", status, text)
			}
		})
	}
	requests.Wait()
	if w.refusals.Load() != 1 || len(w.gateway.InUse()) != 1 {
		t.Errorf("the source heard of %d refusals; in use: %v", w.refusals.Load(), w.gateway.InUse())
	}
	w.ahead.Store(int64(keptInUse))
	if left := w.gateway.InUse(); len(left) > 0 {
		t.Errorf("an hour later, still in use: %v", left)
	}
}

func TestEachTicketIsItsOwnUser(t *testing.T) {
	w := newWorld(t, "good", "")
	w.client.Transport.(*http.Transport).DisableKeepAlives = false // one connection serves them all
	for _, c := range []struct {
		ticket Ticket
		want   string
	}{
		{Ticket{Request: lease.Request{Context: "dev"}}, "Bearer good "},
		{Ticket{Carried: &Carried{Token: "viewer"}}, "Bearer viewer "},
		{Ticket{Request: lease.Request{Context: "dev"}}, "Bearer good "},
		{Ticket{Request: lease.Request{Context: "prod"}}, "serves only the users of its live kubeconfig"},
	} {
		w.ticket = c.ticket
		if _, text := w.post("/whoami", 0); !strings.Contains(text, c.want) {
			t.Errorf("%+v gets %q", c.ticket, text)
		}
	}
	w.ticket, w.table.Secret = Ticket{}, secret.New("another project's")
	if status, _ := w.post("/whoami", 0); status != http.StatusUnauthorized {
		t.Errorf("with another key: %d", status)
	}
}

func TestATicketKeepsItsBytesAndShowsNone(t *testing.T) {
	key, ticket := secret.New("key"), Ticket{Environ: []string{"AWS_PROFILE=caf\xe9"}}
	sealed := ticket.Seal(key).Reveal()
	opened, id, ok := openTicket("Bearer "+sealed, key)
	_, again, _ := openTicket("Bearer "+ticket.Seal(key).Reveal(), key)
	raw, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(sealed, ticketPrefix))
	if !ok || opened.Environ[0] != ticket.Environ[0] || id != again || strings.Contains(string(raw), "AWS_PROFILE") {
		t.Errorf("%t: %q", ok, opened.Environ)
	}
}

func TestAClientThatHasSeenAnEditGetsNoEarlierLease(t *testing.T) {
	w := newWorld(t, "admin", "")
	w.post("/whoami", 0)
	w.token.Store(new("viewer"))
	w.ticket.Seen = "the edit"
	if _, text := w.post("/whoami", 0); !strings.Contains(text, "viewer") {
		t.Errorf("got %q", text)
	}
}

func TestTheServiceHearsOnceThatAClusterIsLostAndOnceThatItIsBack(t *testing.T) {
	w := newWorld(t, "good", "")
	for step, down := range []bool{false, true, false} {
		w.down.Store(down)
		for range 3 {
			w.post("/", 0)
		}
		if got := w.reachChanges.Load(); got != int64(step) || w.gateway.InUse()[0].ReachChangedAt.IsZero() != (step == 0) {
			t.Errorf("after step %d it has heard %d times", step, got)
		}
	}
}

func TestAClientWithTheFirstAuthorityGoesOnThroughNewCertificates(t *testing.T) {
	w := newWorld(t, "good", "")
	first := string(w.table.Authority.PEM)
	for _, days := range []int64{0, 31, 3300} {
		w.ahead.Store(days * int64(24*time.Hour))
		if due := w.table.Authority.Due(w.now()); due != (days == 3300) {
			t.Errorf("after %d days, the authority is due: %t", days, due)
		}
		w.update()
		if status, text := w.post("/", 0); status != http.StatusOK {
			t.Errorf("after %d days: %d %q", days, status, text)
		}
	}
	if string(w.table.Authority.PEM) == first || w.table.Authority.Due(w.now()) {
		t.Error("the authority was not renewed")
	}
}
