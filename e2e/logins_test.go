package e2e

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

// loginCluster stands in for a cloud's cluster, which would ask that cloud about a token. It accepts any.
func loginCluster(t testing.TB) *scene.Cluster { return scene.NewCluster(t) }

func execUser(command string, args ...string) string {
	return fmt.Sprintf("exec: {apiVersion: %sbeta1, command: %s, args: %s}", execV1, command, rig.JSON(append([]string{}, args...)))
}

func waitForVerdict(t testing.TB, service *rig.Service, want report.Verdict) {
	t.Helper()
	rig.Eventually(t, "the verdict "+string(want), func() bool { return service.Report().Verdict == want })
}

// ssoProject uses the real AWS CLI. A loopback server stands in for every AWS endpoint, of which it needs only the
// one that trades an SSO session for a role's keys.
type ssoProject struct{ *rig.Sandbox }

func newSSOProject(t testing.TB) ssoProject {
	s := rig.New(t)
	if err := os.Symlink(rig.Need(t, "aws"), filepath.Join(s.Bin, "aws")); err != nil {
		t.Fatal(err)
	}
	portal := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/federation/credentials" {
			t.Errorf("the AWS CLI asked for %s", r.URL.Path)
		}
		// Keys that last a minute are not reused, so each run needs the session.
		fmt.Fprintf(w, `{"roleCredentials": {"accessKeyId": "made-up", "secretAccessKey": "made-up",
			"sessionToken": "made-up", "expiration": %d}}`, time.Now().Add(time.Minute).UnixMilli())
	}))
	t.Cleanup(portal.Close)
	s.Env["AWS_ENDPOINT_URL"], s.Env["AWS_EC2_METADATA_DISABLED"] = portal.URL, "true"
	s.Write("~/.aws/config", "[profile dev]\nsso_session = corp\nsso_account_id = 111111111111\nsso_role_name = dev\n"+
		"region = eu-west-1\n[sso-session corp]\nsso_start_url = "+portal.URL+"\nsso_region = eu-west-1\n")
	s.Write(homeKubeconfig, loginCluster(t).Kubeconfig(
		execUser("aws", "eks", "get-token", "--cluster-name", "shop", "--profile", "dev")))
	return ssoProject{s}
}

var ssoSessionFile = fmt.Sprintf("~/.aws/sso/cache/%x.json", sha1.Sum([]byte("corp")))

// session writes the file that `aws sso login` would.
func (p ssoProject) session(left time.Duration) {
	p.Write(ssoSessionFile, fmt.Sprintf(`{"accessToken": "made-up", "region": "eu-west-1", "expiresAt": %q}`,
		time.Now().Add(left).UTC().Format(time.RFC3339)))
}

// The peer is one run of the AWS CLI, which unwilt must wait for.
func BenchmarkLoginMendedAgainstAWS(b *testing.B) {
	p := newSSOProject(b)
	p.session(-time.Hour)
	service := p.Watch()
	var own, peer samples
	for b.Loop() {
		service.WaitForFinding(report.CredentialLoginNeeded)
		start := time.Now()
		p.session(8 * time.Hour)
		waitForVerdict(b, service, report.VerdictOK)
		own.seconds = append(own.seconds, time.Since(start).Seconds())
		peer.run(b, p.Command("aws", "eks", "get-token", "--cluster-name", "shop", "--profile", "dev"))
		p.session(-time.Hour)
	}
	compareTimes(b, own, peer)
}

// A script stands in for gcloud and its plugin.
func TestLoginRunsTheLoginThatIsNeededAndThenRenews(t *testing.T) {
	t.Parallel()
	s, cluster := rig.New(t), loginCluster(t)
	s.Write("~/.config/gcloud/configurations/config_default", "[core]\naccount = me@shop.test\n")
	const needsLogin = `[ -f ~/in ] || { echo "ERROR: Reauthentication failed." >&2; exit 1; }` + "\n"
	s.Script(s.Bin+"/gke-gcloud-auth-plugin", needsLogin+`echo '{"status": {"token": "made-up"}}'`)
	s.Script(s.Bin+"/gcloud", `[ "$2" = login ] || { `+needsLogin+`echo '{"token": "made-up-too"}'; exit; }
		read -r password && [ "$password" = right ] && echo "$*" >>~/in`)
	s.Write(homeKubeconfig, cluster.Kubeconfig(execUser("gke-gcloud-auth-plugin"), `token: ""`))
	s.Write("unwilt.yaml", "renew: [{user: ops, command: [gcloud, auth, print-access-token]}]\n")

	s.Unwilt("fix").Exits(1).Says("credential.login-needed", "Run: gcloud auth login me@shop.test")
	s.Stdin("wrong\n").Unwilt("login").Exits(2).Says("`gcloud auth login me@shop.test` failed")
	s.Stdin("right\n").Unwilt("login").OK().Says("Renewed user ops", "All is well")
	s.Unwilt("login").OK().Says("No login")
	s.Unwilt("login", "nobody").Exits(2).Says("no such user")
	if got := s.Read("~/in"); got != "auth login me@shop.test\n" {
		t.Errorf("the logins were %q", got)
	}
}

