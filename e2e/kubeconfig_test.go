package e2e

import (
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const homeKubeconfig = "~/.kube/config"

// countingServer hangs up on everyone. It returns its address, and how many have come.
func countingServer(t *testing.T) (string, *atomic.Int64) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	var visits atomic.Int64
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			visits.Add(1)
			conn.Close()
		}
	}()
	return "https://" + listener.Addr().String(), &visits
}

// refusingServer returns an address that refuses connections, and that no other test can take meanwhile.
func refusingServer(t *testing.T) string {
	t.Helper()
	server, _ := countingServer(t)
	conn, err := net.Dial("tcp", strings.TrimPrefix(server, "https://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return "https://" + conn.LocalAddr().String()
}

// exportedProject has a state whose output is a kubeconfig with a fresh token, and a copy with an expired one.
type exportedProject struct {
	*rig.Sandbox
	client     *rig.Client
	cluster    *rig.Cluster
	old, fresh string
}

func newExportedProject(t *testing.T) exportedProject {
	t.Helper()
	p := exportedProject{Sandbox: rig.New(t), client: rig.NewClient(t), cluster: rig.SharedCluster(t)}
	p.old, p.fresh = p.client.Mint(rig.Expired), p.client.Mint(rig.Token{})
	p.Write("terraform.tfstate", handState(rig.Outputs{"kubeconfig": p.with(p.fresh)}))
	p.Write(homeKubeconfig, p.with(p.old))
	return p
}

func (p exportedProject) with(token string) string {
	return p.cluster.Kubeconfig("dev", "token: "+token)
}

func TestKubeconfigInUTF16IsAWarningWhereGardenReadsIt(t *testing.T) {
	t.Parallel()
	p := newExportedProject(t)
	writeGardenConfig(p.Sandbox, "initRoot: .\n  - {name: kubernetes, context: dev}")
	p.Write(homeKubeconfig, encodedAs(t, textfile.UTF16LE, p.with(p.fresh)))
	f := wantTrouble(t, p.Unwilt("status", "--json").OK().Report(), report.KubeconfigUnreadable)[0]
	p.Sh(f.Command()).OK()
	wantIdleFix(t, p.Sandbox)
}

func TestKubeconfigThatWasExportedWronglyGetsACommandThatMendsIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ output, export, cause string }{
		"without -raw":        {"local.kubeconfig", "terraform output kubeconfig", "<<EOT"},
		"with -json":          {"local.kubeconfig", "terraform output -json kubeconfig", "quotes"},
		"not decoded":         {"base64encode(local.kubeconfig)", "terraform output -raw kubeconfig", "base64"},
		"base64 in quotes":    {"base64encode(local.kubeconfig)", "terraform output kubeconfig", "base64"},
		"in the wrong folder": {"local.kubeconfig", "cd && terraform output kubeconfig", "No outputs"},
		"as bare UTF-16LE":    {"local.kubeconfig", "terraform output -raw kubeconfig | iconv -t UTF-16LE", "UTF-16"},
		"as bare UTF-16BE":    {"local.kubeconfig", "terraform output -raw kubeconfig | iconv -t UTF-16BE", "UTF-16"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, cluster := rig.New(t), rig.SharedCluster(t)
			rig.Need(t, rig.Terraform)
			good := cluster.Kubeconfig("dev", "token: "+rig.NewClient(t).Mint(rig.Token{}))
			s.Write("main.tf", "locals { kubeconfig = "+rig.JSON(good)+" }\noutput \"kubeconfig\" { value = "+c.output+" }\n")
			s.Tool(rig.Terraform, "apply", "-auto-approve").OK()
			s.Write(homeKubeconfig, s.Sh(c.export).Stdout)
			f := wantTrouble(t, s.Report("fix"), report.KubeconfigUnreadable)[0]
			wantWording(t, f, homeKubeconfig, c.cause)
			s.Sh(f.Command()).OK()
			if s.Read(homeKubeconfig) != good {
				t.Errorf("`%s` gave %q", f.Command(), s.Read(homeKubeconfig))
			}
		})
	}
}

