package e2e

import (
	"encoding/base64"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

func TestEKSTokenLivesFifteenMinutes(t *testing.T) {
	t.Parallel()
	s, cluster := rig.New(t), rig.SharedCluster(t)
	signed := func(ago time.Duration) report.Report {
		at := time.Now().Add(-ago).UTC().Truncate(time.Second)
		request := "https://sts.example.com/?Action=GetCallerIdentity&X-Amz-Date=" + at.Format("20060102T150405Z") + "&X-Amz-Expires=60&X-Amz-Signature=planted"
		s.Write(homeKubeconfig, cluster.Kubeconfig("dev", "token: k8s-aws-v1."+base64.RawURLEncoding.EncodeToString([]byte(request))))
		r := s.Report("status")
		if c := r.Credentials[0]; c.Kind != report.EKS || c.Expiry != report.Exact || !c.ExpiresAt.Equal(at.Add(15*time.Minute)) {
			t.Errorf("signed at %s, it is %+v", at, c)
		}
		return r
	}
	wantQuiet(t, signed(5*time.Minute))
	wantJust(t, signed(16*time.Minute), report.CredentialExpired, report.Error, "expired")
}

func TestRejectedTokenIsRenewedThoughItsExpiryIsAWeekAway(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{Lifetime: 7 * 24 * time.Hour, Forged: true})
	wantQuiet(t, p.Report("status"))
	p.fixBy(report.ByCommand)
	if renewed := p.Timeline(report.CredentialRenewed); renewed[0].Code != report.CredentialRejected {
		t.Errorf("the renewal's cause is %+v", renewed[0])
	}
}

func TestCredentialThatStartsInTwoHoursIsClockSkew(t *testing.T) {
	t.Parallel()
	early := rig.Token{Age: -2 * time.Hour}
	for _, kind := range []string{"token", "certificate"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			p := newCommandProject(t, early)
			if kind == "certificate" {
				p.Write(homeKubeconfig, p.cluster.Kubeconfig("dev", p.cluster.CA.ClientCert(early).User()))
			}
			p.client.Issue(early)
			wantJust(t, p.Report("fix"), report.ClockSkew, report.Error, kind, "Set the clock")
			p.seePasses(p.Watch())
			if mints := p.client.Counts().Mints; mints > 0 {
				t.Errorf("it was renewed %d times", mints)
			}
		})
	}
}

// SIGSTOP and SIGCONT stand in for sleep. Unlike sleep, they leave the monotonic clock running; the watcher's
// own tests cover the jump.
func TestTokenThatRanOutDuringSleepIsRenewedOnWaking(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	service := p.Watch()
	p.client.SetDown(true) // in case the machine is so slow that the token falls due before the stop
	token := p.setToken(rig.Token{Lifetime: 6 * time.Second})
	var expiresAt time.Time
	rig.Eventually(t, "the service to see the token", func() bool {
		for _, c := range service.Report().Credentials {
			expiresAt = c.ExpiresAt
		}
		return time.Until(expiresAt) < time.Minute
	})
	service.Signal(syscall.SIGSTOP)
	t.Cleanup(func() { service.Signal(syscall.SIGCONT) })
	rig.Eventually(t, "the token's end", func() bool { return time.Since(expiresAt) > time.Second })
	p.client.SetDown(false)
	if p.TokenIn(homeKubeconfig, "dev") != token {
		t.Fatal("it was renewed during the sleep")
	}
	service.Signal(syscall.SIGCONT)
	p.waitForRenewalOf(token)
}

func TestGoogleTokenWrittenEightHoursAgoHasExpired(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{Opaque: "ya29.", Age: 8 * time.Hour})
	written := time.Now().Add(-8 * time.Hour)
	if err := os.Chtimes(p.Path(homeKubeconfig), written, written); err != nil {
		t.Fatal(err)
	}
	wantJust(t, p.Report("status"), report.CredentialExpired, report.Error, "7 h")
	p.client.Issue(rig.Token{Opaque: "ya29."})
	if got := p.fixBy(report.ByCommand); got.Expiry != report.Estimated {
		t.Errorf("it is now %+v", got)
	}
}

// wantBackoff waits for three failed renewals, and checks that the waits between them grew.
func wantBackoff(t *testing.T, s *rig.Sandbox) {
	t.Helper()
	failures := s.WaitForEvents(report.RenewalFailed, 3)
	t.Log(failures[2].Message)
	if failures[1].Time.Sub(failures[0].Time) < 900*time.Millisecond || failures[2].Time.Sub(failures[1].Time) < 1500*time.Millisecond {
		t.Errorf("it did not back off: %+v", failures)
	}
}

func TestCloudLoginThatRanOutIsNamedAndBackedOff(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Token: rig.Expired})
	old := stack.CurrentToken()
	stack.Client.SetInvalidGrant(true)
	service := s.Watch()
	wantBackoff(t, s)
	if f := service.WaitForFinding(report.CredentialLoginNeeded); f.Command() != "gcloud auth application-default login" {
		t.Errorf("the advice is %q", f.Fix)
	}
	if resolved := s.Timeline(report.FindingResolved); len(resolved) > 0 {
		t.Errorf("nothing is mended yet, but the timeline has %+v", resolved)
	}
	stack.Client.SetInvalidGrant(false)
	stack.WaitForNewToken(old)
}

