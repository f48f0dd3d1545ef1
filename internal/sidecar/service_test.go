package sidecar_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/fakegarden"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/system/command"
)

const (
	ok      = http.StatusOK
	refused = http.StatusConflict
)

func TestTheButtonsForATokenSayWhatTheirJobsDid(t *testing.T) {
	s := newStage(t)
	s.WriteToken(s.Token(scene.Fresh))
	var down atomic.Bool
	s.RenewWith(func(spec command.Spec) (string, error) {
		if down.Load() {
			return scene.Fails("the issuer is down")(spec)
		}
		return s.Token(0), nil
	})
	s.watch(sidecar.Flags{})
	s.press("renew", dev, ok, "Renewed user dev")
	s.press("renew", `{"id": "nobody"}`, refused, "unknown credential")
	down.Store(true)
	s.press("renew", dev, refused, "renewing user dev with command failed")

	down.Store(false)
	s.press("pause", `{"duration": "1h"}`, ok, "paused")
	s.WriteToken(s.Token(scene.Dead))
	s.wantCodes(s.status(sidecar.Settled), report.CredentialExpired)
	s.press("fix", "", ok, "Made 1 repair. All is well.")
	s.press("resume", "", ok, "resumed")
}

func TestTheRenewButtonNamesALockedFile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		age  time.Duration
		says string
		runs int
	}{
		"long ago": {time.Minute, "the renewal waits, because kc.yaml is locked by another program", 0},
		// Dated ahead, it is still new however slowly the test runs.
		"just now": {-time.Hour, "cannot write kc.yaml: another program holds its lock", 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.WriteToken(s.Token(scene.Fresh))
			s.RenewWith(func(command.Spec) (string, error) { return s.Token(0), nil })
			s.Write(scene.File+".lock", "")
			s.Must(os.Chtimes(s.Path(scene.File+".lock"), time.Time{}, time.Now().Add(-c.age)))
			s.watch(sidecar.Flags{})
			s.press("renew", dev, refused, c.says)
			if runs := s.Runs("mint"); len(runs) != c.runs {
				t.Errorf("the renewer ran %d times, want %d", len(runs), c.runs)
			}
		})
	}
}

func TestAServiceThatObservesRefusesItsButtons(t *testing.T) {
	s := newStage(t)
	s.watch(sidecar.Flags{Observe: true})
	s.press("fix", "", refused, "observe mode")
}

const gardenConfig = `apiVersion: garden.io/v2
kind: Project
name: demo
environments: [{name: dev}]
providers:
  - {name: terraform, initRoot: ., autoApply: %t}
`

func TestARefreshSaysWhatBecameOfEachGarden(t *testing.T) {
	s := newStage(t)
	var status atomic.Int32
	garden := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scene.Reply(int(status.Load()), "{}")(w, r)
	}))
	defer garden.Close()
	s.Write("project.garden.yml", fmt.Sprintf(gardenConfig, false))
	s.Apply(s.Token(0))
	s.watch(sidecar.Flags{})
	s.press("refresh-garden", "", refused, "nothing to refresh")

	s.Write("unwilt.yaml", "garden: {url: '"+garden.URL+"'}\n")
	status.Store(http.StatusUnauthorized)
	s.press("refresh-garden", "", refused, "the key was refused")
	s.wantCodes(s.status(sidecar.Current), report.GardenNotReloaded)
	status.Store(ok)
	s.press("refresh-garden", "", ok, "Reloaded the Garden at "+garden.URL)
	s.wantCodes(s.status(sidecar.Current))

	s.Write("project.garden.yml", fmt.Sprintf(gardenConfig, true))
	s.Must(fakegarden.WriteCache(s.Project.Paths.Project, "terraform", fakegarden.Outputs{}, time.Now()))
	s.press("refresh-garden", "", refused, "might then apply")

	s.Write("project.garden.yml", fmt.Sprintf(gardenConfig, false))
	garden.Close()
	s.press("refresh-garden", "", refused, "No Garden is running")
}

func TestALoginOnTheDashboardOutlivesItsRequest(t *testing.T) {
	s := newStage(t)
	issuer := s.NewIssuer()
	s.WriteUser(issuer.User(s.Token(scene.Fresh), scene.RefreshToken(1)))
	s.watch(sidecar.Flags{})
	s.press("cancel-login", dev, refused, "no login is under way")
	issuer.Handle("/token", scene.Reply(400, `{"error": "authorization_pending"}`))
	s.press("login", dev, ok, "Enter the code")
	s.press("login", dev, ok, "Enter the code")
	s.press("cancel-login", dev, ok, "cancelled")
	if r := s.status(sidecar.Current); r.Credentials[0].Login != nil || len(r.Findings) > 0 {
		t.Errorf("once it is cancelled, the report is %+v", r)
	}

	issuer.Handle("/device", scene.Reply(400, `{"error": "invalid_client"}`))
	s.press("login", dev, refused, "invalid_client")
	s.wantCodes(s.status(sidecar.Current), report.CredentialLoginFailed)

	issuer.Handle("/device", nil)
	issuer.Handle("/token", nil)
	s.press("login", dev, ok, "Enter the code")
	rig.Eventually(t, "the end of the login", func() bool { return s.status(sidecar.Settled).Credentials[0].Login == nil })
	if s.wantCodes(s.status(sidecar.Settled)); s.User("dev").OIDC.RefreshToken.Reveal() != scene.RefreshToken(2) {
		t.Error("the login is not in the file")
	}
}

