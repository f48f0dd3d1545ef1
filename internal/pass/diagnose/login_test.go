package diagnose_test

import (
	"crypto/sha1"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/system/command"
)

const (
	eksPlugin   = "aws eks get-token --profile dev"
	ssoEnded    = "Error when retrieving token from sso: Token has expired and refresh failed"
	ssoLogin    = "Run: aws sso login --profile dev"
	loginNeeded = "credential.login-needed/error ->"
)

var ssoSession = fmt.Sprintf("~/.aws/sso/cache/%x.json", sha1.Sum([]byte("corp")))

// withPlugin gives dev a plugin that is installed outside the project, and an AWS profile with an SSO session.
func withPlugin(s *scene.Scene, line string, plays scene.Program) (program string) {
	words := strings.Fields(line)
	path := s.Path("~/bin/" + words[0])
	if strings.HasPrefix(line, "./") {
		path = s.Path(words[0])
	}
	s.Write(path, "")
	s.Chmod(path, 0o700)
	s.Write("~/.aws/config", "[profile dev]\nsso_session = corp\n[profile mfa]\nmfa_serial = arn\n")
	s.WriteUser(fmt.Sprintf("exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: %q, args: [%s]}",
		path, strings.Join(words[1:], ", ")))
	s.Programs[filepath.Base(path)] = plays
	return filepath.Base(path)
}

func tokenFor(s *scene.Scene, life time.Duration) scene.Program {
	return func(command.Spec) (string, error) {
		return fmt.Sprintf(`{"status": {"token": "opaque", "expirationTimestamp": %q}}`,
			s.Now().Add(life).Format(time.RFC3339)), nil
	}
}

func endSessionIn(s *scene.Scene, d time.Duration, more string) {
	s.Write(ssoSession, fmt.Sprintf(`{"expiresAt": %q%s}`, s.Now().Add(d).UTC().Format(time.RFC3339), more))
}

func TestOnlyAPluginThatNeverPromptsIsRunUnasked(t *testing.T) {
	type plugin struct {
		line, policy string
		runs         int
	}
	scene.Table(t, map[string]plugin{
		"AWS with SSO":              {eksPlugin, "", 1},
		"AWS with an MFA code":      {"aws eks get-token --profile mfa", "", 0},
		"the project's own aws":     {"./" + eksPlugin, "", 0},
		"one that opens a browser":  {"kubelogin get-token --login interactive", "", 0},
		"an unknown one":            {"corp-auth", "", 0},
		"one that is to be checked": {"corp-auth", "check", 1},
		"one that is never to run":  {eksPlugin, "never", 0},
	}, func(t *testing.T, s *scene.Scene, c plugin) {
		program := withPlugin(s, c.line, tokenFor(s, time.Hour))
		if c.policy != "" {
			s.Write("unwilt.yaml", "renew: [{user: dev, plugin: "+c.policy+"}]\n")
		}
		s.Fix()
		r := s.Expect("->").Result.Report
		if got := len(s.Runs(program)); got != c.runs || len(r.Unchecked) != 1-c.runs {
			t.Errorf("it ran %d times, and this is unchecked: %v", got, r.Unchecked)
		}
	})
}

func TestWhenAPluginIsRunAgain(t *testing.T) {
	type run struct {
		life, wait time.Duration
		change     func(*scene.Scene)
		again      bool
	}
	const life = 14 * time.Minute
	logs := func(text string) func(*scene.Scene) {
		return func(s *scene.Scene) { s.Write(".garden/error.log", "[2020-01-01T00:00:00Z] "+text) }
	}
	scene.Table(t, map[string]run{
		"not while its answer lasts":      {life, life - time.Second, nil, false},
		"when its answer has expired":     {life, life, nil, true},
		"not within five minutes":         {time.Second, 299 * time.Second, nil, false},
		"after an hour at the latest":     {100 * time.Hour, time.Hour, nil, true},
		"when its login's files change":   {life, time.Minute, func(s *scene.Scene) { endSessionIn(s, time.Hour, "") }, true},
		"not for another session's file":  {life, time.Minute, func(s *scene.Scene) { s.Write("~/.aws/sso/cache/1.json", "{}") }, false},
		"when its arguments change":       {life, 0, func(s *scene.Scene) { s.Edit(scene.File, "eks,", "eks, --debug,") }, true},
		"when Garden logs its failure":    {life, time.Minute, logs(ssoEnded), true},
		"not when Garden logs some other": {life, time.Minute, logs("The build failed"), false},
	}, func(t *testing.T, s *scene.Scene, c run) {
		withPlugin(s, eksPlugin, tokenFor(s, c.life))
		s.Fix()
		s.Wait(c.wait)
		if c.change != nil {
			c.change(s)
		}
		s.Fix()
		if runs := len(s.Runs("aws")); runs > 2 || runs == 2 != c.again {
			t.Errorf("it ran %d times", runs)
		}
	})
}