// The plugins are scripts under the real ones' names, which note that they were started.
func TestServiceNeverStartsAPluginThatMayOpenABrowser(t *testing.T) {
	t.Parallel()
	s, cluster := rig.New(t), loginCluster(t)
	s.Write("~/.aws/config", "[profile vault]\ncredential_process = aws-vault export\n")
	var files []string
	for i, line := range []string{
		"kubelogin get-token --login interactive", "kubelogin get-token --server-id x", "tsh kube credentials",
		"kubelogin get-token --oidc-issuer-url=https://id.test", "oci ce cluster generate-token",
		"aws eks get-token --profile vault", "doctl kubernetes cluster kubeconfig exec-credential",
	} {
		words := strings.Fields(line)
		s.Script(s.Bin+"/"+words[0], `echo "${0##*/}" >>~/started; echo '{"status": {"token": "made-up"}}'`)
		files = append(files, s.Write(fmt.Sprint("~/kubeconfig-", i), cluster.Kubeconfig(execUser(words[0], words[1:]...))))
	}
	s.Write("unwilt.yaml", "kubeconfigs: "+rig.JSON(files)+"\n")
	service := s.Watch()
	rig.Eventually(t, "doctl's check", func() bool { return len(service.Report().Unchecked) == len(files)-1 })
	s.Write(".garden/error.log", "kubelogin, tsh, oci, aws: 401 Unauthorized, please log in\n")
	s.Write("~/.kube/cache/oidc-login/1", "changed")
	service.Request(http.MethodPost, "/api/v1/fix", "", nil)
	s.Unwilt("fix").OK()
	service.Stop()
	if started := strings.ReplaceAll(s.Read("~/started"), "doctl\n", ""); started != "" {
		t.Errorf("it started %q", started)
	}
}

func TestLoginOfAPluginIsLearnedFromTheGatewaysClients(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.Kubectl)
	s, cluster, client := rig.New(t), rig.SharedCluster(t), rig.NewClient(t)
	s.Script(s.Bin+"/tsh", `[ -f ~/.tsh/current-profile ] || { echo "ERROR: Not logged in." >&2; exit 1; }
		echo '{"status": {"token": "`+client.Mint(rig.Token{})+`"}}'`)
	s.Write(homeKubeconfig, cluster.Kubeconfig("dev", execUser("tsh", "kube", "credentials", "--proxy=tp.test:443")))
	s.Write("unwilt.yaml", "gateway: true\n")
	service := s.Watch()
	live := strings.TrimSpace(s.Unwilt("kubeconfig").OK().Stdout)
	waitForVerdict(t, service, report.VerdictUnchecked)

	const command = "tsh login --proxy=tp.test:443"
	kubectlWhoAmI(s, live).Exits(1).Says("Run: " + command)
	if f := service.WaitForFinding(report.CredentialLoginNeeded); f.Command() != command {
		t.Errorf("got %+v", f)
	}
	s.Write("~/.tsh/current-profile", "tp.test")
	waitForVerdict(t, service, report.VerdictUnchecked)
	wantKubectlUser(t, s, live, rig.DefaultSubject)
	waitForVerdict(t, service, report.VerdictOK)
}

func TestLoginThatHasEndedReachesTheClientAndTheNotifyCommand(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{Forged: true})
	p.client.FailMint("Please run az login")
	const command = "corp-login $(touch pwned); *"
	p.Write("unwilt.yaml", p.Read("unwilt.yaml")+"    login: "+command+"\nnotify: [./tell, two words]\n")
	p.Script("tell", `printf '<%s>' "$@" >>~/told`)
	p.Write("~/told", "")
	service := p.Watch()
	rig.Eventually(t, "the notification", func() bool { return p.Read("~/told") != "" })

	served := p.Unwilt("credential").OK()
	if !strings.Contains(served.Stderr, "rejects") || !strings.Contains(served.Stderr, "Run: "+command) {
		t.Errorf("the client is told %q", served.Stderr)
	}
	p.Unwilt("fix").Exits(1)
	service.Stop()
	if told := p.Read("~/told"); told != "<two words><unwilt: A login is needed for dev. Run: "+command+">" || p.Exists("pwned") {
		t.Errorf("it was told %q", told)
	}
}

// VS Code is not run. Its task is, and Go's regular expressions stand in for JavaScript's.
func TestTheManualsTaskListsFindingsAsProblems(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write("unwilt.yaml", "\n\nnope: 1\n")
	var file struct {
		Tasks []struct {
			Command        string
			ProblemMatcher struct {
				Pattern struct {
					Regexp                              string
					File, Line, Severity, Message, Code int
				}
			}
		}
	}
	_, block, _ := strings.Cut(s.Read(filepath.Join(rig.Checkout(), "docs/shell.md")), "```json\n")
	if err := json.NewDecoder(strings.NewReader(block)).Decode(&file); err != nil {
		t.Fatal(err)
	}
	rig.Binary(t)
	pattern := file.Tasks[0].ProblemMatcher.Pattern
	printed := s.Sh(file.Tasks[0].Command).Exits(1).Stdout
	match := regexp.MustCompile(pattern.Regexp).FindStringSubmatch(strings.TrimSpace(printed))
	if match == nil || match[pattern.File] != s.Path("unwilt.yaml") || match[pattern.Line] != "3" ||
		match[pattern.Severity] != "error" || match[pattern.Code] != string(report.ProjectUnreadable) ||
		!strings.Contains(match[pattern.Message], "nope") {
		t.Errorf("%q gives %q", printed, match)
	}
}

// Garden is not run here: `garden dev` draws over the last five lines that such a command prints.
func TestCommandsForGardenEndInBlankLinesAndKeepTheExitCode(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write("project.garden.yml", "apiVersion: garden.io/v2\nkind: Project\nname: shop\nenvironments: [{name: dev}]\n")
	s.Unwilt("init").OK()
	s.Write("unwilt.yaml", "nope: 1\n")
	for document := range strings.SplitSeq(s.Read("unwilt.garden.yml"), "---\n") {
		var command struct{ Exec struct{ Command []string } }
		if err := yaml.Unmarshal([]byte(document), &command); err != nil {
			t.Fatal(err)
		}
		s.Run(command.Exec.Command[0], command.Exec.Command[1:]...).Exits(1).Says("1 error.\n\n\n\n\n\n")
	}
}
