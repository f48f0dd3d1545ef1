package sidecar_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/sidecar"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/daemon"
)

func TestAFixIsMadeInItsCallersShell(t *testing.T) {
	withAndWithoutService(t, func(s *stage, start func()) {
		s.WriteToken(s.Token(scene.Dead))
		s.RenewWith(func(spec command.Spec) (string, error) {
			if !slices.Contains(spec.Env, "PROFILE=\xffmine") {
				return scene.Fails("no profile")(spec)
			}
			return s.Token(0), nil
		})
		start()
		if dry := s.check(s.client(), sidecar.DryRun); len(dry.Repairs) != 1 || len(s.Runs("mint")) > 0 {
			s.T.Errorf("a dry run gave %+v", dry.Repairs)
		}
		s.wantCodes(s.check(s.client(), sidecar.Doctor), report.CredentialExpired)
		s.wantCodes(s.check(s.client(), sidecar.Plugins), report.CredentialExpired)
		s.wantCodes(s.check(s.client(), sidecar.Renew), report.CredentialRenewalFailed)
		if fixed := s.check(s.client("PROFILE=\xffmine"), sidecar.Fix); len(fixed.Repairs) != 1 || fixed.Dashboard != s.url {
			s.T.Errorf("fix gave %+v", fixed)
		}
		s.wantCodes(s.status(sidecar.Current))
	})
}

func TestFixCoversTheServicesKubeconfigAndItsOwn(t *testing.T) {
	s := newStage(t)
	s.WriteToken(s.Token(scene.Dead))
	s.Write("other.yaml", s.Cluster.Kubeconfig(scene.Bearer(s.Token(scene.Dead))))
	s.watch(sidecar.Flags{})
	s.wantCodes(s.check(s.client("KUBECONFIG=other.yaml"), sidecar.Fix), report.CredentialExpired, report.CredentialExpired)
	s.wantCodes(s.status(sidecar.Settled), report.CredentialExpired)
}

func TestManyClientsCostOneRenewal(t *testing.T) {
	withAndWithoutService(t, func(s *stage, start func()) {
		s.WriteToken(s.Token(scene.Dead))
		renewed := s.Token(0)
		s.RenewWith(scene.Prints(renewed))
		start()
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				if granted, err := s.credential(s.T.Context()); err != nil || granted.Token.Reveal() != renewed {
					s.T.Errorf("a client got %+v and %v", granted, err)
				}
			})
		}
		clients.Wait()
		if runs := len(s.Runs("mint")); runs != 1 {
			s.T.Errorf("there were %d renewals", runs)
		}
	})
}

func TestAClientNeedNotNameItsContext(t *testing.T) {
	s := newStage(t)
	token := s.Token(0)
	s.Write(scene.File, s.Cluster.Kubeconfig(scene.Bearer(token), "exec: {apiVersion: client.authentication.k8s.io/v1, command: sh}"))
	if granted, err := s.client().Credential(t.Context(), sidecar.Wish{}); err != nil || granted.Credential().Token.Reveal() != token {
		t.Errorf("the one in use gives %+v and %v", granted, err)
	}
	granted, err := s.client().Credential(t.Context(), sidecar.Wish{Request: lease.Request{Files: []string{s.Path(scene.File)}, User: "ops"}})
	if err != nil || !slices.Equal(granted.PluginArgs, []string{"sh"}) {
		t.Errorf("the other gives %+v and %v", granted, err)
	}
	_, err = s.client().Credential(t.Context(), sidecar.Wish{Request: lease.Request{User: "nobody"}})
	s.Fails(err, "no context matches")
}

// hang has renewals wait until their context ends. started gets a value as each begins.
func (s *stage) hang() (started, ended chan struct{}, release func()) {
	started, ended, released := make(chan struct{}, 9), make(chan struct{}, 9), make(chan struct{})
	s.RenewWith(nil)
	s.Project.Run = func(ctx context.Context, _ command.Spec) ([]byte, error) {
		started <- struct{}{}
		select {
		case <-released:
			return []byte(s.Token(0)), nil
		case <-ctx.Done():
			ended <- struct{}{}
			return nil, ctx.Err()
		}
	}
	return started, ended, func() { close(released) }
}

