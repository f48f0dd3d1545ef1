package repair_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/rig/seed"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
	"github.com/unwilt/unwilt/internal/system/command"
)

// source is what stands behind a renewer. It gives its next answer to whoever asks, in that renewer's way. A hang is
// played by how it ends: a program is stopped for its timeout, and a server drops the connection.
type source struct {
	*scene.Scene
	mu       sync.Mutex
	next     string
	hangs    bool
	rotation int
}

func (g *source) answer(token string, hangs bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.next, g.hangs = token, hangs
}

func (g *source) print(command.Spec) (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.hangs {
		return "", &command.Error{Cause: "it did not finish, and was stopped", TimedOut: true}
	}
	return g.next, nil
}

func (g *source) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.hangs {
		scene.HangUp(w, r)
	}
	g.rotation++
	access := g.next
	if r.PostForm.Get("client_id") == "app" { // an oidc user takes the ID token
		access = "made-up-access-token"
	}
	scene.Reply(http.StatusOK, fmt.Sprintf(`{"access_token": %q, "id_token": %q, "refresh_token": %q}`,
		access, g.next, scene.RefreshToken(g.rotation+1)))(w, r)
}

func (g *source) issuer() *scene.Issuer {
	issuer := g.NewIssuer()
	issuer.Handle("/token", g.ServeHTTP)
	return issuer
}

func (g *source) logInToGoogle() {
	google := httptest.NewServer(g)
	g.T.Cleanup(google.Close)
	g.LogInToGoogle(google.URL)
}

// renewers each set a project up whose user dev has a token, and is renewed from the source.
var renewers = map[string]func(g *source, token string){
	"terraform": func(g *source, token string) {
		g.Apply(token)
		g.Terraform.Mints = g.print
	},
	"Google's provider": func(g *source, token string) {
		g.Terraform.Source = scene.GKE
		g.Apply(token)
		g.logInToGoogle()
	},
	"AWS's provider": func(g *source, token string) {
		g.Terraform.Source = scene.EKS
		g.Apply(token)
		g.SignWith(g.print)
		g.Terraform.Mints = g.print // an empty answer leaves it to the plan
	},
	"a command that prints": func(g *source, token string) {
		g.WriteToken(token)
		g.RenewWith(g.print)
	},
	"a command that writes": func(g *source, token string) {
		g.WriteToken(token)
		g.RenewWith(func(spec command.Spec) (string, error) {
			next, err := g.print(spec)
			if err == nil {
				g.WriteToken(next)
			}
			return "", err
		})
	},
	"google": func(g *source, token string) {
		g.WriteToken(token)
		g.logInToGoogle()
		g.Write("unwilt.yaml", "renew: [{user: dev, google: {}}]")
	},
	"oauth2": func(g *source, token string) {
		issuer := g.issuer()
		g.WriteToken(token)
		g.Write("ca.pem", issuer.CA)
		g.Setenv("SECRET", "made-up-secret")
		g.Write("unwilt.yaml", fmt.Sprintf(
			"renew: [{user: dev, oauth2: {issuer: %q, clientID: app, clientSecretEnv: SECRET, caFile: ca.pem}}]", issuer.URL))
	},
	"oidc": func(g *source, token string) { g.WriteUser(g.issuer().User(token, scene.RefreshToken(1))) },
}

// badAnswers each return a token that must not be used. n makes it a new one.
var badAnswers = map[string]func(s *scene.Scene, n int) string{
	"nothing":  func(*scene.Scene, int) string { return "" },
	"null":     func(*scene.Scene, int) string { return "null" },
	"an error": func(*scene.Scene, int) string { return "try again later" },
	"junk":     func(s *scene.Scene, n int) string { return rejected(s, fmt.Sprint("junk-0123456789-", n)) },
	"expired":  func(s *scene.Scene, _ int) string { return s.Token(scene.Dead) },
	"revoked":  func(s *scene.Scene, _ int) string { return rejected(s, s.Token(0)) },
	"another user's, by its own word": func(s *scene.Scene, _ int) string {
		return named(s, s.TokenOf("you", 0), "you")
	},
	"another user's, by the cluster's": func(s *scene.Scene, n int) string {
		return named(s, fmt.Sprint("ya29.someone-else-", n), "you")
	},
	"another account's": func(s *scene.Scene, n int) string {
		claims := fmt.Sprintf(`{"iss":"prod","sub":"me","jti":"%d","exp":%d}`, n, s.Now().Add(2*time.Hour).Unix())
		return named(s, "e30."+base64.RawURLEncoding.EncodeToString([]byte(claims))+".c2ln", "prod:me")
	},
	"a hang": func(s *scene.Scene, _ int) string { return s.Token(0) },
}

func rejected(s *scene.Scene, token string) string {
	s.Cluster.Reject(token)
	return token
}

func named(s *scene.Scene, token, user string) string {
	s.Cluster.Name(token, user)
	return token
}

