package e2e

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// slowIssuer is a proxy in front of the stand-in issuer. It passes a grant on at once, so that the refresh token is
// rotated, and then leaves the answer to a test.
type slowIssuer struct{ grants atomic.Int64 }

// newSlowIssuerProject has an expired oidc user. deliver is called between a grant and its answer, and reports
// whether to send that or to hang up.
func newSlowIssuerProject(t *testing.T, deliver func(*http.Request) bool) (commandProject, *slowIssuer) {
	t.Helper()
	p, issuer, ca := newOIDCProject(t, rig.Expired), &slowIssuer{}, rig.NewCA()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := http.NewRequest(r.Method, p.client.Issuer+r.URL.Path, r.Body)
		request.Header = r.Header
		answer, err := p.client.HTTPClient().Do(request)
		if err != nil {
			t.Error(err)
			return
		}
		defer answer.Body.Close()
		body, _ := io.ReadAll(answer.Body)
		if r.URL.Path == "/token" {
			issuer.grants.Add(1)
			if !deliver(r) {
				panic(http.ErrAbortHandler)
			}
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.StatusCode)
		_, _ = w.Write(bytes.ReplaceAll(body, []byte(p.client.Issuer), []byte("https://"+r.Host)))
	}))
	server.TLS = &tls.Config{Certificates: ca.ServerCert().TLS()}
	server.StartTLS()
	t.Cleanup(server.Close)
	p.Edit(homeKubeconfig, "idp-issuer-url: "+p.client.Issuer, "idp-issuer-url: "+server.URL)
	p.Edit(homeKubeconfig, p.client.CAFile, p.Write("~/issuer-ca.pem", ca.PEM))
	return p, issuer
}

func (i *slowIssuer) awaitGrant(t *testing.T) {
	t.Helper()
	rig.Eventually(t, "the grant", func() bool { return i.grants.Load() > 0 })
}

// The delay is the input here. It is longer than the 20 s for any other request to an issuer, and than the 30 s in
// which a program must stop.
func TestLoginSurvivesASlowIssuerAndADownInMidGrant(t *testing.T) {
	t.Parallel()
	p, issuer := newSlowIssuerProject(t, func(r *http.Request) bool {
		select {
		case <-time.After(33 * time.Second):
		case <-r.Context().Done():
		}
		return true
	})
	p.Up()
	issuer.awaitGrant(t)
	p.Unwilt("down").OK()
	p.wantSpent(1, homeKubeconfig)
}

func TestLoginSurvivesEverySignalButKill(t *testing.T) {
	t.Parallel()
	if signal.Ignored(syscall.SIGHUP) { // under nohup, the service would inherit that
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	for name, signals := range map[string][]syscall.Signal{
		"the terminal closes": {syscall.SIGHUP},
		"Ctrl-C twice":        {syscall.SIGINT, syscall.SIGINT},
		"SIGTERM twice":       {syscall.SIGTERM, syscall.SIGTERM},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gate := make(chan struct{})
			p, issuer := newSlowIssuerProject(t, func(*http.Request) bool { <-gate; return true })
			release := sync.OnceFunc(func() { close(gate) })
			t.Cleanup(release)
			service := p.Watch()
			issuer.awaitGrant(t)
			for _, sent := range signals {
				service.Signal(sent)
				p.Report("status") // time for the signal to arrive
			}
			release()
			service.Wait()
			p.wantSpent(1, homeKubeconfig)
		})
	}
}

func TestLoginWhoseFateIsUnknownIsNotPresentedInALoop(t *testing.T) {
	t.Parallel()
	p, issuer := newSlowIssuerProject(t, func(*http.Request) bool { return false })
	service := p.Watch()
	failures := p.WaitForEvents(report.RenewalFailed, 3)
	p.Unwilt("credential").Exits(2)
	if got := issuer.grants.Load(); got != 1 {
		t.Fatalf("the refresh token was presented %d times: %+v", got, failures)
	}
	findingThatSays(t, service.Report(), report.CredentialRenewalFailed, "may have spent", "once more after a minute")

	service.Stop()
	p.Unwilt("fix")
	findingThatSays(t, p.Report("status"), report.CredentialRenewalFailed)
	if got := issuer.grants.Load(); got != 2 {
		t.Errorf("after a fix, it has been presented %d times", got)
	}
}