func TestAClientThatLeavesEndsItsProgram(t *testing.T) {
	withAndWithoutService(t, func(s *stage, start func()) {
		s.WriteToken(s.Token(scene.Dead))
		started, ended, _ := s.hang()
		start()
		ctx, leave := context.WithCancel(s.T.Context())
		go func() {
			<-started
			leave()
		}()
		if _, err := s.credential(ctx); !errors.Is(err, context.Canceled) {
			s.T.Errorf("got %v", err)
		}
		<-ended
		s.wantCodes(s.status(sidecar.Settled), report.CredentialExpired) // and no failure of the renewal
	})
}

func TestAClientWhoseOwnerStopsBecomesTheOwner(t *testing.T) {
	s := newStage(t)
	s.WriteToken(s.Token(scene.Dead))
	started, _, release := s.hang()
	stop := s.watch(sidecar.Flags{Observe: true})
	go func() {
		<-started
		stop()
		release()
	}()
	s.wantCodes(s.check(s.client(), sidecar.Fix))
}

func TestACommandThatIsTheOwnerServesOthers(t *testing.T) {
	s := newStage(t)
	s.WriteToken(s.Token(scene.Dead))
	started, _, release := s.hang()
	s.Write("unwilt.yaml", s.Read("unwilt.yaml")+"gateway: true\n")
	go func() {
		defer release()
		<-started
		if err := s.client().AwaitRoutes(t.Context()); !errors.Is(err, daemon.ErrGone) {
			t.Errorf("it passes for a service: %v", err)
		}
		err := errors.Join(
			s.client().SetPause(t.Context(), &report.Pause{}), s.client(command.NestedVariable+"=1").AwaitRoutes(t.Context()))
		if err != nil {
			t.Error(err)
		}
	}()
	if fixed := s.check(s.client(), sidecar.Fix); fixed.Pause == nil || !fixed.Healthy {
		t.Errorf("fix gave %+v", fixed)
	}
}

func TestAPauseIsSeenAtOnceAndOutlivesItsOwner(t *testing.T) {
	withAndWithoutService(t, func(s *stage, start func()) {
		start()
		for _, wanted := range []*report.Pause{{}, nil, {Until: time.Now().Add(time.Hour)}} {
			s.Must(s.client().SetPause(s.T.Context(), wanted))
			if got := s.status(sidecar.Glance).Pause; (got == nil) != (wanted == nil) {
				s.T.Errorf("after %v, the pause is %v", wanted, got)
			}
		}
		s.Must(s.client().SetPause(s.T.Context(), &report.Pause{Until: time.Now()}))
		if got := s.check(s.client(), sidecar.Fix).Pause; got != nil {
			s.T.Errorf("one that is over holds: %v", got)
		}
	})
}

func TestAResumeThatCannotBeSavedHoldsOnlyInTheService(t *testing.T) {
	s := newStage(t)
	s.Write(s.Project.State.Pause()+"/in the way", "")
	s.Fails(s.client().SetPause(t.Context(), nil), "cannot write")
	s.watch(sidecar.Flags{})
	s.Must(s.client().SetPause(t.Context(), nil))
	r := s.status(sidecar.Current)
	if s.wantCodes(r, report.ServiceStorage); r.Pause != nil {
		t.Error("it does not hold")
	}
}

func TestTheLiveKubeconfigIsWrittenByTheOwner(t *testing.T) {
	withAndWithoutService(t, func(s *stage, start func()) {
		start()
		live, err := s.client().WriteLive(s.T.Context())
		if err != nil || len(live.Notes) != 1 || !strings.Contains(live.Notes[0], "no context yet") {
			s.T.Errorf("with no context: %+v, %v", live, err)
		}
		s.WriteToken(s.Token(0))
		if live, err = s.client().WriteLive(s.T.Context()); err != nil || !strings.Contains(s.Read(live.Path), "name: dev") {
			s.T.Errorf("with one: %+v, %v", live, err)
		}
	})
}