// longAgo puts a scene's clock behind the real one, by which the files that unwilt writes are dated. An opaque token is
// then as old as the scene's clock says.
const longAgo = -48 * time.Hour

// fixAsPerson is `unwilt fix`.
func fixAsPerson(s *scene.Scene, accept diagnose.Acceptance) loop.Answer {
	return s.Ask(loop.Request{Wants: loop.All, Ask: diagnose.Ask{Anew: true, ByPerson: true, Accept: accept}})
}

func TestNoBadAnswerOfAnyRenewerCostsATokenThatWorks(t *testing.T) {
	t.Parallel()
	scene.Table(t, renewers, func(t *testing.T, s *scene.Scene, setUp func(*source, string)) {
		random, g := rand.New(rand.NewPCG(seed.Value(t), uint64(len(t.Name())))), &source{Scene: s}
		good := func(n int) string {
			return []string{s.Token(0), fmt.Sprint("ya29.mine-0123456789-", n)}[random.IntN(2)]
		}
		s.Wait(longAgo)
		setUp(g, good(0))
		var names []string
		for name := range badAnswers {
			names = append(names, name)
		}
		slices.Sort(names)
		random.Shuffle(len(names), func(a, b int) { names[a], names[b] = names[b], names[a] })
		for n, name := range names {
			s.Wait(scene.Due)
			works, down := s.InFile(), random.IntN(4) == 0
			s.Cluster.SetDown(down)
			g.answer(badAnswers[name](s, n), name == "a hang")
			answer := fixAsPerson(s, diagnose.Acceptance{})
			if s.InFile() != works || answer.Report.Verdict == report.VerdictOK {
				t.Fatalf("after %s (cluster down: %t), the verdict is %s, with %+v", name, down, answer.Report.Verdict, answer.Report.Repairs)
			}
			if oidc := s.User("dev").OIDC; oidc != nil && oidc.RefreshToken.Reveal() != scene.RefreshToken(g.rotation+1) {
				t.Fatalf("after %s, the file has a refresh token that is spent", name)
			}
			s.Cluster.SetDown(false)
			g.answer(good(n+1), false)
			if answer := fixAsPerson(s, diagnose.Acceptance{}); s.InFile() != g.next || answer.Report.Verdict != report.VerdictOK {
				t.Fatalf("a good answer after %s is not taken: %+v", name, answer.Report.Findings)
			}
		}
	})
}

func TestAChangeOfUserTakesOneCommand(t *testing.T) {
	t.Parallel()
	scene.Table(t, renewers, func(t *testing.T, s *scene.Scene, setUp func(*source, string)) {
		g := &source{Scene: s}
		s.Wait(longAgo)
		setUp(g, named(s, "ya29.a-viewer-0123456789", "viewer"))
		s.Fix()
		s.Wait(scene.Dead)
		s.Cluster.Reject(s.InFile())
		g.answer("ya29.my-own-0123456789", false)
		s.Fix()
		s.Expect("credential.other-identity/error ->", "is for me, and the present one for viewer", report.AcceptIdentityCommand)
		answer := fixAsPerson(s, diagnose.Accepting(s.Memory()))
		if s.InFile() != g.next || !strings.Contains(answer.Report.Repairs[0].Message, "now for me, and no longer for viewer") {
			t.Fatalf("got %+v", answer.Report)
		}
		s.Wait(scene.Due)
		g.answer("ya29.my-next-0123456789", false)
		s.Fix()
		s.Expect("->")
	})
}

func TestAcceptingOneUserAcceptsNoOther(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	dev, ops := s.Token(scene.Due), s.Token(0)
	s.Write(scene.File, s.Cluster.Kubeconfig(scene.Bearer(dev), scene.Bearer(ops)))
	s.Write("unwilt.yaml", "renew: [{user: dev, command: [next]}, {user: ops, command: [next]}]")
	s.Programs["next"] = scene.Prints(s.TokenOf("you", 0))
	s.Options.Findings = true
	s.Fix()
	fixAsPerson(s, diagnose.Accepting(s.Memory()))
	if s.InFile() == dev || s.User("ops").Credential.Token.Reveal() != ops {
		t.Errorf("got\n%s", s.Read(scene.File))
	}
}