// throughGateway sends a request as a client of the live kubeconfig does, and returns its status.
func (s *stage) throughGateway() int {
	s.T.Helper()
	granted, err := s.client().Credential(s.T.Context(), sidecar.Wish{Gateway: true})
	s.Must(err)
	table, err := routes.Read(routes.Path(s.Project.State))
	s.Must(err)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(table.Authority.PEM)
	request, err := http.NewRequest(http.MethodGet, table.Routes[scene.ID].URL()+"/api", nil)
	s.Must(err)
	request.Header.Set("Authorization", "Bearer "+granted.Token.Reveal())
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, DisableKeepAlives: true}).RoundTrip(request)
	s.Must(err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestTheGatewayAsksTheLoopAndOutlivesABrokenConfig(t *testing.T) {
	s := newStage(t)
	s.WriteToken(s.Token(scene.Fresh))
	s.RenewWith(func(command.Spec) (string, error) { return s.Token(0), nil })
	s.Write("unwilt.yaml", s.Read("unwilt.yaml")+"gateway: true\n")
	s.Programs["plugin"] = scene.Prints(`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t"}}`)
	stop := s.watch(sidecar.Flags{})
	s.status(sidecar.Settled)
	s.press("pause", `{"duration": "1h"}`, ok, "paused")
	s.Cluster.Reject(s.InFile())
	if status := s.throughGateway(); status != ok || len(s.Runs("mint")) != 1 {
		t.Errorf("with a revoked token: %d", status)
	}

	stop()
	s.Write("unwilt.yaml", "gateway: [")
	s.watch(sidecar.Flags{})
	s.wantCodes(s.status(sidecar.Settled), report.ProjectUnreadable)
	s.WriteUser("exec: {apiVersion: client.authentication.k8s.io/v1, command: plugin}")
	if status := s.throughGateway(); status != ok || len(s.Runs("plugin")) != 1 {
		t.Errorf("after a restart with a typo, and with a plugin: %d", status)
	}
}

func TestAnEnvironmentThatGoesStallsTheServiceAndIsReported(t *testing.T) {
	s := newStage(t)
	s.Write("project.garden.yml", fmt.Sprintf(gardenConfig, false))
	s.Project.Environment = "dev"
	s.watch(sidecar.Flags{Environment: "dev"})
	s.Edit("project.garden.yml", "name: dev", "name: prod")
	s.wantCodes(s.status(sidecar.Settled), report.ProjectUnreadable)
}

func TestThePersonIsToldWhatNeedsThem(t *testing.T) {
	s := newStage(t)
	told := make(chan string, 1)
	s.Programs["tell"] = func(spec command.Spec) (string, error) {
		told <- spec.Args[1]
		return "", nil
	}
	s.Write("unwilt.yaml", "notify: [tell]\n")
	s.WriteToken(s.Token(scene.Dead))
	s.watch(sidecar.Flags{})
	if text := <-told; !strings.Contains(text, "expired") {
		t.Errorf("they were told %q", text)
	}
}

func TestAHookHasRemoteStateReadAgain(t *testing.T) {
	s := newStage(t)
	s.Terraform.Remote = true
	s.Apply(s.Token(0))
	key := "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32)))
	s.Setenv("HOOK", key)
	s.Write("unwilt.yaml", "pullInterval: 1h\nhooks: {secretEnv: HOOK}\n")
	s.watch(sidecar.Flags{})
	s.status(sidecar.Settled)
	pulls := len(s.Runs("terraform"))

	signer, err := standardwebhooks.NewWebhook(key)
	s.Must(err)
	now := time.Now()
	signature, err := signer.Sign("1", now, nil)
	s.Must(err)
	request, err := http.NewRequest(http.MethodPost, s.url+"/hooks/refresh", nil)
	s.Must(err)
	request.Header = http.Header{
		"Webhook-Id": {"1"}, "Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)}, "Webhook-Signature": {signature},
	}
	response, err := http.DefaultClient.Do(request)
	s.Must(err)
	defer response.Body.Close()
	rig.Eventually(t, "a pull", func() bool { return len(s.Runs("terraform")) > pulls })
}

func TestAStopByThePersonIsNotedBesideTheFlags(t *testing.T) {
	s := newStage(t)
	want := sidecar.Settings{Project: s.Project.Paths.Project, URL: "http://127.0.0.1:1", Flags: sidecar.Flags{Poll: true}}
	s.Must(statedir.WriteJSON(s.Project.State.Settings(), want))
	sidecar.EndSettings(s.Project.State)
	if want.Ended = true; sidecar.LastSettings(s.Project) != want {
		t.Errorf("the settings are %+v", sidecar.LastSettings(s.Project))
	}
}

func TestARefreshIsHeldWhileStateCannotBeRead(t *testing.T) {
	s := newStage(t)
	s.Write("project.garden.yml", fmt.Sprintf(gardenConfig, false))
	s.Apply(s.Token(0))
	s.Write(scene.State, "no state")
	s.watch(sidecar.Flags{})
	s.press("refresh-garden", "", refused, "terraform.tfstate cannot be read")
}
