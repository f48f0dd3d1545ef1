package e2e

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// newOIDCProject has no unwilt.yaml: its user has auth-provider oidc and a single-use refresh token.
func newOIDCProject(t *testing.T, token rig.Token) commandProject {
	t.Helper()
	p := newCommandProject(t, token)
	p.Remove("unwilt.yaml")
	p.Write(homeKubeconfig, p.cluster.Kubeconfig("dev", p.client.OIDCUser(p.client.Mint(token), p.client.RefreshToken())))
	return p
}

func (p commandProject) refreshTokenIn(path string) string {
	return regexp.MustCompile(`refresh-[A-Z2-7]{20,}`).FindString(p.Read(path))
}

// wantSpent checks how many refresh tokens were spent, that none was tried twice, and that the files have the last.
func (p commandProject) wantSpent(count int, files ...string) {
	p.t.Helper()
	if counts := p.client.Counts(); counts.Spends != count || counts.Reuses != 0 {
		p.t.Errorf("want %d spent and none reused, got %+v", count, counts)
	}
	for _, file := range files {
		if !p.client.Unspent(p.refreshTokenIn(file)) || p.cluster.WhoIs(p.t, p.TokenIn(file, "dev")) != rig.DefaultSubject {
			p.t.Errorf("%s has a spent refresh token, or a dead ID token", file)
		}
	}
}

func TestOIDCRefreshTokenIsRotatedAndSaved(t *testing.T) {
	t.Parallel()
	p := newOIDCProject(t, rig.Expired)
	p.fixBy(report.ByOIDC)
	p.Edit(homeKubeconfig, p.TokenIn(homeKubeconfig, "dev"), p.client.Mint(rig.Expired))
	p.fixBy(report.ByOIDC)
	p.wantSpent(2, homeKubeconfig)

	var homes []string
	for path, content := range p.Files(p.StateHome) {
		if !strings.Contains(content, p.refreshTokenIn(homeKubeconfig)) {
			continue
		}
		homes = append(homes, path)
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || !strings.Contains(path, "/secrets/") {
			t.Errorf("the refresh token is in %s (%v, %v)", path, info, err)
		}
	}
	if len(homes) != 1 {
		t.Errorf("the refresh token is saved in %v", homes)
	}
}

func TestConcurrentCallersSpendARefreshTokenOnce(t *testing.T) {
	t.Parallel()
	p := newOIDCProject(t, rig.Expired)
	release := p.client.Hold()
	var fixes, plugins []*rig.Process
	for range 10 {
		fixes, plugins = append(fixes, p.Start("unwilt", "fix")), append(plugins, p.Start("unwilt", "credential"))
	}
	rig.Eventually(t, "the first request", func() bool { return p.client.Counts().Requests > 0 })
	p.Report("status") // started last, so by its end the others are at the lock
	release()
	for i := range fixes {
		fixes[i].Wait().OK()
		if parseExecAnswer(t, plugins[i].Wait().OK().Stdout).Status.Token != p.TokenIn(homeKubeconfig, "dev") {
			t.Error("a caller got another token than the file has")
		}
	}
	p.wantSpent(1, homeKubeconfig)
	if renewed := p.Timeline(report.CredentialRenewed); len(renewed) != 1 {
		t.Errorf("the timeline has the renewals %+v", renewed)
	}
}

func TestConcurrentProjectsSpendARefreshTokenOnce(t *testing.T) {
	t.Parallel()
	p := newOIDCProject(t, rig.Expired)
	release := p.client.Hold()
	var fixes []*rig.Process
	for _, project := range []string{"~/a", "~/b", "~/c"} {
		p.Write(project+"/unwilt.yaml", "")
		fixes = append(fixes, p.In(project).Start("unwilt", "fix"))
	}
	rig.Eventually(t, "the first request", func() bool { return p.client.Counts().Requests > 0 })
	p.Report("status")
	release()
	for _, fix := range fixes {
		fix.Wait().OK()
	}
	p.wantSpent(1, homeKubeconfig)
}

