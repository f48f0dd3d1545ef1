package renew_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

func TestAClientsSecretGoesInTheOneStyleThatItsIssuerTakes(t *testing.T) {
	t.Parallel()
	type style struct {
		inHeader bool
		refusal  string
		requests int
	}
	scene.Table(t, map[string]style{
		"in the header":                {true, "", 1},
		"in the form":                  {false, "", 2},
		"a spent token is not retried": {true, "invalid_grant", 1},
		"a wrong secret":               {true, "invalid_client", 2},
	}, func(t *testing.T, s *scene.Scene, c style) {
		issuer := withOIDC(s)
		s.Edit(scene.File, "client-id: app", "client-id: app, client-secret: made-up+secret")
		issuer.Handle("/token", func(w http.ResponseWriter, r *http.Request) {
			_, inHeader, _ := r.BasicAuth()
			right := c.inHeader && inHeader == "made-up%2Bsecret" && !r.PostForm.Has("client_secret") ||
				!c.inHeader && inHeader == "" && r.PostForm.Get("client_secret") == "made-up+secret"
			switch {
			case !right:
				scene.Reply(401, `{"error": "invalid_client"}`)(w, r)
			case c.refusal != "":
				scene.Reply(400, `{"error": "`+c.refusal+`"}`)(w, r)
			default:
				scene.Reply(200, fmt.Sprintf(`{"access_token": "a", "id_token": %q}`, s.Token(0)))(w, r)
			}
		})
		if _, err := try(s); c.refusal == "" {
			s.Must(err)
		} else {
			s.Fails(err, c.refusal)
		}
		if got := len(issuer.Grants()); got != c.requests {
			t.Errorf("%d requests, want %d", got, c.requests)
		}
	})
}

func TestADeviceLoginUsesPKCEAndAsksForTheOldTokensClaims(t *testing.T) {
	t.Parallel()
	const usual = "openid offline_access"
	type scopes struct {
		claims, unknown string
		asked           []string
	}
	scene.Table(t, map[string]scopes{
		"no further claims":     {`{"sub": "me"}`, "none", []string{usual}},
		"email and groups":      {`{"email": "e", "groups": []}`, "none", []string{usual + " email groups"}},
		"no offline_access":     {`{"email": "e"}`, "offline_access", []string{usual + " email", usual, "openid email"}},
		"a claim with no scope": {`{"groups": []}`, "groups", []string{usual + " groups", usual}},
	}, func(t *testing.T, s *scene.Scene, c scopes) {
		issuer := s.NewIssuer()
		s.WriteUser(issuer.User("e30."+base64.RawURLEncoding.EncodeToString([]byte(c.claims))+".c2ln", ""))
		var mu sync.Mutex
		var asked []string
		var challenge string
		issuer.Handle("/device", func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			asked, challenge = append(asked, r.PostForm.Get("scope")), r.PostForm.Get("code_challenge")
			if strings.Contains(r.PostForm.Get("scope"), c.unknown) {
				scene.Reply(400, `{"error": "invalid_scope"}`)(w, r)
				return
			}
			scene.Reply(200, `{"device_code": "d", "verification_uri": "https://id.test", "interval": 1}`)(w, r)
		})
		_, err := job(s).Login(t.Context(), func(report.Login) {})
		s.Must(err)
		mu.Lock()
		defer mu.Unlock()
		if proof := oauth2.S256ChallengeFromVerifier(issuer.Grants()[0].Get("code_verifier")); proof != challenge {
			t.Errorf("the verifier gives %q, and the challenge was %q", proof, challenge)
		}
		if !slices.Equal(asked, c.asked) {
			t.Errorf("it asked for %q", asked)
		}
	})
}

// A loopback server stands in for Google's token endpoint and for its IAM API.
func TestImpersonatedGoogleCredentialsSayWhoRefused(t *testing.T) {
	t.Parallel()
	type answers struct {
		token, iam    http.HandlerFunc
		says, command string
	}
	works := scene.Reply(200, `{"access_token": "a", "expires_in": 3600}`)
	scene.Table(t, map[string]answers{
		"the person's login has run out": {
			scene.Reply(400, `{"error": "invalid_grant", "error_description": "reauth related error"}`), works,
			"refused (invalid_grant: reauth related error)", login.Google.Command + " --impersonate-service-account=ci@p.test",
		},
		"they may not impersonate": {works, scene.Reply(403, `{"error": {"message": "Denied"}}`), "refused (HTTP 403: Denied)", ""},
		"Google is down":           {works, scene.Reply(503, `{}`), "is down (HTTP 503)", ""},
	}, func(t *testing.T, s *scene.Scene, c answers) {
		token, iam := httptest.NewServer(c.token), httptest.NewServer(c.iam)
		defer token.Close()
		defer iam.Close()
		s.WriteToken(s.Token(scene.Dead))
		s.Write("unwilt.yaml", "renew: [{user: dev, google: {credentialsFile: google.json}}]\n")
		s.Write("google.json", fmt.Sprintf(`{"type": "impersonated_service_account",
			"service_account_impersonation_url": "%s/serviceAccounts/ci@p.test:generateAccessToken",
			"source_credentials": {"type": "authorized_user", "client_id": "c", "client_secret": "made-up-secret",
			"refresh_token": "made-up-token", "token_uri": %q}}`, iam.URL, token.URL))
		_, err := try(s)
		s.Fails(err, c.says)
		if got := loginCommand(err); got != c.command {
			t.Errorf("it advises %q", got)
		}
	})
}