func TestLoginInAFileThatCannotBeWrittenIsNotSpent(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		// protect runs as the test's own user, after the sandbox is given to an ordinary one.
		protect, cause string
		needsRoot      bool
	}{
		"its mode is read-only":   {protect: "chmod 400 ~/.kube/config", cause: "mode 0400"},
		"its folder is read-only": {protect: "chmod 500 ~/.kube", cause: "folder is read-only"},
		"it is root's":            {"chown 0:0 ~/.kube/config", "belongs to root", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if row.needsRoot && os.Getuid() != 0 {
				t.Skip("only root can give a file away")
			}
			p := newOIDCProject(t, rig.Expired)
			p.Edit(homeKubeconfig, p.client.CAFile, p.Write("~/issuer-ca.pem", p.Read(p.client.CAFile)))
			before, binary := p.Read(homeKubeconfig), filepath.Join(p.Root, "unwilt")
			p.Run("cp", rig.Binary(t), binary).OK() // where an ordinary user can reach it
			user := giveToOrdinaryUser(t, p.Root)
			p.Sh(row.protect).OK()
			t.Cleanup(func() { _ = os.Chmod(p.Path("~/.kube"), 0o700) })
			start := func(args ...string) *rig.Process {
				cmd := p.Command(binary, args...)
				cmd.SysProcAttr.Credential = user
				return rig.Launch(t, cmd)
			}

			fixed := start("fix", "--json").Wait().Report()
			start("credential").Wait().Exits(2)
			p.wantSpent(0)
			findingThatSays(t, fixed, report.KubeconfigReadOnly, row.cause, "not spent", "unwilt login dev")

			login := start("login", "dev")
			p.client.Approve()
			login.Wait().OK()
			served := parseExecAnswer(t, start("credential").Wait().OK().Stdout).Status.Token
			if p.cluster.WhoIs(t, served) != rig.DefaultSubject {
				t.Error("the login of its own gives no working token")
			}
			if p.Read(homeKubeconfig) != before || !p.client.Unspent(p.refreshTokenIn(homeKubeconfig)) {
				t.Error("the file changed, or its refresh token was spent")
			}
		})
	}
}

func TestLoginOfItsOwnIsRefreshedWhileTheFilesStaysUnspent(t *testing.T) {
	t.Parallel()
	p := newOIDCProject(t, rig.Expired)
	p.Sh("chmod 400 ~/.kube/config").OK()
	before := p.Read(homeKubeconfig)
	p.client.Issue(rig.Token{Age: 50 * time.Minute})
	login := p.Start("unwilt", "login", "dev")
	p.client.Approve()
	login.Wait().OK()
	p.client.Issue(rig.Token{})
	live := writeLiveKubeconfig(p.Sandbox)
	p.Unwilt("fix").OK()
	p.wantSpent(1)
	wantKubectlUser(t, p.Sandbox, live, rig.DefaultSubject)
	if p.Read(homeKubeconfig) != before || !p.client.Unspent(p.refreshTokenIn(homeKubeconfig)) {
		t.Error("the file changed, or its refresh token was spent")
	}
}

func TestLoginThatIsSharedWithAReadOnlyFileIsNotSpent(t *testing.T) {
	t.Parallel()
	p := newOIDCProject(t, rig.Expired)
	p.Env["KUBECONFIG"] = p.Path(homeKubeconfig) + ":" + p.Write("~/from-host", p.Read(homeKubeconfig))
	p.Sh("chmod 400 ~/from-host").OK()
	fixed := p.Report("fix")
	p.wantSpent(0)
	findingThatSays(t, fixed, report.KubeconfigReadOnly, "~/from-host", "not spent")
}

func TestClockThatIsTwoHoursAheadDoesNotRefuseAGoodNewToken(t *testing.T) {
	t.Parallel()
	// The server's clock and the tokens are set back instead. The front stands in for a server that accepts the new one.
	p := newCommandProject(t, rig.Token{})
	front, fresh := newAPIFront(t, p.cluster), p.client.Mint(rig.Token{Age: 2 * time.Hour})
	front.setSkew(-2 * time.Hour)
	front.swap(fresh, "Bearer "+p.client.Mint(rig.Token{}))
	p.client.Repeat(fresh)
	p.Write(homeKubeconfig, front.Kubeconfig("dev", "token: "+p.client.Mint(rig.Token{Age: 4 * time.Hour})))
	for range 2 {
		if askForCredential(t, p.Sandbox).Status.Token != fresh {
			t.Error("the new token was not served")
		}
	}
	if mints := p.client.Counts().Mints; mints != 1 || !strings.Contains(p.Read(homeKubeconfig), fresh) {
		t.Errorf("after %d renewals, the file has:\n%s", mints, p.Read(homeKubeconfig))
	}
}