func TestWhoIsTheSameUser(t *testing.T) {
	t.Parallel()
	type users struct {
		source   scene.Source
		was, now string
		same     bool
	}
	const role, account = "arn:aws:sts::111122223333:assumed-role/", "system:serviceaccount:"
	vault := scene.Source{Type: "vault_kubernetes_service_account_token", Attributes: `{"service_account_token": TOKEN}`}
	scene.Table(t, map[string]users{
		"a role in a new session":             {was: role + "dev/1", now: role + "dev/2", same: true},
		"another role":                        {was: role + "dev/1", now: role + "admin/1"},
		"Vault's next account":                {was: account + "a:v-token-dev-1798761600-abc", now: account + "a:v-token-dev-1798762800-xyz", same: true},
		"Vault's account of another role":     {was: account + "a:v-token-dev-1798761600-abc", now: account + "a:v-token-ops-1798762800-xyz"},
		"Vault's, by a template of one's own": {vault, account + "a:ci-1", account + "a:ci-2", true},
		"Vault's in another namespace":        {vault, account + "a:ci-1", account + "b:ci-2", false},
		"any two accounts of a namespace":     {was: account + "a:ci-1", now: account + "a:ci-2"},
	}, func(t *testing.T, s *scene.Scene, c users) {
		s.Terraform.Source = c.source
		s.Apply(named(s, s.TokenOf(c.was, scene.Due), c.was))
		next := named(s, s.TokenOf(c.now, 0), c.now)
		s.Terraform.Mints = scene.Prints(next)
		if s.Fix(); (s.InFile() == next) != c.same {
			t.Errorf("got %s", s.Pass().Text())
		}
	})
}

func TestWhileTheClusterIsDown(t *testing.T) {
	t.Parallel()
	type outage struct {
		opaque, seen, replacedAtEnd bool
	}
	scene.Table(t, map[string]outage{
		"a token that names the same user is taken when the old one ends": {seen: true, replacedAtEnd: true},
		"so is any, if nobody knows whose the old one was":                {opaque: true, replacedAtEnd: true},
		"one that may be another user's waits for the cluster":            {opaque: true, seen: true},
	}, func(t *testing.T, s *scene.Scene, c outage) {
		s.Wait(longAgo)
		old, mints := s.Token(0), 0
		if c.opaque {
			old = "ya29.old-0123456789"
		}
		s.WriteToken(old)
		s.RenewWith(func(command.Spec) (string, error) {
			if mints++; c.opaque {
				return fmt.Sprint("ya29.new-0123456789-", mints), nil
			}
			return s.Token(0), nil
		})
		s.Cluster.SetDown(!c.seen)
		s.Fix()
		s.Cluster.SetDown(true)
		s.Wait(scene.Due)
		for range 10 {
			s.Fix()
			s.Wait(time.Minute)
		}
		if s.InFile() != old || mints != 1 {
			t.Fatalf("%d tokens were got, and the one that works is kept: %t", mints, s.InFile() == old)
		}
		s.Wait(10 * time.Minute)
		if events := s.Fix(); (s.InFile() != old) != c.replacedAtEnd || c.replacedAtEnd && !strings.Contains(events[0].Message, "not been tried") {
			t.Fatalf("got %+v", events)
		}
		s.Cluster.SetDown(false)
		s.Wait(2 * time.Minute)
		s.Fix()
		s.Expect("->")
	})
}

func TestATokenFromTheEnvironmentIsNamed(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Terraform.Source = scene.GKE
	s.Apply(s.Token(scene.Due))
	s.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", rejected(s, "ya29.from-yesterday-0123456789"))
	s.Fix()
	s.Expect("credential.renewal-failed/warning ->", "rejects the new token", "the value of GOOGLE_OAUTH_ACCESS_TOKEN")
}

func TestATokenInStateIsTriedBeforeItIsCopied(t *testing.T) {
	t.Parallel()
	type inState struct {
		given func(s *scene.Scene, token string) string
		want  string
	}
	scene.Table(t, map[string]inState{
		"one that is revoked":   {rejected, "->"},
		"one of another user's": {func(s *scene.Scene, token string) string { return named(s, token, "you") }, "credential.other-identity/warning ->"},
	}, func(t *testing.T, s *scene.Scene, c inState) {
		own := s.Token(scene.Fresh)
		s.Apply(c.given(s, s.Token(0)))
		s.WriteToken(own)
		s.Fix()
		if s.Expect(c.want); s.InFile() != own {
			t.Error("it was copied")
		}
	})
}

func TestNothingIsCopiedFromAStateThatHasBeenRolledBack(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Apply(s.Token(0))
	backup := s.Read(scene.State)
	s.Fix()
	s.Cluster = scene.NewCluster(t)
	s.Apply(s.Token(0))
	s.Fix()
	rebuilt := s.Read(scene.File)
	s.Remove(scene.State)
	s.Fix()
	s.Write(scene.State, backup)
	s.Fix()
	if s.Expect("state.rolled-back/error ->", "terraform plan"); s.Read(scene.File) != rebuilt {
		t.Fatal("the destroyed cluster was written over the working one")
	}
	s.Start()
	s.Wait(scene.Due)
	s.Fix()
	if s.Expect("state.rolled-back/error ->"); !strings.Contains(s.Read(scene.File), s.Cluster.URL) || s.Read(scene.File) == rebuilt {
		t.Fatal("the token was not renewed in place")
	}
	s.Apply(s.Token(0))
	s.Expect("->")
}
