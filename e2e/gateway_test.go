package e2e

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// The API server and kubectl are real in these tests. The issuer is a stand-in.

// gatewayClient is a Go client of the live kubeconfig's current context.
type gatewayClient struct {
	tb     testing.TB
	config *rest.Config
	http   *http.Client
}

// turnGatewayOn adds the setting, and starts the service.
func turnGatewayOn(tb testing.TB, s *rig.Sandbox) *rig.Service {
	tb.Helper()
	settings := ""
	if s.Exists("unwilt.yaml") {
		settings = s.Read("unwilt.yaml")
	}
	s.Write("unwilt.yaml", settings+"gateway: true\n")
	writeLiveKubeconfig(s)
	service := s.Up()
	// Until it listens, a parallel test may be given the same port. The service then waits for it, or takes another.
	portsAreOurs := func() bool { return len(rig.Findings(service.Report(), report.GatewayUnavailable)) == 0 }
	if !portsAreOurs() {
		rig.Eventually(tb, "the gateway to have its ports", portsAreOurs)
		writeLiveKubeconfig(s)
	}
	return service
}

func newGatewayClient(tb testing.TB, s *rig.Sandbox) gatewayClient {
	tb.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", s.Path(liveKubeconfig))
	if err != nil {
		tb.Fatal(err)
	}
	// The plugin is run here, in the sandbox, and not by the library in this process's environment.
	var answer struct{ Status struct{ Token string } }
	if err := json.Unmarshal([]byte(s.Unwilt(config.ExecProvider.Args...).OK().Stdout), &answer); err != nil {
		tb.Fatal(err)
	}
	config.ExecProvider, config.BearerToken = nil, answer.Status.Token
	return clientFor(tb, config)
}

func clientFor(tb testing.TB, config *rest.Config) gatewayClient {
	tb.Helper()
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(client.CloseIdleConnections)
	return gatewayClient{tb, config, client}
}

// send returns the status and the body, or 0 and the error. It may be called from any goroutine.
func (c gatewayClient) send(method, path, body string) (int, string) {
	request, err := http.NewRequestWithContext(c.tb.Context(), method, c.config.Host+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // a cut body fails the caller's check
	return response.StatusCode, string(answer)
}

const defaultNamespacePath = "/api/v1/namespaces/default"

func (c gatewayClient) want(status int, texts ...string) {
	c.tb.Helper()
	got, body := c.send(http.MethodGet, defaultNamespacePath, "")
	if got != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(body, text) }) {
		c.tb.Fatalf("want %d with %q, got %d: %s", status, texts, got, body)
	}
}

func (c gatewayClient) eventually(status int) {
	c.tb.Helper()
	rig.Eventually(c.tb, fmt.Sprint("the gateway to answer ", status), func() bool {
		got, _ := c.send(http.MethodGet, defaultNamespacePath, "")
		return got == status
	})
}

// watchNamespaces opens a watch in each encoding, with the clients of client-go that ask for it.
func (c gatewayClient) watchNamespaces() map[string]watch.Interface {
	c.tb.Helper()
	namespaces := schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	fromCache := metav1.ListOptions{ResourceVersion: "0"} // else the server may time out, waiting for its cache
	inJSON, jsonErr := dynamic.NewForConfigOrDie(c.config).Resource(namespaces).Watch(c.tb.Context(), fromCache)
	inProtobuf, protobufErr := metadata.NewForConfigOrDie(c.config).Resource(namespaces).Watch(c.tb.Context(), fromCache)
	if err := errors.Join(jsonErr, protobufErr); err != nil {
		c.tb.Fatal(err)
	}
	return map[string]watch.Interface{"JSON": inJSON, "protobuf": inProtobuf}
}

// revokeAndWait revokes an opaque token, and waits out the API server's memory of its last success.
func revokeAndWait(t *testing.T, client *rig.Client, cluster *rig.Cluster, token string) {
	t.Helper()
	client.Revoke(token)
	rig.Eventually(t, "the revocation", func() bool { return cluster.WhoIs(t, token) == "" })
}