func TestKubeconfigFaultsAreNamed(t *testing.T) {
	t.Parallel()
	cluster, token := rig.SharedCluster(t), rig.NewClient(t).Mint(rig.Token{})
	user := func(fields string) string { return cluster.Kubeconfig("dev", fields) }
	good := user("token: " + token)
	edit := func(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }
	plugin := func(version, command string) string {
		return user("exec: {apiVersion: client.authentication.k8s.io/" + version + ", command: " + command + "}")
	}
	ca := "certificate-authority-data: " + inBase64(cluster.CA.PEM)
	for name, c := range map[string]struct {
		content string
		code    report.Code
		says    []string
	}{
		"a name twice":             {good + "  - {name: dev, user: {}}\n", report.KubeconfigUnreadable, []string{`"dev"`, "twice"}},
		"junk at the end":          {good + "EOT\n", report.KubeconfigUnreadable, []string{"junk", "line 18"}},
		"a CI wrapper's junk":      {good + "::debug::Terraform exited with code 0.\n::debug::stdout: \n", report.KubeconfigUnreadable, []string{"junk"}},
		"a token in quotes":        {user(`token: '"` + token + `"'`), report.KubeconfigUnreadable, []string{"quotes", "-raw"}},
		"a token with a newline":   {user("token: |\n  " + token), report.KubeconfigUnreadable, []string{"newline"}},
		"a kubeconfig as a token":  {user("token: " + rig.JSON(good)), report.KubeconfigUnreadable, []string{"whole kubeconfig"}},
		"an empty token":           {user(`token: ""`), report.CredentialMissing, []string{"anonymous"}},
		"an empty certificate":     {user("client-certificate-data: \"\"\nclient-key-data: \"\""), report.CredentialMissing, []string{"anonymous"}},
		"no such context":          {edit("current-context: dev", "current-context: gone"), report.KubeconfigDangling, []string{"gone"}},
		"no such user":             {edit("user: dev", "user: gone"), report.KubeconfigDangling, []string{"gone"}},
		"no such cluster":          {edit("cluster: dev", "cluster: gone"), report.KubeconfigDangling, []string{"gone"}},
		"no such certificate":      {user("client-certificate: gone.crt\nclient-key: gone.key"), report.KubeconfigDangling, []string{"gone.crt"}},
		"a macOS path":             {edit(ca, "certificate-authority: /Users/nobody/.minikube/ca.crt"), report.KubeconfigDangling, []string{"macOS", "--flatten"}},
		"a Windows path":           {edit(ca, `certificate-authority: C:\Users\nobody\ca.crt`), report.KubeconfigDangling, []string{`is C:\Users\nobody\ca.crt`, "Windows"}},
		"a server without a colon": {edit("https://", "https//"), report.KubeconfigBadServer, []string{"https://"}},
		"a plugin not on PATH":     {plugin("v1beta1", "no-such-plugin"), report.KubeconfigPluginMissing, []string{"no-such-plugin"}},
		"a v1alpha1 plugin":        {plugin("v1alpha1", "sh"), report.KubeconfigPluginObsolete, []string{"v1beta1"}},
		"auth-provider gcp":        {user("auth-provider: {name: gcp}"), report.KubeconfigPluginObsolete, []string{"gke-gcloud-auth-plugin"}},
		"auth-provider azure":      {user("auth-provider: {name: azure}"), report.KubeconfigPluginObsolete, []string{"kubelogin"}},
		"a loopback that refuses":  {edit(cluster.Server, refusingServer(t)), report.ClusterUnreachable, []string{"host.docker.internal", "tls-server-name"}},
		"a rebuilt cluster":        {edit(inBase64(cluster.CA.PEM), inBase64(rig.NewCA().PEM)), report.ClusterCAMismatch, []string{"rebuilt"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			s.Write(homeKubeconfig, c.content)
			result := s.Unwilt("fix", "--json")
			wantWording(t, wantTrouble(t, result.Report(), c.code)[0], append(c.says, homeKubeconfig)...)
			if s.Read(homeKubeconfig) != c.content || strings.Contains(result.Output(), token) || strings.Contains(result.Output(), "insecure") {
				t.Errorf("the file was changed, its token shown, or skipping TLS checks advised:\n%s", result)
			}
		})
	}
}

func TestKubeconfigsAreMergedAndAnAbsentOneIsWatched(t *testing.T) {
	t.Parallel()
	p := newExportedProject(t)
	p.Remove("terraform.tfstate")
	clusters, rest, _ := strings.Cut(p.with(p.fresh), "contexts:\n")
	p.Write("~/clusters", clusters)
	p.Write("~/users", "contexts:\n"+rest)
	p.Env["KUBECONFIG"] = strings.Join([]string{p.Path("~/later/config"), p.Path("~/clusters"), p.Path("~/users")}, ":")
	if r := wantIdleFix(t, p.Sandbox); len(r.Credentials) != 1 || r.Credentials[0].Identity != rig.DefaultSubject {
		t.Errorf("want one user that the server knows, got %+v", r.Credentials)
	}
	service := p.Watch()
	p.Write("~/later/config", "users: [{name: dev, user: {token: "+p.old+"}}]\n")
	f := service.WaitForFinding(report.KubeconfigShadowed)
	wantWording(t, f, "~/later/config", "~/users", "expired")
	wantTrouble(t, service.Report(), report.KubeconfigShadowed)
	rig.Need(t, rig.Kubectl)
	p.Sh(f.Command()).OK()
	rig.Eventually(t, "no finding", func() bool { return len(service.Report().Findings) == 0 })
}

func TestKubeconfigPluginOfSomeoneElseIsRunOnlyByDoctor(t *testing.T) {
	t.Parallel()
	p := newExportedProject(t)
	p.Write("runs", "")
	plugin := p.Script("plugin.sh", fmt.Sprintf(`echo "ran with [$(cat)]" >>%s
echo '{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"%s"}}'`, report.ShellWord(p.Path("runs")), p.fresh))
	p.Write(homeKubeconfig, p.cluster.Kubeconfig("dev", "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: "+rig.JSON(plugin)+"}"))
	wantIdleFix(t, p.Sandbox)
	service := p.Watch()
	service.Settled()
	p.Stdin("typed ahead\n").Unwilt("doctor").OK()
	service.Settled()
	service.Stop().OK()
	if runs := p.Read("runs"); runs != "ran with []\n" {
		t.Errorf("want one run with no input, got %q", runs)
	}
}

func TestKubeconfigPluginThatNeverAnswersIsEndedByDoctor(t *testing.T) {
	t.Parallel()
	p := newExportedProject(t)
	p.Write("unwilt.yaml", "commandTimeout: 1s\n")
	p.Write(homeKubeconfig, p.cluster.Kubeconfig("dev", `exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: sleep, args: ["600"]}`))
	p.Unwilt("doctor").Says("exec plugin of user dev gives no credential")
	rig.Eventually(t, "the plugin to end", func() bool { return len(p.Processes()) == 0 })
}