func TestANewServiceRunsAPluginAndKeepsItsFindingMeanwhile(t *testing.T) {
	s := scene.New(t)
	withPlugin(s, eksPlugin, scene.Fails(ssoEnded))
	s.Fix()
	s.Wait(time.Second)
	if s.Check(s.Look(diagnose.Ask{Background: true}), loginNeeded).Action(action.KindProbe) == nil {
		t.Error("it is not run at the start")
	}
	endSessionIn(s, time.Hour, "")
	s.Check(s.Look(diagnose.Ask{Background: true}), loginNeeded)
	s.Expect("->") // with no service, the old failure says nothing of the new login
}

func TestWhatAPluginsLoginComesTo(t *testing.T) {
	type state struct {
		line, fails string
		given       func(*scene.Scene)
		want, says  string
	}
	const expiring = "credential.login-expiring/warning ->"
	ends := func(d time.Duration, more string) func(*scene.Scene) {
		return func(s *scene.Scene) { endSessionIn(s, d, more) }
	}
	rule := func(fields string) func(*scene.Scene) {
		return func(s *scene.Scene) {
			endSessionIn(s, -time.Minute, "")
			s.Write("unwilt.yaml", "renew: [{user: dev, "+fields+"}]\n")
		}
	}
	gke := "F0101 cred.go:145] print credential failed with error: " + strings.Repeat("a wrapped cause: ", 12) +
		"reauth related error (invalid_rapt)"
	scene.Table(t, map[string]state{
		"the session has ended":        {eksPlugin, ssoEnded, ends(-time.Hour, ""), loginNeeded, ssoLogin},
		"it ends in ten minutes":       {eksPlugin, "", ends(10*time.Minute, ""), expiring, "ends in 10 min. " + ssoLogin},
		"it ends in sixteen":           {eksPlugin, "", ends(16*time.Minute, ""), "->", ""},
		"only its access token ends":   {eksPlugin, "", ends(time.Minute, `, "refreshToken": "r"`), "->", ""},
		"the role's keys outlive it":   {eksPlugin, "", ends(-time.Minute, ""), expiring, "ended 60 s ago"},
		"it has ended, and is not run": {eksPlugin, "", rule("plugin: never"), loginNeeded, ssoLogin},
		"the rule names the command":   {eksPlugin, ssoEnded, rule("plugin: check, login: corp-sso"), loginNeeded, "Run: corp-sso"},
		"the words name no tool":       {"corp-auth", "Please log in", rule("plugin: check"), loginNeeded, "auth whoami"},
		"gcloud wants a password":      {"gke-gcloud-auth-plugin", gke, nil, loginNeeded, "(invalid_rapt). Run: gcloud auth login"},
	}, func(_ *testing.T, s *scene.Scene, c state) {
		program := withPlugin(s, c.line, tokenFor(s, time.Hour))
		if c.fails != "" {
			s.Programs[program] = scene.Fails(c.fails)
		}
		if c.given != nil {
			c.given(s)
		}
		s.Fix()
		s.Expect(c.want, c.says)
	})
}

func TestAPluginThatWritesItsFilesAsItFailsIsRunOnlyOnceMore(t *testing.T) {
	s := scene.New(t)
	withPlugin(s, eksPlugin, func(spec command.Spec) (string, error) {
		s.Write(ssoSession, fmt.Sprint(len(s.Runs("aws"))))
		return scene.Fails(ssoEnded)(spec)
	})
	for range 5 {
		s.Fix()
		s.Wait(10 * time.Second)
	}
	if runs := len(s.Runs("aws")); runs != 2 {
		t.Errorf("it ran %d times", runs)
	}
}

func TestARenewalIsTriedAgainOnceItsLoginsFilesChange(t *testing.T) {
	type login struct{ fails, file, command string }
	scene.Table(t, map[string]login{
		"AWS":    {"refresh cached SSO token failed", ssoSession, ssoLogin},
		"Google": {`oauth2: "invalid_grant"`, "~/.config/gcloud/application_default_credentials.json", "application-default"},
		"Azure":  {"Please run az login", "~/.azure/msal_token_cache.json", "Run: az login"},
	}, func(t *testing.T, s *scene.Scene, c login) {
		s.Apply(s.Token(scene.Dead))
		s.Write("aws.tf", "provider \"aws\" {\n  profile = \"dev\"\n}\n")
		s.Terraform.Mints = scene.Fails(c.fails)
		for range 9 {
			s.Wait(5 * time.Minute)
			s.Fix()
		}
		s.Wait(3 * time.Second)
		watched := s.Expect(loginNeeded, c.command).Watch
		s.Write(c.file, "{}")
		s.Expect(loginNeeded + " renew")
		for _, pattern := range watched {
			if matches, _ := filepath.Match(pattern, s.Path(c.file)); matches {
				return
			}
		}
		t.Errorf("%s is not among %v", c.file, watched)
	})
}

func TestABackendThatWantsALoginNamesItsProfile(t *testing.T) {
	s := scene.New(t)
	s.Terraform.Remote = true
	s.Apply(s.Token(scene.Fresh))
	s.Edit(".terraform/"+scene.State, `"bucket"`, `"profile": "dev", "bucket"`)
	s.Write("unwilt.yaml", "terraform: [{root: .}]\n")
	s.Terraform.Down = "Error: No valid credential sources found\n\nrefresh cached SSO token failed"
	s.Expect("credential.login-needed/info ->", "s3 backend", ssoLogin)
}