func TestGatewayRenewsOnceForAllWhoMeetADeadToken(t *testing.T) {
	t.Parallel()
	opaque := rig.Token{Opaque: "sha256~"}
	p := newCommandProject(t, opaque)
	p.client.Issue(opaque)
	service := turnGatewayOn(t, p.Sandbox)
	c := newGatewayClient(t, p.Sandbox)
	c.want(http.StatusOK)
	p.Unwilt("pause").OK() // so that it is the requests that find the token dead, and not a probe
	dead := p.TokenIn(homeKubeconfig, "dev")
	revokeAndWait(t, p.client, p.cluster, dead)

	label := fmt.Sprint("once-", time.Now().UnixNano())
	var requests sync.WaitGroup
	var failures atomic.Int64
	for i := range 200 {
		requests.Go(func() {
			object := fmt.Sprintf(`{"metadata": {"generateName": "once-", "labels": {%q: "%d"}}}`, label, i)
			if status, body := c.send(http.MethodPost, defaultNamespacePath+"/configmaps", object); status != http.StatusCreated {
				failures.Add(1)
				t.Log(status, body)
			}
		})
	}
	requests.Wait()
	_, list := c.send(http.MethodGet, defaultNamespacePath+"/configmaps?labelSelector="+label, "")
	made, mints := strings.Count(list, `"generateName":"once-"`), p.client.Counts().Mints
	if failures.Load() > 0 || made != 200 || mints != 1 {
		t.Errorf("%d requests failed, %d objects were made, and %d tokens minted", failures.Load(), made, mints)
	}
	route := service.Report().Gateway[0]
	if route.Replays == 0 || route.Requests != 202 || route.LastRefusalAt.IsZero() {
		t.Errorf("the route is reported as %+v", route)
	}
	if replays := p.WaitForEvents(report.GatewayReplayed, 1); len(replays) != 1 {
		t.Errorf("want one event, got %+v", replays)
	}
	_, metrics := service.Get("/metrics")
	_, page := service.Get("/")
	wantNoneOf(t, "what is shown", p.Read(liveKubeconfig)+metrics+page+rig.JSON(p.Timeline()),
		append(p.client.Secrets(), c.config.BearerToken))
}

func TestGatewayServesNobodyWithoutItsSecret(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	service := turnGatewayOn(t, p.Sandbox)
	c := newGatewayClient(t, p.Sandbox)
	for name, token := range map[string]string{"none": "", "the cluster's own": p.TokenIn(homeKubeconfig, "dev")} {
		config := rest.CopyConfig(c.config)
		config.BearerToken = token
		if status, _ := clientFor(t, config).send(http.MethodGet, "/version", ""); status != http.StatusUnauthorized {
			t.Errorf("with %s token: got %d", name, status)
		}
	}
	if route := service.Report().Gateway[0]; route.Requests != 0 || !strings.HasPrefix(route.URL, "https://127.0.0.1:") {
		t.Errorf("the route is reported as %+v", route)
	}
	if user := p.cluster.WhoIs(t, c.config.BearerToken); user != "" {
		t.Errorf("the cluster takes the local secret for %s", user)
	}
}

func TestGatewayHonoursWhatAKubeconfigCanSay(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t)
	for name, row := range map[string]struct {
		kubeconfig func(*testing.T, *rig.Client) string
		user       string
	}{
		"a client certificate": {func(*testing.T, *rig.Client) string {
			return cluster.Kubeconfig("dev", cluster.CA.ClientCert(rig.Token{Subject: "holder"}).User())
		}, "holder"},
		"an oidc user whose token has expired": {func(_ *testing.T, c *rig.Client) string {
			return cluster.Kubeconfig("dev", c.OIDCUser(c.Mint(rig.Expired), c.RefreshToken()))
		}, rig.DefaultSubject},
		"impersonation": {func(_ *testing.T, c *rig.Client) string {
			return cluster.Kubeconfig("dev", "as: someone-else\ntoken: "+c.Mint(rig.Token{}))
		}, "someone-else"},
		"tls-server-name": {func(t *testing.T, c *rig.Client) string {
			elsewhere := "https://cluster.invalid\n      tls-server-name: localhost\n      proxy-url: " + tunnelTo(t, cluster)
			return strings.Replace(cluster.Kubeconfig("dev", "token: "+c.Mint(rig.Token{})), cluster.Server, elsewhere, 1)
		}, rig.DefaultSubject},
		"proxy-url": {func(t *testing.T, c *rig.Client) string {
			behind := "https://localhost:1\n      proxy-url: " + tunnelTo(t, cluster)
			return strings.Replace(cluster.Kubeconfig("dev", "token: "+c.Mint(rig.Token{})), cluster.Server, behind, 1)
		}, rig.DefaultSubject},
		"a server with a path": {func(t *testing.T, c *rig.Client) string {
			return strings.Replace(cluster.Kubeconfig("dev", "token: "+c.Mint(rig.Token{})), cluster.Server, underPath(t, cluster), 1)
		}, rig.DefaultSubject},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			s.Write(homeKubeconfig, row.kubeconfig(t, rig.NewClient(t)))
			service := turnGatewayOn(t, s)
			wantKubectlUser(t, s, liveKubeconfig, row.user)
			if service.Report().Gateway[0].Requests == 0 {
				t.Error("kubectl went past the gateway")
			}
		})
	}
}

