package renew_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/system/command"
)

func rule(s *scene.Scene, settings string) {
	s.Write("unwilt.yaml", "renew: [{user: dev, "+settings+"}]")
}

// withOAuth2 gives dev an expired token, and a rule with these further settings.
func withOAuth2(s *scene.Scene, settings string) *scene.Issuer {
	issuer := s.NewIssuer()
	s.WriteToken(s.Token(scene.Dead))
	s.Write("ca.pem", issuer.CA)
	settings = strings.ReplaceAll(settings, "ISSUER", issuer.URL)
	rule(s, "oauth2: {clientID: app, caFile: ca.pem, "+settings+"}")
	return issuer
}

func TestWhichRenewerIsChosen(t *testing.T) {
	type choice struct {
		given func(*scene.Scene)
		want  report.Renewer
	}
	scene.Table(t, map[string]choice{
		"a token from nowhere has none":     {func(s *scene.Scene) { s.WriteToken("opaque") }, ""},
		"a rendered one has Terraform":      {func(s *scene.Scene) { s.Apply(s.Token(0)) }, report.ByTerraform},
		"a refresh token has its issuer":    {func(s *scene.Scene) { withOIDC(s) }, report.ByOIDC},
		"an ID token alone has none":        {func(s *scene.Scene) { s.WriteUser(s.NewIssuer().User(s.Token(0), "")) }, ""},
		"a rule comes before Terraform":     {func(s *scene.Scene) { s.Apply(s.Token(0)); s.RenewWith(nil) }, report.ByCommand},
		"and before a file's refresh token": {func(s *scene.Scene) { withOIDC(s); s.RenewWith(nil) }, report.ByCommand},
		"a plugin renews itself": {func(s *scene.Scene) {
			s.WriteUser("exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin}")
			s.RenewWith(nil)
		}, ""},
	}, func(t *testing.T, s *scene.Scene, c choice) {
		c.given(s)
		if got := job(s).Entry.Token.Renewal.By; got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
		if c.want == "" {
			_, err := try(s)
			s.Fails(err, "nothing renews it")
		}
	})
}

const execCredential = `{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": %s}`

func TestWhatACommandGives(t *testing.T) {
	type printed struct {
		program               scene.Program
		token, fails, command string
	}
	scene.Table(t, map[string]printed{
		"a bare token":      {program: scene.Prints("abc\n"), token: "abc"},
		"a token in JSON":   {program: scene.Prints(`{"access_token": "a", "id_token": "abc"}`), token: "abc"},
		"an ExecCredential": {program: scene.Prints(fmt.Sprintf(execCredential, `{"token": "abc"}`)), token: "abc"},
		"a broken one":      {program: scene.Prints(fmt.Sprintf(execCredential, `{"token": 1}`)), fails: "cannot be used"},
		"other JSON":        {program: scene.Prints(`{"a": "abc"}`), fails: "JSON with no token"},
		"a failure names its error": {
			program: scene.Fails("starting\nERROR: no route.\nbye"), fails: "mint failed: ERROR: no route",
		},
		"a login that ran out": {program: scene.Fails("run az login"), fails: "mint failed", command: "az login"},
	}, func(t *testing.T, s *scene.Scene, c printed) {
		s.WriteToken("old")
		s.RenewWith(c.program)
		result, err := try(s)
		if c.fails != "" {
			s.Fails(err, c.fails)
		}
		if got := result.Credential.Token.Reveal(); got != c.token || loginCommand(err) != c.command {
			t.Errorf("got %q and %v, with the advice %q", got, err, loginCommand(err))
		}
	})
}

func TestACommandRunsInTheProjectAndMayWriteTheFileItself(t *testing.T) {
	s := scene.New(t)
	s.WriteToken("old")
	rule(s, "command: [bin/mint, --now]")
	s.Programs["mint"] = func(command.Spec) (string, error) {
		s.WriteToken("new")
		return "Fetching cluster endpoint", nil
	}
	result, err := try(s)
	s.Must(err)
	if !result.Written || result.Credential.Token.Reveal() != "new" {
		t.Errorf("got %+v", result)
	}
	run := s.Runs("mint")[0]
	if run.Dir != s.Project.Paths.Project || !slices.Equal(run.Args, []string{s.Path("bin/mint"), "--now"}) ||
		!slices.Contains(run.Env, "KUBECONFIG="+s.Path(scene.File)) || run.Timeout == 0 {
		t.Errorf("it ran as %+v", run)
	}
}

