package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

const (
	liveKubeconfig = ".unwilt/kubeconfig"
	execV1         = "client.authentication.k8s.io/v1"
)

func writeLiveKubeconfig(s *rig.Sandbox) string {
	return strings.TrimSpace(s.Unwilt("kubeconfig").OK().Stdout)
}

func kubectlWhoAmI(s *rig.Sandbox, kubeconfig string, flags ...string) rig.Result {
	return s.Kubectl(append([]string{"--kubeconfig", s.Path(kubeconfig), "auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"}, flags...)...)
}

func wantKubectlUser(t *testing.T, s *rig.Sandbox, kubeconfig, want string, flags ...string) {
	t.Helper()
	if got := kubectlWhoAmI(s, kubeconfig, flags...).OK().Stdout; got != want {
		t.Errorf("with %s the server takes kubectl for %q, not %q", kubeconfig, got, want)
	}
}

type execAnswer struct {
	APIVersion, Kind string
	Status           struct {
		Token, ClientCertificateData, ClientKeyData string
		ExpirationTimestamp                         time.Time
	}
}

func parseExecAnswer(t *testing.T, printed string) (answer execAnswer) {
	t.Helper()
	if err := json.Unmarshal([]byte(printed), &answer); err != nil || answer.Kind != "ExecCredential" {
		t.Fatalf("not an ExecCredential (%v): %s", err, printed)
	}
	return answer
}

// askForCredential also checks the lease, which every answer must have.
func askForCredential(t *testing.T, s *rig.Sandbox) execAnswer {
	t.Helper()
	began := time.Now()
	answer := parseExecAnswer(t, s.Unwilt("credential").OK().Stdout)
	if until := answer.Status.ExpirationTimestamp; !until.After(began) || time.Until(until) > time.Minute {
		t.Errorf("asked at %s, the lease ends at %s", began, until)
	}
	return answer
}

func TestCredentialSpeaksTheClientsVersion(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	asking := func(version string) *rig.Sandbox {
		return p.With(fmt.Sprintf(`KUBERNETES_EXEC_INFO={"kind":"ExecCredential","apiVersion":%q,"spec":{"interactive":false}}`, version))
	}
	for _, version := range []string{execV1, execV1 + "beta1"} {
		if answer := askForCredential(t, asking(version)); answer.APIVersion != version || answer.Status.Token != p.TokenIn(homeKubeconfig, "dev") {
			t.Errorf("asked in %s, it answers %+v", version, answer)
		}
		user := fmt.Sprintf("exec: {apiVersion: %s, command: unwilt, args: [credential, --user, dev], interactiveMode: Never}", version)
		wantKubectlUser(t, p.Sandbox, p.Write("~/by-hand.yaml", p.cluster.Kubeconfig("dev", user)), rig.DefaultSubject)
	}
	if version := askForCredential(t, p.Sandbox).APIVersion; version != execV1 {
		t.Errorf("to a client that names no version, as Garden's, it answers in %s", version)
	}
	asking(execV1 + "alpha1").Unwilt("credential").Exits(2).Says("v1beta1")
	p.Unwilt("credential", "--context", "other").Exits(2).Says("context")
	if mints := p.client.Counts().Mints; mints != 0 {
		t.Errorf("a valid token was renewed %d times", mints)
	}
}

func TestLiveKubeconfigRenewsFromAnyFolder(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Script("mint.sh", "exec "+report.ShellWord(p.client.TokenCommand()[0])+" "+report.ShellWord(p.client.TokenCommand()[1]))
	p.renewWith("./mint.sh")
	live := writeLiveKubeconfig(p.Sandbox)
	p.setToken(rig.Expired)

	elsewhere := p.In("~").With("PATH=/usr/bin:/bin", "XDG_STATE_HOME="+p.Path("~/other-state"))
	wantKubectlUser(t, elsewhere, live, rig.DefaultSubject)
	if renewed := p.Timeline(report.CredentialRenewed); len(renewed) != 1 {
		t.Errorf("the project's timeline has the renewals %+v", renewed)
	}
	for _, name := range []string{".gitignore", ".gardenignore"} {
		if got := p.Read(".unwilt/" + name); got != "*\n" {
			t.Errorf("%s holds %q", name, got)
		}
	}
	wantNoneOf(t, "the live kubeconfig", p.Read(live), p.client.Secrets())
}

