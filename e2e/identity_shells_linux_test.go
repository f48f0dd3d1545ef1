package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/rest"

	"github.com/unwilt/unwilt/internal/rig"
)

func withAndWithoutGateway(t *testing.T, test func(t *testing.T, gateway bool)) {
	t.Helper()
	for name, gateway := range map[string]bool{"without the gateway": false, "with the gateway": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, gateway)
		})
	}
}

// serveLive starts the service, and returns the live kubeconfig.
func serveLive(t *testing.T, s *rig.Sandbox, gateway bool) (string, *rig.Service) {
	t.Helper()
	if gateway {
		service := turnGatewayOn(t, s)
		return writeLiveKubeconfig(s), service
	}
	return writeLiveKubeconfig(s), s.Up()
}

// runningKubectl is client-go inside `kubectl proxy`, which loads its kubeconfig once.
func runningKubectl(t *testing.T, s *rig.Sandbox) gatewayClient {
	t.Helper()
	proxy := s.Start(rig.Need(t, rig.Kubectl), "proxy", "--port=0")
	proxy.WaitFor("Starting to serve")
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(proxy.Stdout())
	return gatewayClient{tb: t, config: &rest.Config{Host: "http://" + address}, http: &http.Client{Timeout: rig.Patience}}
}

// The AWS CLI is real, behind a script that has its answer expire in 3 s, and not in 14 minutes.
func TestTwoShellsUseOneContextAtOnceEachAsItsOwnProfile(t *testing.T) {
	t.Parallel()
	withAndWithoutGateway(t, func(t *testing.T, gateway bool) {
		s, front := rig.New(t), rig.SharedCluster(t).Front(t, "eks")
		s.AWSProfiles("service", "admin", "viewer")
		s.Remove(filepath.Join(s.Bin, "aws"))
		s.Script(filepath.Join(s.Bin, "aws"), fmt.Sprintf(`answer=$(%s "$@") || exit
printf '%%s\n' "$answer" | sed "s/\(expirationTimestamp\": \"\)[^\"]*/\1$(date -u -d '3 seconds' +%%FT%%TZ)/"`, rig.Need(t, rig.AWS)))
		s.Write(homeKubeconfig, front.Kubeconfig("eks", rig.EKSUser))
		live, service := serveLive(t, s.With("AWS_PROFILE=service"), gateway)
		clients := map[string]gatewayClient{}
		for _, profile := range []string{"admin", "viewer"} {
			clients["aws-"+profile] = runningKubectl(t, s.With("KUBECONFIG="+live, "AWS_PROFILE="+profile))
		}
		// askBoth reports whether both got through.
		askBoth := func(mayFail bool) bool {
			var asking sync.WaitGroup
			served := make(chan bool, len(clients))
			for user, c := range clients {
				asking.Go(func() {
					status, body := c.send(http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}")
					if gjson.Get(body, "status.userInfo.username").Str == user {
						served <- true
					} else if status == http.StatusCreated || !mayFail {
						t.Errorf("the client of %s got %d: %s", user, status, body)
					}
				})
			}
			if asking.Wait(); t.Failed() {
				t.FailNow()
			}
			return len(served) == len(clients)
		}
		rig.Eventually(t, "each to outlive its token", func() bool {
			return askBoth(false) && front.AWSTokens("aws-admin") > 1 && front.AWSTokens("aws-viewer") > 1
		})
		if gateway && service.Report().Gateway[0].Requests == 0 {
			t.Error("the clients went past the gateway")
		}

		// client-go fails the request that meets a 401, and a token signed in the same second is the same token.
		front.RevokeAll()
		rig.Eventually(t, "both to get over a revocation", func() bool { return askBoth(true) })
		s.With("AWS_PROFILE=admin").Unwilt("restart").OK()
		rig.Eventually(t, "both to get over a restart", func() bool { return askBoth(true) })
	})
}

// The plugin is a stand-in, and a named pipe stands for the browser in which its login is approved.
func TestAPluginsDeviceCodeShowsOnTheTerminalThatRanKubectl(t *testing.T) {
	t.Parallel()
	withAndWithoutGateway(t, func(t *testing.T, gateway bool) {
		s, token := rig.New(t), rig.NewClient(t).Mint(rig.Token{Subject: "logged-in"})
		if err := syscall.Mkfifo(s.Path("~/browser"), 0o600); err != nil {
			t.Fatal(err)
		}
		browser, err := os.OpenFile(s.Path("~/browser"), os.O_RDWR, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer browser.Close()
		plugin := s.Script("~/device-login", `echo run >>~/runs
echo "Press Enter to log in." >&2; read -r _ || exit
echo "Enter the code WDJB-MJHT in your browser." >&2; read -r _ <~/browser || exit
echo '`+execCredential(token)+`'`)
		s.Write(homeKubeconfig, rig.SharedCluster(t).Kubeconfig("dev",
			fmt.Sprintf("exec: {apiVersion: %s, command: %s, interactiveMode: IfAvailable}", execV1, plugin)))
		live, service := serveLive(t, s, gateway)

		sh := startShell(t, s.With("KUBECONFIG="+live), "bash", false)
		const ended = "kubectl ended with "
		waitFor := func(text string) {
			t.Helper()
			rig.Eventually(t, text, func() bool { return strings.Contains(sh.shown(), text) || strings.Contains(sh.shown(), ended) })
			if !strings.Contains(sh.shown(), text) {
				t.Fatalf("the terminal does not show %q:\n%s", text, sh.shown())
			}
		}
		fmt.Fprintln(sh.terminal, `kubectl auth whoami; echo kubectl 'ended' with $?`)
		waitFor("Press Enter")
		fmt.Fprintln(sh.terminal)
		waitFor("WDJB-MJHT")
		fmt.Fprintln(browser, "approved")
		if shown := sh.await(0, ended); !strings.Contains(shown, ended+"0") || !strings.Contains(shown, "logged-in") {
			t.Errorf("the terminal shows:\n%s", shown)
		}
		r := service.Settled()
		if gateway && r.Gateway[0].Requests == 0 {
			t.Error("kubectl went past the gateway")
		}
		if runs := strings.Count(s.Read("~/runs"), "run"); runs != 1 {
			t.Errorf("one command asked for %d logins", runs)
		}
	})
}
