package repair_test

import (
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
)

func ends(t *testing.T, got action.Outcome, want memory.Ending, cause string) {
	t.Helper()
	if got.Ending != want || !strings.Contains(got.Cause, cause) {
		t.Fatalf("it ended as %q (%s), want %q (%s)", got.Ending, got.Cause, want, cause)
	}
}

func TestAResultThatIsNoBetterIsNotWritten(t *testing.T) {
	type result struct {
		old   time.Duration
		gives func(*scene.Scene) string
		cause string
	}
	aged := func(age time.Duration) func(*scene.Scene) string {
		return func(s *scene.Scene) string { return s.Token(age) }
	}
	scene.Table(t, map[string]result{
		"an empty one":             {scene.Dead, func(*scene.Scene) string { return "" }, "an empty value"},
		"a sentence":               {scene.Dead, func(*scene.Scene) string { return "try later" }, "has a space"},
		"the same expired one":     {scene.Dead, (*scene.Scene).InFile, "the same token, which no longer works"},
		"another expired one":      {scene.Dead, aged(70 * time.Minute), "already expired"},
		"an older one":             {scene.Due, aged(50 * time.Minute), "an older one"},
		"one that is not yet good": {scene.Due, aged(scene.Early), "not valid yet"},
		"the word null":            {scene.Dead, func(*scene.Scene) string { return "null" }, "the word null"},
		"one that was rejected before": {scene.Dead, func(s *scene.Scene) string {
			old, rejected := s.InFile(), s.Token(0)
			s.WriteToken(rejected)
			s.Cluster.Reject(rejected)
			s.Probe(diagnose.Ask{})
			s.WriteToken(old)
			return rejected
		}, "has rejected before"},
	}, func(t *testing.T, s *scene.Scene, c result) {
		s.Apply(s.Token(c.old))
		s.Terraform.Mints = scene.Prints(c.gives(s))
		before := s.Read(scene.File)
		ends(t, s.Do(s.Pass(), action.KindRenew), memory.Failed, c.cause)
		if s.Read(scene.File) != before {
			t.Error("the file was written")
		}
	})
}

func TestAGoodResultIsWrittenAndNotRenewedAgainAtOnce(t *testing.T) {
	type result struct {
		old, got time.Duration
		given    func(*scene.Scene)
		want     memory.Ending
		wait     time.Duration
	}
	scene.Table(t, map[string]result{
		"a fresh one needs no wait":                {old: scene.Dead},
		"one that is due waits until near its end": {old: scene.Dead, got: scene.Due, want: memory.Deferred, wait: 13 * time.Minute},
		"or for half of what is left":              {old: scene.Dead, got: 58 * time.Minute, want: memory.Deferred, wait: time.Minute},
		"an early one beats an expired one":        {old: scene.Dead, got: scene.Early},
		"one that only our clock has expired is good": {
			old: 3 * time.Hour, got: scene.Dead, given: func(s *scene.Scene) { s.Cluster.SetSkew(-scene.Dead) },
		},
		"after a rejection, an older one will do until a server has seen it": {
			got: scene.Fresh, want: memory.Unconfirmed, given: func(s *scene.Scene) {
				s.Cluster.Reject(s.InFile())
				s.Probe(diagnose.Ask{})
			},
		},
	}, func(t *testing.T, s *scene.Scene, c result) {
		old, got := s.Token(c.old), s.Token(c.got)
		s.Apply(old)
		s.Terraform.Mints = scene.Prints(got)
		if c.given != nil {
			c.given(s)
		}
		want := strings.Replace(s.Read(scene.File), old, got, 1)
		outcome := s.Do(s.Pass(), action.KindRenew)
		ends(t, outcome, c.want, "")
		if c.wait > 0 && outcome.Next.Sub(s.Now()) != c.wait {
			t.Errorf("the next try is in %s", outcome.Next.Sub(s.Now()))
		}
		next := s.Pass()
		if s.Read(scene.File) != want || next.Action(action.KindRenew) != nil || len(next.Events) > 0 {
			t.Errorf("the next pass gave %s and %v, over\n%s", next, next.Events, s.Read(scene.File))
		}
	})
}