func TestARulesOwnLoginCommandIsAdvised(t *testing.T) {
	s := scene.New(t)
	s.WriteToken(s.Token(scene.Dead))
	s.Programs["mint"] = scene.Fails("please log in")
	rule(s, "command: [mint], login: corp-login")
	s.Fix()
	s.Expect("credential.login-needed/error ->", "Run: corp-login")
}

func TestClientCredentials(t *testing.T) {
	type grant struct{ settings, token, fails string }
	const secret = "clientSecretEnv: SECRET, audience: k8s, "
	scene.Table(t, map[string]grant{
		"give the ID token":            {settings: secret + `issuer: "ISSUER"`, token: "eyJ"},
		"or the access token if asked": {settings: secret + `issuer: "ISSUER/", useAccessToken: true`, token: "made-up-access"},
		"need no discovery":            {settings: secret + `tokenURL: "ISSUER/token"`, token: "eyJ"},
		"need their secret":            {settings: `clientSecretEnv: UNSET, issuer: "ISSUER"`, fails: "UNSET, which"},
	}, func(t *testing.T, s *scene.Scene, c grant) {
		issuer := withOAuth2(s, c.settings)
		s.Setenv("SECRET", "made-up-client-secret")
		result, err := try(s)
		if c.fails != "" {
			s.Fails(err, c.fails)
			return
		}
		s.Must(err)
		form := issuer.Grants()[0]
		if !strings.HasPrefix(result.Credential.Token.Reveal(), c.token) || !result.RefreshToken.Empty() ||
			form.Get("grant_type") != "client_credentials" || form.Get("audience") != "k8s" {
			t.Errorf("%v gave %s", form, result.Credential.Token.Reveal())
		}
	})
}

func TestGoogleCredentialsFiles(t *testing.T) {
	type file struct {
		content       string
		status        int
		fails, advice string
	}
	const user = `{"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "r", "token_uri": "URL"}`
	scene.Table(t, map[string]file{
		"a user's gives an access token": {content: user, status: http.StatusOK},
		"a revoked one needs a login":    {user, http.StatusBadRequest, "invalid_grant", login.Google.Command},
		"so does a missing one":          {fails: "does not exist", advice: login.Google.Command},
		"an external account is refused": {content: `{"type": "external_account"}`, fails: "use a command"},
	}, func(t *testing.T, s *scene.Scene, c file) {
		body := `{"access_token": "ya29.made-up", "id_token": "other", "expires_in": 3600}`
		if c.status != http.StatusOK {
			body = `{"error": "invalid_grant"}`
		}
		google := httptest.NewServer(scene.Reply(c.status, body))
		defer google.Close()
		if c.content != "" {
			s.Write("~/.config/gcloud/application_default_credentials.json", strings.Replace(c.content, "URL", google.URL, 1))
		}
		s.WriteToken("old")
		rule(s, "google: {}")
		result, err := try(s)
		if c.fails != "" {
			s.Fails(err, c.fails)
		} else if result.Credential.Token.Reveal() != "ya29.made-up" || time.Until(result.ExpiresAt) < 50*time.Minute {
			t.Errorf("got %+v and %v", result, err)
		}
		if loginCommand(err) != c.advice {
			t.Errorf("the advice is %q", loginCommand(err))
		}
	})
}

func TestUsersOfOneSourceShareAPlanAndNoneGetsItTwice(t *testing.T) {
	s := scene.New(t)
	s.Apply(s.Token(scene.Dead))
	j := job(s)
	mint := func(user string) renew.Result {
		j.For = user
		result, err := j.Renew(t.Context())
		s.Must(err)
		return result
	}
	first, shared, again := mint("dev"), mint("ops"), mint("dev")
	if !shared.Credential.Equal(first.Credential) || again.Credential.Equal(first.Credential) {
		t.Errorf("dev, ops and dev got %v, %v and %v", first, shared, again)
	}
	if plan := s.Runs("terraform")[0].Args; !slices.Contains(plan, "-refresh-only") ||
		!slices.Contains(plan, "-target=data.external.token") {
		t.Errorf("the plan was %q", plan)
	}
}
