package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// renewBy gives user dev one renewer, such as "google: {}".
func (p commandProject) renewBy(renewer string) {
	p.Write("unwilt.yaml", "renew:\n  - user: dev\n    "+renewer+"\n")
}

func (p commandProject) oauth2Rule(more string) string {
	return fmt.Sprintf("oauth2: {issuer: %q, caFile: %q, clientID: %s, %s}", p.client.Issuer, p.client.CAFile, p.client.ID, more)
}

// fixBy runs fix, which must make one renewal that kubectl can use, and print no secret.
func (p commandProject) fixBy(renewer report.Renewer) report.Credential {
	p.t.Helper()
	fixed := p.Unwilt("fix", "--json").OK()
	r := fixed.Report()
	wantQuiet(p.t, r)
	if len(r.Repairs) != 1 || r.Repairs[0].Type != report.CredentialRenewed || r.Credentials[0].RenewsWith != renewer {
		p.t.Fatalf("want one renewal with %s:\n%s", renewer, fixed)
	}
	wantKubectlUser(p.t, p.Sandbox, homeKubeconfig, rig.DefaultSubject)
	wantNoneOf(p.t, "the report", fixed.Output(), p.client.Secrets())
	return r.Credentials[0]
}

func TestCommandRenewsWithWhatItPrints(t *testing.T) {
	t.Parallel()
	inTwoDays := time.Now().Add(48 * time.Hour).UTC().Truncate(time.Second)
	for name, row := range map[string]struct {
		format    string
		expiresAt time.Time
	}{
		"a bare token": {format: "%s"},
		"an ExecCredential, whose expiry is kept": {
			`{"kind":"ExecCredential","apiVersion":"` + execV1 + `beta1","spec":{},"status":{"token":"%s","expirationTimestamp":"` + inTwoDays.Format(time.RFC3339) + `"}}`, inTwoDays,
		},
		"JSON from az": {format: `{"accessToken":"%s","tokenType":"Bearer"}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newCommandProject(t, rig.Expired)
			before, old := p.Read(homeKubeconfig), p.TokenIn(homeKubeconfig, "dev")
			fresh := p.client.Mint(rig.Token{Opaque: "opaque-"})
			p.renewWith(p.Script("renew.sh", "echo a warning >&2\necho '"+fmt.Sprintf(row.format, fresh)+"'"))
			if got := p.fixBy(report.ByCommand); !got.ExpiresAt.Equal(row.expiresAt) {
				t.Errorf("it expires at %s, not %s", got.ExpiresAt, row.expiresAt)
			}
			if p.Read(homeKubeconfig) != strings.Replace(before, old, fresh, 1) {
				t.Errorf("more than the token changed:\n%s", p.Read(homeKubeconfig))
			}
		})
	}
}

func TestCommandRenewsACertificate(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	old, fresh := p.cluster.CA.ClientCert(rig.Expired), p.cluster.CA.ClientCert(rig.Token{})
	p.Write(homeKubeconfig, p.cluster.Kubeconfig("dev", old.User()))
	p.renewWith("cat", p.Write("~/answer.json", fmt.Sprintf(`{"kind":"ExecCredential","apiVersion":%q,"status":{"clientCertificateData":%s,"clientKeyData":%s}}`,
		execV1, rig.JSON(fresh.Cert), rig.JSON(fresh.Key))))
	if got := p.fixBy(report.ByCommand); got.Kind != report.Certificate || got.Expiry != report.Exact {
		t.Errorf("it is now %+v", got)
	}

	// unwilt writes only kubeconfigs, so a certificate in a file of its own is the command's to write.
	p.Write(homeKubeconfig, p.cluster.Kubeconfig("dev", fmt.Sprintf("client-certificate: %s\nclient-key: %s", p.Write("dev.crt", old.Cert), p.Write("dev.key", old.Key))))
	wantJust(t, p.Report("fix"), report.CredentialRenewalFailed, report.Error, "another file")
	p.Write("new/dev.crt", fresh.Cert)
	p.Write("new/dev.key", fresh.Key)
	p.renewWith("cp", "new/dev.crt", "new/dev.key", ".")
	p.fixBy(report.ByCommand)
}

// As `gcloud container clusters get-credentials` and `aws eks update-kubeconfig` do.
func TestCommandMayReplaceTheTokenByAPlugin(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	answer := p.Write("~/answer.json", fmt.Sprintf(`{"kind":"ExecCredential","apiVersion":"%sbeta1","status":{"token":%q}}`, execV1, p.client.Mint(rig.Token{})))
	rewritten := p.Write("~/rewritten", p.cluster.Kubeconfig("dev", fmt.Sprintf("exec: {apiVersion: %sbeta1, command: cat, args: [%s]}", execV1, answer)))
	p.renewWith("cp", rewritten, p.Path(homeKubeconfig))
	wantQuiet(t, p.Report("fix"))
	wantKubectlUser(t, p.Sandbox, homeKubeconfig, rig.DefaultSubject)
	if failed := p.Timeline(report.RenewalFailed); len(failed) > 0 {
		t.Errorf("it worked, but the timeline has %+v", failed)
	}
}

func TestCommandRenewsByRewritingTheFile(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	fresh := p.client.Mint(rig.Token{})
	p.renewWith(p.Script("renew.sh", rig.Need(t, rig.Kubectl)+` config set-credentials "$UNWILT_USER" --token `+fresh))
	p.fixBy(report.ByCommand)
	if p.TokenIn(homeKubeconfig, "dev") != fresh {
		t.Error("what kubectl printed was taken for the token")
	}
}

func TestCommandThatNeverEndsIsStopped(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	p.Write("unwilt.yaml", p.Read("unwilt.yaml")+"commandTimeout: 1s\n")
	p.client.Hold()
	wantJust(t, p.Report("fix"), report.CredentialRenewalFailed, report.Error, "did not finish")
	p.wantNoProcess()
}

func TestClientCredentialsRenew(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	p.renewBy(p.oauth2Rule("clientSecretEnv: KUBE_SECRET"))
	wantJust(t, p.Report("fix"), report.CredentialRenewalFailed, report.Error, "KUBE_SECRET", "not set")
	p.Env["KUBE_SECRET"] = "a-wrong-secret"
	wantJust(t, p.Report("fix"), report.CredentialRenewalFailed, report.Error, "invalid_client")

	p.Env["KUBE_SECRET"] = p.client.Secret
	p.fixBy(report.ByOAuth2)

	p.setToken(rig.Expired)
	p.client.Issue(rig.Token{Opaque: "opaque-"})
	p.renewBy(fmt.Sprintf("oauth2: {tokenURL: %q, caFile: %q, clientID: %s, clientSecretEnv: KUBE_SECRET}", p.client.TokenURL, p.client.CAFile, p.client.ID))
	if got := p.fixBy(report.ByOAuth2); got.Expiry != report.Exact || got.NextRenewalAt.IsZero() || p.client.Counts().ClientGrants != 2 {
		t.Errorf("want the issuer's expiry, and two grants; got %+v and %+v", got, p.client.Counts())
	}
	for path, content := range p.Files(p.StateHome) {
		wantNoneOf(t, path, content, p.client.Secrets())
	}
}

func TestDeviceLoginIsAskedForOnceAndThenRefreshed(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Write(homeKubeconfig, p.cluster.Kubeconfig("dev", "{}"))
	p.renewBy(p.oauth2Rule("flow: device"))
	needed := wantJust(t, p.Report("fix"), report.CredentialLoginNeeded, report.Error)
	if needed.Command() != "unwilt login dev" || p.client.Counts().DeviceLogins != 0 {
		t.Fatalf("want advice, and no login opened unasked; got %q and %+v", needed.Fix, p.client.Counts())
	}

	denied := p.Start("unwilt", "login")
	p.client.Deny()
	t.Log(denied.Wait().Exits(2).Says("denied").Stderr)
	logIn := func() {
		login := p.Start("sh", "-c", needed.Command())
		code := p.client.Approve()
		wantNoneOf(t, "what login printed", login.Wait().OK().Says(code, p.client.Issuer+"/activate").Output(), p.client.Secrets())
		wantKubectlUser(t, p.Sandbox, homeKubeconfig, rig.DefaultSubject)
		wantQuiet(t, p.Report("status"))
	}
	logIn()
	for range 2 {
		p.setToken(rig.Expired)
		p.fixBy(report.ByOAuth2)
	}
	if counts := p.client.Counts(); counts.Spends != 2 || counts.Reuses != 0 || counts.DeviceGrants != 1 || strings.Contains(p.Read(homeKubeconfig), "refresh") {
		t.Errorf("want two refreshes of one login, kept outside the kubeconfig; got %+v", counts)
	}

	p.setToken(rig.Expired)
	p.client.SetInvalidGrant(true)
	wantJust(t, p.Report("fix"), report.CredentialLoginNeeded, report.Error, "Run: unwilt login dev")
	p.client.SetInvalidGrant(false)
	logIn()
}

// A loopback server stands in for Google's token endpoint.
func TestGoogleCredentialsFileRenews(t *testing.T) {
	t.Parallel()
	const refreshToken, file = "1//planted-refresh-token", "~/.config/gcloud/application_default_credentials.json"
	p := newCommandProject(t, rig.Expired)
	var revoked atomic.Bool
	google := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if revoked.Load() || r.FormValue("refresh_token") != refreshToken {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"error":"invalid_grant","error_description":"reauth related error (invalid_rapt)"}`)
			return
		}
		fmt.Fprintf(w, `{"access_token":%q,"id_token":"not-for-the-cluster","expires_in":1800,"token_type":"Bearer"}`, p.client.Mint(rig.Token{Opaque: "ya29."}))
	}))
	t.Cleanup(google.Close)
	p.renewBy("google: {credentialsFile: " + file + "}")
	wantJust(t, p.Report("fix"), report.CredentialLoginNeeded, report.Error, "does not exist", "Run: gcloud auth application-default login")

	p.Write(file, fmt.Sprintf(`{"type":"authorized_user","client_id":"id","client_secret":"planted-secret","refresh_token":%q,"token_uri":%q}`, refreshToken, google.URL))
	got := p.fixBy(report.ByGoogle)
	if got.Kind != report.Google || got.Expiry != report.Exact || time.Until(got.ExpiresAt) > 30*time.Minute {
		t.Errorf("want a Google token with the issuer's half hour, got %+v", got)
	}

	p.setToken(rig.Expired)
	revoked.Store(true)
	wantJust(t, p.Report("fix"), report.CredentialLoginNeeded, report.Error, "Run: gcloud auth application-default login")
	for path, content := range p.Files(p.StateHome) {
		wantNoneOf(t, path, content, append(p.client.Secrets(), refreshToken, "planted-secret"))
	}
}