func TestAnIssuerThatHandsBackTheSameTokenIsAskedAgainNearItsEnd(t *testing.T) {
	s := scene.New(t)
	s.WriteToken(s.Token(scene.Due))
	s.RenewWith(scene.Prints(s.InFile()))
	if events := s.Fix(); len(events) != 1 || events[0].Type != report.RenewalDeferred {
		t.Fatalf("got %+v", events)
	}
	s.Wait(12 * time.Minute)
	s.Expect("credential.expiring/info ->")
	s.Cluster.Reject(s.InFile())
	s.Probe(diagnose.Ask{})
	s.Expect("credential.rejected/error -> renew") // the wait does not hold for one that has stopped working
}

func TestAWordThatACommandPrintsDoesNotReplaceAWorkingToken(t *testing.T) {
	s := scene.New(t)
	s.WriteToken(s.Token(scene.Due))
	s.RenewWith(scene.Prints("done"))
	s.Cluster.Reject("done")
	ends(t, s.Do(s.Pass(), action.KindRenew), memory.Refused, "rejects the new token")
	if s.InFile() == "done" {
		t.Error("the word was written")
	}
}

func TestWhatACommandWritesItselfIsKept(t *testing.T) {
	scene.Table(t, map[string]func(*scene.Scene) string{
		"a token": func(s *scene.Scene) string { return scene.Bearer(s.Token(0)) },
		"a plugin": func(s *scene.Scene) string {
			s.Write("plugin", "")
			s.Chmod("plugin", 0o700)
			return "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin}"
		},
	}, func(t *testing.T, s *scene.Scene, fields func(*scene.Scene) string) {
		s.WriteToken(s.Token(scene.Dead))
		written := s.Cluster.Kubeconfig(fields(s))
		s.RenewWith(func(command.Spec) (string, error) {
			s.Write(scene.File, written)
			return "ok", nil
		})
		events := s.Fix()
		if len(events) != 1 || events[0].Type != report.CredentialRenewed || s.Read(scene.File) != written {
			t.Errorf("got %+v, over\n%s", events, s.Read(scene.File))
		}
		s.Expect("->")
	})
}

func TestAnotherWriterDuringARenewalWins(t *testing.T) {
	scene.Table(t, map[string]func(*scene.Scene){
		"with a token of its own": func(s *scene.Scene) { s.WriteToken(s.Token(scene.Fresh)) },
		"with another cluster": func(s *scene.Scene) {
			s.Write(scene.File, scene.NewCluster(s.T).Kubeconfig(scene.Bearer(s.InFile())))
		},
		"by removing the user": func(s *scene.Scene) { s.Edit(scene.File, "- name: dev", "- name: other") },
	}, func(t *testing.T, s *scene.Scene, write func(*scene.Scene)) {
		s.Apply(s.Token(scene.Dead))
		p := s.Pass()
		write(s)
		theirs := s.Read(scene.File)
		ends(t, s.Do(p, action.KindRenew), memory.Overtaken, "")
		if s.Read(scene.File) != theirs {
			t.Error("the file was written")
		}
	})
}

func TestAFailureNamesItsCauseAndNoSecret(t *testing.T) {
	s := scene.New(t)
	s.WriteToken("a-made-up-opaque-token-of-some-length")
	s.Cluster.Reject(s.InFile())
	s.Probe(diagnose.Ask{})
	s.RenewWith(scene.Fails("error: no " + s.InFile() + " here; run az login"))
	outcome := s.Do(s.Pass(), action.KindRenew)
	ends(t, outcome, memory.NeedsLogin, "error: no ")
	if strings.Contains(outcome.Cause+outcome.Output, s.InFile()) || outcome.Login.Command != "az login" {
		t.Errorf("got %+v", outcome)
	}
	s.Expect("credential.login-needed/error ->", "az login")
}

func withOIDC(s *scene.Scene) *scene.Issuer {
	issuer := s.NewIssuer()
	s.WriteUser(issuer.User(s.Token(scene.Dead), scene.RefreshToken(1)))
	return issuer
}