// tunnelTo returns the address of an HTTP proxy that connects every client to a cluster.
func tunnelTo(t *testing.T, cluster *rig.Cluster) string {
	t.Helper()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", strings.TrimPrefix(cluster.Server, "https://"))
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// underPath returns an address below which a stand-in for Rancher's proxy serves a cluster.
func underPath(t *testing.T, cluster *rig.Cluster) string {
	t.Helper()
	const prefix = "/k8s/clusters/c-1"
	target, _ := url.Parse(cluster.Server)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = cluster.CA.HTTPClient().Transport
	front := httptest.NewUnstartedServer(http.StripPrefix(prefix, proxy))
	front.TLS = &tls.Config{Certificates: cluster.CA.ServerCert().TLS(), MinVersion: tls.VersionTLS12}
	front.StartTLS()
	t.Cleanup(front.Close)
	return front.URL + prefix
}

func TestGatewaySharesOnlyAKnownPluginsAnswer(t *testing.T) {
	t.Parallel()
	s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
	answer := func(subject string) string {
		return fmt.Sprintf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": %q}}`,
			execV1, client.Mint(rig.Token{Subject: subject}))
	}
	s.Write("~/first", answer("first"))
	s.Write("~/second", answer("second"))
	const script = `echo run >>"$HOME/runs"; cat "$HOME/$(cat "$HOME/account")"`
	s.Write("~/account", "first")
	s.Write(homeKubeconfig, cluster.Kubeconfig("dev", execUser(s.Script("~/plugin", script))))
	service := turnGatewayOn(t, s)
	if s.Exists("~/runs") {
		t.Fatal("the plugin ran before any client needed it")
	}
	runsFor := func(user string) int {
		s.Write("~/runs", "")
		for range 3 {
			wantKubectlUser(t, s, liveKubeconfig, user)
		}
		return strings.Count(s.Read("~/runs"), "run")
	}
	runsFor("first")
	waitForVerdict(t, service, report.VerdictOK)
	s.Write("~/account", "second")
	if runs := runsFor("second"); runs != 3 {
		t.Errorf("an unknown plugin ran %d times for 3 commands", runs)
	}

	s.Write("unwilt.yaml", "gateway: true\nrenew: [{user: dev, plugin: never}]\n") // so that only clients cause a run
	service.Settled()
	s.Write(homeKubeconfig, cluster.Kubeconfig("dev", execUser(s.Script("~/gke-gcloud-auth-plugin", script))))
	if runs := runsFor("second"); runs != 1 {
		t.Errorf("a stand-in for a known plugin ran %d times for 3 commands", runs)
	}
	s.Write("~/account", "first")
	s.Write("~/.config/gcloud/active_config", "another")
	if runs := runsFor("first"); runs != 1 {
		t.Errorf("after a change of account it ran %d times", runs)
	}
}

func TestGatewayFollowsOnlyARebuiltCluster(t *testing.T) {
	t.Parallel()
	first := rig.SharedCluster(t)
	t.Run("a kind cluster that is made again", func(t *testing.T) {
		t.Parallel()
		s, second := rig.New(t), rig.SecondCluster(t)
		s.Write(homeKubeconfig, first.Kubeconfig("kind-dev", first.CA.ClientCert(rig.Token{Subject: "old"}).User()))
		turnGatewayOn(t, s)
		c := newGatewayClient(t, s)
		watches := c.watchNamespaces()
		before := s.Read(liveKubeconfig)

		s.Write(homeKubeconfig, second.Kubeconfig("kind-dev", second.CA.ClientCert(rig.Token{Subject: "new"}).User()))
		s.WaitForEvents(report.GatewayMoved, 1)
		for encoding, events := range watches {
			var last watch.Event
			for event := range events.ResultChan() { // the old cluster is still up, so only the gateway can end this
				last = event
			}
			if err := apierrors.FromObject(last.Object); last.Type != watch.Error || !apierrors.IsResourceExpired(err) {
				t.Errorf("a client would resume the watch in %s from the old cluster's version: %+v", encoding, last)
			}
		}
		wantKubectlUser(t, s, liveKubeconfig, "new")
		if s.Read(liveKubeconfig) != before {
			t.Error("running clients would need another live kubeconfig")
		}
	})
	t.Run("not a file that is swapped for another lineage's", func(t *testing.T) {
		t.Parallel()
		s, token := rig.New(t), rig.NewClient(t).Mint(rig.Token{})
		stranger, visits := countingServer(t)
		own := first.Kubeconfig("dev", "token: "+token)
		other := strings.Replace(own, first.Server, stranger, 1)
		s.Write("kubeconfig.yaml", own)
		s.Write("terraform.tfstate", handState(nil, fileInState("kubeconfig.yaml", own)))
		service := turnGatewayOn(t, s)
		c := newGatewayClient(t, s)
		c.want(http.StatusOK)

		s.Unwilt("pause").OK()
		lineage := regexp.MustCompile(`"lineage": ?"[^"]*"`)
		s.Write("terraform.tfstate", lineage.ReplaceAllString(
			handState(nil, fileInState("kubeconfig.yaml", other)), `"lineage":"another"`))
		s.Write("kubeconfig.yaml", other)
		s.Unwilt("resume").OK()
		refused := service.WaitForFinding(report.GatewayMoveRefused)
		c.eventually(http.StatusServiceUnavailable)
		c.want(http.StatusServiceUnavailable, refused.Run)
		s.Unwilt("kubeconfig", "--keep-clusters").OK()
		s.Stdin("y\n").Unwilt("kubeconfig").OK().Says(first.Server, stranger, "still refuses") // that is no terminal
		s.Unwilt("fix").Exits(1)
		if visits.Load() > 0 {
			t.Fatalf("the other server got %d connections", visits.Load())
		}

		s.Sh(refused.Run + " --yes").OK()
		rig.Eventually(t, "a request to the accepted server", func() bool {
			c.send(http.MethodGet, "/version", "")
			return visits.Load() > 0
		})
		if left := rig.Findings(service.Settled(), report.GatewayMoveRefused); len(left) > 0 {
			t.Errorf("still there: %+v", left)
		}
	})
}