func TestRestoredRefreshTokenIsNotSpentAgain(t *testing.T) {
	t.Parallel()
	p := newOIDCProject(t, rig.Expired)
	backup, spent := p.Read(homeKubeconfig), p.refreshTokenIn(homeKubeconfig)
	p.fixBy(report.ByOIDC)

	p.Edit(homeKubeconfig, p.refreshTokenIn(homeKubeconfig), spent)
	wantJust(t, p.Report("status"), report.KubeconfigStale, report.Warning, "spent")
	wantQuiet(t, p.Report("fix"))
	p.wantSpent(1, homeKubeconfig)

	p.Write(homeKubeconfig, backup)
	wantQuiet(t, p.Report("fix"))
	p.wantSpent(2, homeKubeconfig)

	p.Write(homeKubeconfig, backup)
	askForCredential(t, p.Sandbox)
	p.wantSpent(3, homeKubeconfig)
}

func TestTwoFilesShareOneRefreshToken(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"both in use":    "kubeconfigs: [~/.kube/config, copy.yaml]\n",
		"one not in use": "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newOIDCProject(t, rig.Expired)
			p.Write("unwilt.yaml", config)
			copied := p.Write("copy.yaml", p.Read(homeKubeconfig))
			if config == "" {
				p.Env["KUBECONFIG"] = p.Path(homeKubeconfig) + ":" + copied
			}
			wantQuiet(t, p.Report("fix"))
			p.wantSpent(1, homeKubeconfig, copied)
		})
	}
}

func TestRefreshTokenSurvivesAnInterruptedRenewal(t *testing.T) {
	t.Parallel()
	p := newOIDCProject(t, rig.Expired)
	release := p.client.Hold()
	fix := p.Start("unwilt", "fix")
	rig.Eventually(t, "the request", func() bool { return p.client.Counts().Requests > 0 })
	fix.Signal(syscall.SIGTERM)
	p.Report("status") // time for the signal to arrive
	release()
	fix.Wait()
	wantQuiet(t, p.Report("fix"))
	p.wantSpent(1, homeKubeconfig)
}

func TestRefreshTokenSurvivesAnotherWriter(t *testing.T) {
	t.Parallel()
	p := newOIDCProject(t, rig.Expired)
	release := p.client.Hold()
	fix := p.Start("unwilt", "fix")
	rig.Eventually(t, "the request", func() bool { return p.client.Counts().Requests > 0 })
	p.Kubectl("config", "set-context", "--current", "--namespace", "shop").OK()
	release()
	fix.Wait().OK()
	p.wantSpent(1, homeKubeconfig)
	if !strings.Contains(p.Read(homeKubeconfig), "namespace: shop") {
		t.Error("kubectl's change was lost")
	}
}

func TestOIDCTellsALoginThatRanOutFromAnIssuerThatIsDown(t *testing.T) {
	t.Parallel()
	p := newOIDCProject(t, rig.Expired)
	before := p.Read(homeKubeconfig)
	p.client.SetDown(true)
	if f := wantJust(t, p.Report("fix"), report.CredentialRenewalFailed, report.Error, "is down"); strings.Contains(f.Message, "The next try") {
		t.Error("it promises a next try, with no service to make one")
	}
	p.client.SetDown(false)
	p.client.SetInvalidGrant(true)
	wantJust(t, p.Report("fix"), report.CredentialLoginNeeded, report.Error, "Run: unwilt login dev")
	if p.Read(homeKubeconfig) != before {
		t.Error("a failed renewal changed the file")
	}

	p.client.SetInvalidGrant(false)
	service := p.Watch("--observe")
	login := p.Start("unwilt", "login", "dev")
	p.client.Approve()
	login.Wait().OK()
	p.wantSpent(0, homeKubeconfig)
	wantQuiet(t, service.Report())
}