func TestLiveKubeconfigServesACertificate(t *testing.T) {
	t.Parallel()
	s, cluster := rig.New(t), rig.SharedCluster(t)
	pair := cluster.CA.ClientCert(rig.Token{Subject: "holder"})
	s.Write("~/.kube/dev.crt", pair.Cert)
	s.Write("~/.kube/dev.key", pair.Key)
	for _, user := range []string{pair.User(), "{client-certificate: dev.crt, client-key: dev.key}"} {
		s.Write(homeKubeconfig, cluster.Kubeconfig("dev", user))
		live := writeLiveKubeconfig(s)
		wantKubectlUser(t, s, live, "holder")
		if got := askForCredential(t, s).Status; got.ClientCertificateData != pair.Cert || got.ClientKeyData != pair.Key || got.Token != "" {
			t.Errorf("it answers %+v", got)
		}
		wantNoneOf(t, "the live kubeconfig", s.Read(live), []string{"client-key", "PRIVATE KEY"})
	}
}

func TestCredentialInsideARenewalNeitherRenewsNorWaits(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	fresh := p.client.Mint(rig.Token{})
	p.renewWith(p.Script("renew.sh", "echo ran >> runs\nunwilt credential > nested.json || exit\necho "+fresh))
	old := p.setToken(rig.Expired)

	if askForCredential(t, p.Sandbox).Status.Token != fresh {
		t.Error("the outer call did not give the new token")
	}
	if parseExecAnswer(t, p.Read("nested.json")).Status.Token != old || p.Read("runs") != "ran\n" {
		t.Errorf("the inner call did not give what the file had; the command's runs: %q", p.Read("runs"))
	}
}

func TestCredentialDoesNotWaitBehindAHungRenewal(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{Age: 50 * time.Minute})
	due := p.TokenIn(homeKubeconfig, "dev")
	release := p.client.Hold()
	p.Watch()
	rig.Eventually(t, "the renewal to hang", func() bool { return p.client.Counts().Mints == 1 })

	wantKubectlUser(t, p.Sandbox, writeLiveKubeconfig(p.Sandbox), rig.DefaultSubject)
	if askForCredential(t, p.Sandbox).Status.Token != due || p.client.Counts().Mints != 1 {
		t.Errorf("want the token that still works and no second renewal; got %+v", p.client.Counts())
	}
	release()
	p.waitForRenewalOf(due)
	if askForCredential(t, p.Sandbox).Status.Token == due {
		t.Error("it still gives the old token")
	}
}

func TestCredentialSaysWhyItHasNone(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Expired)
	live := writeLiveKubeconfig(p.Sandbox)
	p.client.FailMint("Error: the SSO session has expired")
	refusal := p.Unwilt("credential").Exits(2).Says("aws sso login")
	t.Log(refusal.Stderr)
	if refusal.Stdout != "" {
		t.Errorf("it printed %s", refusal.Stdout)
	}
	kubectlWhoAmI(p.Sandbox, live).Exits(1).Says("aws sso login")

	// Logging in changes no file that unwilt watches, and the client's next tries must find it out.
	p.client.FailMint("")
	rig.Eventually(t, "a credential", func() bool { return p.Unwilt("credential").Code == 0 })
}

func TestCredentialIsRefusedToAClientOfTheOldCluster(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	old := newAPIFront(t, p.cluster)
	p.Write(homeKubeconfig, old.Kubeconfig("dev", "token: "+p.client.Mint(rig.Token{})))
	live := writeLiveKubeconfig(p.Sandbox)
	wantKubectlUser(t, p.Sandbox, live, rig.DefaultSubject)

	forNewCluster := p.setToken(rig.Token{})
	kubectlWhoAmI(p.Sandbox, live).Exits(1).Says("another server or CA", "unwilt kubeconfig")
	if len(old.reviewsOf(forNewCluster)) > 0 {
		t.Error("the old cluster got the new one's token")
	}
	wantKubectlUser(t, p.Sandbox, writeLiveKubeconfig(p.Sandbox), rig.DefaultSubject)
}