func TestALoginInATerminalIsShownAndKeptByTheOwner(t *testing.T) {
	withAndWithoutService(t, func(s *stage, start func()) {
		issuer := s.NewIssuer()
		s.WriteUser(issuer.User(s.Token(scene.Dead), "spent"))
		start()
		done, err := s.client().LogIn(s.T.Context(), scene.ID, func(login report.Login) {
			if shown := s.status(sidecar.Current).Credentials[0].Login; s.url != "" && (shown == nil || shown.Code != login.Code) {
				s.T.Errorf("the service shows %+v", shown)
			}
		})
		if err != nil || !strings.Contains(done, "Logged user dev in") || s.User("dev").OIDC.RefreshToken.Reveal() != scene.RefreshToken(2) {
			s.T.Errorf("got %q and %v", done, err)
		}
		rig.Eventually(s.T, "the code to go", func() bool { return s.status(sidecar.Settled).Credentials[0].Login == nil })

		issuer.Handle("/device", scene.Reply(400, `{"error": "invalid_client"}`))
		_, err = s.client().LogIn(s.T.Context(), scene.ID, nil)
		s.Fails(err, "invalid_client")
		if _, err := s.client().LogIn(s.T.Context(), "nobody", nil); !errors.Is(err, sidecar.ErrNoDeviceLogin) {
			s.T.Errorf("an unknown user gets %v", err)
		}
	})
}

func TestAServiceIsListedAndOneOfAnotherReleaseIsNamed(t *testing.T) {
	s := newStage(t)
	s.WriteToken(s.Token(0))
	if _, err := s.client().Dashboard(t.Context()); !errors.Is(err, daemon.ErrGone) || len(s.client().List(t.Context())) > 0 {
		t.Errorf("with no service: %v", err)
	}
	s.watch(sidecar.Flags{Poll: true})
	s.wantCodes(s.status(sidecar.Settled))
	want := sidecar.Listed{Project: s.Project.Paths.Project, Verdict: report.VerdictOK, Dashboard: s.url}
	if url, err := s.client().Dashboard(t.Context()); url != s.url || !slices.Equal(s.client().List(t.Context()), []sidecar.Listed{want}) {
		t.Errorf("the dashboard is %s (%v), and the list %+v", url, err, s.client().List(t.Context()))
	}
	if last := sidecar.LastSettings(s.Project); !last.Flags.Poll || last.URL != s.url {
		t.Errorf("the settings are %+v", last)
	}
	newer := s.client()
	newer.Version = "v2"
	r, err := newer.Status(t.Context(), sidecar.Current)
	s.Must(err)
	s.wantCodes(r, report.ServiceOutdated)
}

func TestRepairsGoOnWithNoStateFolder(t *testing.T) {
	s := newStage(t)
	s.WriteToken(s.Token(scene.Dead))
	s.RenewWith(scene.Prints(s.Token(0)))
	s.Remove(s.Project.State.Path)
	s.Write(s.Project.State.Path, "in the way")
	s.wantCodes(s.check(s.client(), sidecar.Fix), report.ServiceStorage)
}

func TestACheckNamesTheProvidersThatReadAKubeconfig(t *testing.T) {
	s := newStage(t)
	s.Apply(s.Token(0))
	s.Write("provider.tf", `provider "kubernetes" { config_path = "`+scene.File+`" }`)
	checked, err := s.client().Check(t.Context(), sidecar.Check{Work: sidecar.Doctor, Providers: true})
	if err != nil || len(checked.Providers) != 1 || !slices.Contains(checked.Providers[0].Files, scene.File) {
		t.Errorf("got %+v and %v", checked.Providers, err)
	}
}