func TestEachCloudsWordsLeadToItsLoginCommand(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	for words, command := range map[string]string{
		"ERROR: (gcloud.auth.print-access-token) There was a problem refreshing your current auth tokens: Reauthentication failed.": "gcloud auth login",
		"Error when retrieving token from sso: Token has expired and refresh failed":                                                "aws sso login",
		"ERROR: AADSTS700082: The refresh token has expired due to inactivity.":                                                     "az login",
		"Error: GET /v2/kubernetes/clusters: 401 Unable to authenticate you":                                                        "doctl auth init",
	} {
		p.client.FailMint(words)
		if got := wantJust(t, p.Report("fix"), report.CredentialLoginNeeded, report.Error).Command(); got != command {
			t.Errorf("after %q it advises %q", words, got)
		}
	}
	p.Write("unwilt.yaml", p.Read("unwilt.yaml")+"    login: corp-login --team shop\n")
	wantJust(t, p.Report("fix"), report.CredentialLoginNeeded, report.Error, "Run: corp-login --team shop")
}

func TestUselessRenewalLeavesTheFileAlone(t *testing.T) {
	t.Parallel()
	due := rig.Token{Age: 50 * time.Minute}
	for name, row := range map[string]struct {
		has      rig.Token
		gives    func(c *rig.Client, has string) string
		severity report.Severity
	}{
		"an empty value":           {due, func(*rig.Client, string) string { return "" }, report.Warning},
		"the same dead token":      {rig.Expired, func(_ *rig.Client, has string) string { return has }, report.Error},
		"an older token":           {due, func(c *rig.Client, _ string) string { return c.Mint(rig.Token{Age: 55 * time.Minute}) }, report.Warning},
		"a word that is no token":  {due, func(*rig.Client, string) string { return "Done." }, report.Warning},
		"a token that has expired": {due, func(c *rig.Client, _ string) string { return c.Mint(rig.Expired) }, report.Warning},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newCommandProject(t, row.has)
			before := p.Read(homeKubeconfig)
			p.client.Repeat(row.gives(p.client, p.TokenIn(homeKubeconfig, "dev")))
			service := p.Watch()
			wantBackoff(t, p.Sandbox)
			wantJust(t, service.Report(), report.CredentialRenewalFailed, row.severity)
			service.Stop().OK()
			if mints, failures := p.client.Counts().Mints, len(p.Timeline(report.RenewalFailed)); mints > failures+1 || p.Read(homeKubeconfig) != before {
				t.Errorf("the file changed, or there were %d attempts for %d failures", mints, failures)
			}
		})
	}
}

func TestSameWorkingTokenIsAskedForAgainNearItsExpiry(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{Age: 45 * time.Minute})
	before := p.Read(homeKubeconfig)
	p.client.Repeat(p.TokenIn(homeKubeconfig, "dev"))
	service := p.Watch()
	p.WaitForEvents(report.RenewalDeferred, 1)
	p.seePasses(service)
	r := service.Report()
	wantJust(t, r, report.CredentialExpiring, report.Info)
	if left := r.Credentials[0].ExpiresAt.Sub(r.Credentials[0].NextRenewalAt); left <= 0 || left > 5*time.Minute {
		t.Errorf("the next try is %s before its end", left)
	}
	if mints := p.client.Counts().Mints; mints != 1 || p.Read(homeKubeconfig) != before {
		t.Errorf("the file changed, or there were %d attempts", mints)
	}
}

func TestIssuerWhoseTokensAreAllRejectedIsBackedOff(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{Forged: true})
	p.client.Issue(rig.Token{Forged: true})
	p.Watch()
	renewals := p.WaitForEvents(report.RenewalFailed, 3)
	if took := renewals[2].Time.Sub(renewals[0].Time); took < 2400*time.Millisecond {
		t.Errorf("three renewals in %s", took)
	}
	p.client.Issue(rig.Token{})
	rig.Eventually(t, "a token that works", func() bool { return p.cluster.WhoIs(t, p.TokenIn(homeKubeconfig, "dev")) != "" })
}

func TestTwoMinuteOutageOfTheIssuer(t *testing.T) {
	rig.OnlyIfLong(t)
	const outage = 2 * time.Minute
	p := newOIDCProject(t, rig.Token{})
	front, service := newAPIFront(t, p.cluster), p.Watch()
	p.client.SetDown(true)
	// Due at once, and good until a little after the outage, so nothing slow may come between this and the timer.
	old := p.client.Mint(rig.Token{Lifetime: 10 * time.Minute, Age: 10*time.Minute - outage - 20*time.Second})
	p.Write(homeKubeconfig, front.Kubeconfig("dev", p.client.OIDCUser(old, p.refreshTokenIn(homeKubeconfig))))
	attempts := make(chan int, 1)
	time.AfterFunc(outage, func() {
		attempts <- p.client.Counts().Requests
		p.client.SetDown(false)
	})
	service.WaitForFinding(report.CredentialRenewalFailed)
	wantJust(t, service.Report(), report.CredentialRenewalFailed, report.Warning, "is down", "next try")
	if askForCredential(t, p.Sandbox).Status.Token != old {
		t.Error("the token that still works is not served")
	}

	t.Parallel() // only now, so that the outage passes while other tests run
	// Waits of 1, 2, 4, ... s give seven or eight attempts.
	count := <-attempts
	t.Logf("%d attempts", count)
	if count < 5 || count > 9 {
		t.Errorf("%d attempts in %s", count, outage)
	}
	p.waitForRenewalOf(old)
	p.wantSpent(1, homeKubeconfig)
	rig.Eventually(t, "the finding to go", func() bool { return len(service.Report().Findings) == 0 })
	if probes := front.reviewsOf(old); len(probes) < 2 || len(probes) > 4 {
		t.Errorf("want about a probe a minute, got %v", probes)
	}
}
