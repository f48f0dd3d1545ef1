package e2e

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// approveInBrowser submits each form of the issuer's own pages, as a person who agrees to everything.
func approveInBrowser(t *testing.T, browser *http.Client, link string) {
	t.Helper()
	browser.Jar, _ = cookiejar.New(nil)
	response, err := browser.Get(link)
	for range 8 {
		if err != nil {
			t.Fatal(err)
		}
		page, _ := io.ReadAll(response.Body)
		response.Body.Close()
		action := regexp.MustCompile(`<form[^>]* action="([^"]+)"`).FindSubmatch(page)
		if action == nil {
			if !strings.Contains(string(page), "Sign-in Success") {
				t.Fatalf("the issuer shows: %s", page)
			}
			return
		}
		form := url.Values{"login": {"me"}, "password": {"any"}}
		for _, input := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllSubmatch(page, -1) {
			form.Set(string(input[1]), html.UnescapeString(string(input[2])))
		}
		target, _ := response.Request.URL.Parse(html.UnescapeString(string(action[1])))
		response, err = browser.PostForm(target.String(), form)
	}
	t.Fatal("the issuer's forms do not end")
}

// The issuer is npm's oidc-provider. It checks PKCE only in the browser flow, so issuer.mjs has its check made in the
// device flow too. The cluster knows the user by the email claim, which only that scope gives.
func TestLoginAndRotationAtSomeoneElsesIssuer(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.Kubectl)
	s, ca := rig.New(t), rig.NewCA()
	pair := ca.ServerCert()
	issuer := s.Start("node", filepath.Join(rig.Checkout(), "e2e/testdata/auth/issuer.mjs"), rig.OIDCProvider(t),
		s.Write("~/issuer.pem", pair.Cert), s.Write("~/issuer.key", pair.Key))
	issuer.WaitFor("listening")
	address := regexp.MustCompile(`(https://\S+) is listening`).FindStringSubmatch(issuer.Stdout())[1]
	cluster := rig.NewCluster(t, rig.OtherIssuer{URL: address, CA: ca.PEM, Audience: "kube"})

	const old = "e30.eyJlbWFpbCI6ImUiLCJncm91cHMiOltdLCJleHAiOjEwMDAwMDAwMDB9.c2ln" // email, groups, and long expired
	s.Write(homeKubeconfig, cluster.Kubeconfig("dev", fmt.Sprintf("auth-provider:\n  name: oidc\n  config:\n"+
		"    idp-issuer-url: %s\n    idp-certificate-authority: %s\n    client-id: kube\n"+
		"    client-secret: made-up-client-secret\n    id-token: %s\n    refresh-token: made-up-refresh-token",
		address, s.Write("~/ca.pem", ca.PEM), old)))
	wantJust(t, s.Report("fix"), report.CredentialLoginNeeded, report.Error, "Run: unwilt login dev")

	login := s.Start("unwilt", "login")
	login.WaitFor("enter the code")
	approveInBrowser(t, ca.HTTPClient(), regexp.MustCompile(`https://\S+`).FindString(login.Stdout()))
	login.Wait().OK()
	issuer.WaitFor("PKCE was proved")

	refreshTokens := map[string]bool{}
	for round := range 3 {
		token := s.TokenIn(homeKubeconfig, "dev")
		rig.Eventually(t, "the cluster to accept the token", func() bool { return cluster.WhoIs(t, token) == "me@shop.test" })
		refreshTokens[regexp.MustCompile(`refresh-token: .*`).FindString(s.Read(homeKubeconfig))] = true
		if round < 2 {
			s.Edit(homeKubeconfig, token, old)
			wantQuiet(t, s.Report("fix"))
		}
	}
	if len(refreshTokens) != 3 {
		t.Errorf("two refreshes left %d different refresh tokens", len(refreshTokens))
	}
	wantKubectlUser(t, s, homeKubeconfig, "me@shop.test")
}