func TestGatewaySaysWhatIsWrongInTheClientsOwnTool(t *testing.T) {
	t.Parallel()
	t.Run("a login that ran out", func(t *testing.T) {
		t.Parallel()
		p := newCommandProject(t, rig.Expired)
		p.client.FailMint("Error loading SSO Token: Token has expired and refresh failed")
		turnGatewayOn(t, p.Sandbox)
		newGatewayClient(t, p.Sandbox).want(http.StatusServiceUnavailable, `"kind":"Status"`, "aws sso login")
		p.Kubectl("--kubeconfig", liveKubeconfig, "get", "namespaces").Exits(1).Says("aws sso login")
	})
	t.Run("a cluster that is down", func(t *testing.T) {
		t.Parallel()
		p := newCommandProject(t, rig.Token{})
		down := refusingServer(t)
		p.Edit(homeKubeconfig, p.cluster.Server, down)
		turnGatewayOn(t, p.Sandbox)
		newGatewayClient(t, p.Sandbox).want(http.StatusServiceUnavailable, down, "cannot be reached", "refused")
	})
}

// A preInit script makes the route, and Garden connects at once. With --poll the service is up to a second behind.
func TestGatewayServesARouteThatACommandHasJustMade(t *testing.T) {
	t.Parallel()
	p := commandProject{Sandbox: rig.New(t), t: t, client: rig.NewClient(t), cluster: rig.SharedCluster(t)}
	p.Write("unwilt.yaml", "gateway: true\n")
	p.Watch("--poll")
	p.setToken(rig.Token{})
	wantKubectlUser(t, p.Sandbox, writeLiveKubeconfig(p.Sandbox), rig.DefaultSubject)
}

func TestGatewayIsStartedByItsFirstClientAndMendsAPortThatIsTaken(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	turnGatewayOn(t, p.Sandbox)
	c, before := newGatewayClient(t, p.Sandbox), p.Read(liveKubeconfig)
	p.Unwilt("down").OK()
	wantKubectlUser(t, p.Sandbox, liveKubeconfig, rig.DefaultSubject)
	c.eventually(http.StatusOK)
	if p.Read(liveKubeconfig) != before {
		t.Error("the port or the authority did not outlive the restart")
	}

	p.Unwilt("down").OK()
	squatter, err := net.Listen("tcp", strings.TrimPrefix(c.config.Host, "https://"))
	if err != nil {
		t.Fatal(err)
	}
	defer squatter.Close()
	service := p.Up()
	moved := p.WaitForEvents(report.GatewayRehoused, 1)[0]
	rig.Eventually(t, "the new port", func() bool { return !strings.Contains(p.Read(liveKubeconfig), c.config.Host) })
	wantKubectlUser(t, p.Sandbox, liveKubeconfig, rig.DefaultSubject)
	wantQuiet(t, service.Settled())
	if !strings.Contains(p.Read(liveKubeconfig), moved.After) {
		t.Errorf("the context has left its new port, %s\n%s", moved.After, rig.JSON(p.Timeline()))
	}
}