func TestEveryHolderOfARefreshTokenGetsItsSuccessor(t *testing.T) {
	s := scene.New(t)
	issuer := withOIDC(s)
	old := s.Read(scene.File)
	s.Write("copy.yaml", old)
	s.Write("unwilt.yaml", "kubeconfigs: [kc.yaml, copy.yaml]")
	s.Fix()
	renewed := s.Read(scene.File)
	if !strings.Contains(renewed, scene.RefreshToken(2)) || s.Read("copy.yaml") != renewed {
		t.Fatalf("the files are\n%s\n%s", renewed, s.Read("copy.yaml"))
	}

	s.Edit(scene.File, scene.RefreshToken(2), scene.RefreshToken(1))
	s.Expect("kubeconfig.stale/warning -> put-back", "has been spent")
	s.Fix()
	if s.Read(scene.File) != renewed || len(issuer.Grants()) != 1 {
		t.Errorf("after %d grants, the file is\n%s", len(issuer.Grants()), s.Read(scene.File))
	}
}

func TestARenewalThatCouldNotBeSavedIsNotTried(t *testing.T) {
	s := scene.New(t)
	issuer := withOIDC(s)
	s.Write("copy.yaml", s.Read(scene.File))
	s.Chmod("copy.yaml", 0o400)
	s.Write("unwilt.yaml", "contexts: [dev]")
	s.Setenv("KUBECONFIG", "kc.yaml:copy.yaml")
	ends(t, s.Do(s.Pass(), action.KindRenew), memory.CannotSave, "copy.yaml cannot be written")
	s.Expect("kubeconfig.read-only/error ->", "unwilt login dev")
	if len(issuer.Grants()) > 0 {
		t.Error("the refresh token was spent")
	}
}

// logIn keeps what a device login would have given.
func logIn(s *scene.Scene, refreshToken string) (idToken string) {
	s.T.Helper()
	p, idToken := s.Pass(), s.Token(0)
	given := action.Login{Token: secret.New(idToken), RefreshToken: secret.New(refreshToken)}
	p.Result.Actions = []action.Action{action.NewKeepLogin(p.Entry(scene.ID), given)}
	if outcome := s.Do(p, action.KindKeepLogin); outcome.Cause != "" {
		s.T.Fatal(outcome.Cause)
	}
	return idToken
}

func TestALoginGoesIntoAFileThatCanTakeIt(t *testing.T) {
	s := scene.New(t)
	withOIDC(s)
	if idToken := logIn(s, "from-the-login"); s.InFile() != idToken ||
		s.User("dev").OIDC.RefreshToken.Reveal() != "from-the-login" {
		t.Errorf("the file is\n%s", s.Read(scene.File))
	}
	s.Expect("->")
}

func TestAReadOnlyFileIsServedByLeasesUntilItCanBeWritten(t *testing.T) {
	s := scene.New(t)
	s.WriteUser(s.NewIssuer().User(s.Token(scene.Dead), "the-file's-own"))
	s.Chmod(scene.File, 0o400)
	before := s.Read(scene.File)
	s.Expect("kubeconfig.read-only/error ->", "would log its other readers out")

	first := logIn(s, scene.RefreshToken(1))
	s.Expect("kubeconfig.read-only/error ->", "only the clients of the live kubeconfig")
	s.Options.Live = true
	s.Wait(scene.Due)
	s.Fix()
	leased := s.Expect("kubeconfig.read-only/info ->").Entry(scene.ID).Credential.Token.Reveal()
	if leased == first || s.Read(scene.File) != before {
		t.Fatalf("the lease was not renewed, or the file was written:\n%s", s.Read(scene.File))
	}

	s.Chmod(scene.File, 0o600)
	s.Expect("kubeconfig.stale/warning -> write-lease")
	s.Fix()
	if e := s.Expect("->").Entry(scene.ID); s.InFile() != leased || !e.Lease.Credential.Empty() ||
		e.User.OIDC.RefreshToken.Reveal() != "the-file's-own" {
		t.Errorf("the lease is %v, and the file\n%s", e.Lease, s.Read(scene.File))
	}
}