func TestLiveKubeconfigKeepsAUsersOwnPlugin(t *testing.T) {
	t.Parallel()
	const password = "planted-plugin-password"
	for name, row := range map[string]struct{ settings, check string }{
		"as it is":                          {`args: [--cluster, dev]`, `[ "$2" = dev ]`},
		"without a secret in its variables": {`env: [{name: AWS_SECRET_ACCESS_KEY, value: ` + password + `}]`, `[ "$AWS_SECRET_ACCESS_KEY" = ` + password + ` ]`},
		"without a secret in its arguments": {`args: [--oidc-client-secret=` + password + `]`, `[ "$1" = --oidc-client-secret=` + password + ` ]`},
		"without a secret after a flag":     {`args: [--password, ` + password + `]`, `[ "$2" = ` + password + ` ]`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, cluster := rig.New(t), rig.SharedCluster(t)
			token := rig.NewClient(t).Mint(rig.Token{Subject: "plugged"})
			s.Script("~/.kube/plugin.sh", fmt.Sprintf("touch ~/ran\n%s || exit 1\n"+
				`echo '{"apiVersion":"%sbeta1","kind":"ExecCredential","status":{"token":"%s"}}'`, row.check, execV1, token))
			source := cluster.Kubeconfig("dev", fmt.Sprintf("exec: {apiVersion: %sbeta1, command: ./plugin.sh, %s}", execV1, row.settings))
			s.Write(homeKubeconfig, source)

			live := writeLiveKubeconfig(s)
			s.Unwilt("fix").OK()
			if s.Exists("~/ran") || s.Read(homeKubeconfig) != source {
				t.Error("the plugin was run unasked, or its kubeconfig was changed")
			}
			wantNoneOf(t, "the live kubeconfig", s.Read(live), []string{password, token})
			wantKubectlUser(t, s, live, "plugged")
		})
	}
}

func TestWatchKeepsTheLiveKubeconfigCurrent(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Env["UNWILT_KUBECONFIG"] = p.Path(liveKubeconfig)
	p.Watch()
	waitFor := func(text string) {
		t.Helper()
		rig.Eventually(t, text+" in the live kubeconfig", func() bool { return p.Exists(liveKubeconfig) && strings.Contains(p.Read(liveKubeconfig), text) })
	}
	waitFor(p.cluster.Server)

	moved := newAPIFront(t, p.cluster)
	p.Write(homeKubeconfig, moved.Kubeconfig("dev", "token: "+p.client.Mint(rig.Token{})))
	waitFor(moved.Server)
	wantKubectlUser(t, p.Sandbox, liveKubeconfig, rig.DefaultSubject)

	p.Kubectl("config", "set-context", "--current", "--namespace", "shop").OK()
	waitFor("namespace: shop")
	p.Remove(".unwilt")
	waitFor(moved.Server)
	if !p.Exists(".unwilt/.gitignore") {
		t.Error("the new folder does not ignore itself")
	}
}

func TestLiveKubeconfigMayBeTheShellsKubeconfig(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Env["KUBECONFIG"] = writeLiveKubeconfig(p.Sandbox)
	before := p.Read(liveKubeconfig)
	p.setToken(rig.Expired)
	p.fixBy(report.ByCommand)
	if p.Read(writeLiveKubeconfig(p.Sandbox)) != before {
		t.Errorf("it is now:\n%s", p.Read(liveKubeconfig))
	}
}

func TestCredentialRestoresARenderedFileThatIsMissing(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Tool: rig.Tofu, Dir: "infra", Token: rig.Expired})
	live := writeLiveKubeconfig(s)
	s.Remove(stack.Kubeconfig)
	wantKubectlUser(t, s, live, rig.DefaultSubject)
}

func TestCredentialServesATokenThatOnlyThisMachinesClockCallsExpired(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	front, token := newAPIFront(t, p.cluster), p.client.Mint(rig.Token{Age: 3 * time.Hour})
	front.setSkew(-3 * time.Hour)
	front.swap(token, "Bearer "+p.client.Mint(rig.Token{}))
	p.client.Repeat(token)
	p.Write(homeKubeconfig, front.Kubeconfig("dev", "token: "+token))
	wantKubectlUser(t, p.Sandbox, homeKubeconfig, rig.DefaultSubject)
	wantKubectlUser(t, p.Sandbox, writeLiveKubeconfig(p.Sandbox), rig.DefaultSubject)
}

// No date tells that this token is dead, and no service is there to probe it.
func TestCredentialReplacesARevokedTokenWithoutTheService(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{Opaque: "sha256~", Forged: true})
	live := writeLiveKubeconfig(p.Sandbox)
	rig.Eventually(t, "a token that works", func() bool { return kubectlWhoAmI(p.Sandbox, live).Code == 0 })
}

func wantNoneOf(t *testing.T, what, text string, secrets []string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%s holds %.12s...", what, secret)
		}
	}
}
