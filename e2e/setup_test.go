package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// Terraform, kubectl and the API servers are real here, and the issuer is a stand-in. The stand-in for Garden has no
// kubernetes provider, so in its place kubectl reads the file that the provider is given.

const setupHead = `apiVersion: garden.io/v2
kind: Project
name: demo
environments: [{name: dev}, {name: prod}]
providers:
  - {name: terraform, initRoot: infra, version: null}
`

// exampleWithoutUnwilt is a file of examples/devcontainer as it was before unwilt came.
func exampleWithoutUnwilt(t *testing.T, name string, edits ...string) string {
	t.Helper()
	data, err := os.ReadFile("../examples/devcontainer/" + name)
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	for i := 0; i < len(edits); i += 2 {
		text = regexp.MustCompile(edits[i]).ReplaceAllLiteralString(text, edits[i+1])
	}
	if strings.Contains(text, "UNWILT") {
		t.Fatalf("%s still has unwilt's lines:\n%s", name, text)
	}
	return text
}

// ownFiles returns the files of a project that a person would commit.
func ownFiles(s *rig.Sandbox) map[string]string {
	files := s.Files(".")
	maps.DeleteFunc(files, func(name, _ string) bool {
		return regexp.MustCompile(`(^|/)(\.git|\.garden|\.unwilt|infra)/`).MatchString(name)
	})
	return files
}

func TestGardenOutlivesATokenAndAClusterAfterOneCommandOfSetUp(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"the example": exampleWithoutUnwilt(t, "project.garden.yml", `(?s)    # The live kubeconfig.*`,
			"    kubeconfig: infra/${providers.terraform.outputs.kubeconfig_path}\n    kubectlPath: KUBECTL\n"),
		"environments, an anchor, comments and CRLF": strings.ReplaceAll(setupHead+`  - &cluster # ours
    name: kubernetes
    environments: [prod]
    # Terraform writes this one.
    kubeconfig: infra/kubeconfig.yaml # do not commit it
    context: dev
    kubectlPath: KUBECTL
  - <<: *cluster
    environments: [dev]
`, "\n", "\r\n"),
		"local-kubernetes, by KUBECONFIG": setupHead + `  - name: local-kubernetes
    context: dev
    setupIngressController: null
    kubectlPath: KUBECTL
`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			setUpAndLiveOn(t, strings.ReplaceAll(config, "KUBECTL", rig.Need(t, rig.Kubectl)))
		})
	}
}

// writeSettingsAction adds the action "settings", which deploys a ConfigMap of that name.
func writeSettingsAction(s *rig.Sandbox, object string) {
	s.Write("settings.garden.yml", "kind: Deploy\ntype: kubernetes\nname: settings\ninclude: []\nspec:\n  namespace: default\n"+
		"  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: "+object+"}}]\n")
}

func setUpAndLiveOn(t *testing.T, config string) {
	t.Helper()
	s, object := rig.New(t), fmt.Sprint("set-up-", time.Now().UnixNano())
	s = s.With("KUBECONFIG=" + s.Path("infra/kubeconfig.yaml"))
	s.Write("infra/context.tf", `output "context" { value = "dev" }`)
	stack := s.GKEAuth(rig.Stack{Dir: "infra", NoGarden: true, Token: rig.Token{Opaque: "sha256~", Lifetime: time.Hour}})
	s.Write("project.garden.yml", config)
	writeSettingsAction(s, object)
	s.Write(".devcontainer/unwilt/devcontainer-feature.json", "{}")
	s.Write(".devcontainer/devcontainer.json", exampleWithoutUnwilt(t, ".devcontainer/devcontainer.json",
		`(?s),\n    "\./unwilt".*`, ", // more to come\n  },\n}\n"))
	withUnwilt := s.With("UNWILT_KUBECONFIG=" + s.Path(liveKubeconfig))
	teammate, project := s.GardenProject(), withUnwilt.GardenProject()
	s.Remove("record-outputs.garden.yml")
	before := ownFiles(s)

	s.Stdin("n\n").Unwilt("init", "--write").Exits(2).Says("+", "nothing was changed")
	if !maps.Equal(ownFiles(s), before) {
		t.Fatal("files were changed though the answer was no")
	}
	s.Unwilt("init", "--write", "--yes").OK().Says("project.garden.yml", "devcontainer.json", "unwilt.yaml")
	s.Unwilt("init", "--write").OK().Says("nothing to change")

	deployed := func(cluster *rig.Cluster) {
		t.Helper()
		s.Kubectl("--kubeconfig", cluster.AdminKubeconfig, "delete", "configmap", object).OK()
	}
	deploy := func() {
		s.Kubectl("--kubeconfig", ".unwilt/dev.kubeconfig", "create", "configmap", object).OK()
	}
	if rig.RealGarden() {
		teammate.Run("deploy", "settings", "--force").OK()
		deployed(stack.Cluster)
		if s.Exists(".unwilt/dev.kubeconfig") {
			t.Error("a teammate's Garden ran unwilt")
		}
	}
	withUnwilt.Up()
	if rig.RealGarden() {
		garden := project.Serve()
		deploy = func() { garden.Do("deploy settings --force") }
	} else {
		withUnwilt.Sh(preInitScript).OK()
	}
	deploy()
	deployed(stack.Cluster)

	revokeAndWait(t, stack.Client, stack.Cluster, stack.CurrentToken())
	deploy()
	deployed(stack.Cluster)

	if rig.RealGarden() { // TestGateway* show the same of kubectl
		rebuilt := rig.SecondCluster(t)
		for name, value := range map[string]string{"generation": "2", "server": rebuilt.Server, "ca_file": rebuilt.CAFile} {
			stack.SetVar(name, value)
		}
		stack.Apply()
		s.WaitForEvents(report.GatewayMoved, 1)
		s.WaitForEvents(report.GardenReloaded, 1)
		deploy()
		deployed(rebuilt)
	}

	s.Stdin("y\n").Unwilt("init", "--undo").OK()
	if after := ownFiles(s); !maps.Equal(after, before) {
		t.Errorf("the undo left %q\nof %q", after, before)
	}
}

// The cluster, and with it the kubeconfig, comes to be only during Garden's first command.
func TestGardenDeploysForTheFirstTimeAfterOneCommandOfSetUp(t *testing.T) {
	t.Parallel()
	for name, provider := range map[string]string{
		"kubernetes": "  - name: kubernetes\n    context: ${providers.terraform.outputs.cluster_name}\n" +
			"    kubeconfig: infra/${providers.terraform.outputs.kubeconfig_path}\n",
		"local-kubernetes": "  - name: local-kubernetes\n    dependencies: [terraform]\n    context: dev\n" +
			"    kubeconfig: infra/kubeconfig.yaml\n    setupIngressController: null\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, object := rig.New(t), fmt.Sprint("first-", time.Now().UnixNano())
			stack := s.GKEAuth(rig.Stack{Dir: "infra", NoGarden: true, Unapplied: true})
			s.Write("project.garden.yml", strings.Replace(setupHead, "null}", "null, autoApply: true}", 1)+provider+
				"    kubectlPath: "+rig.Need(t, rig.Kubectl)+"\n")
			writeSettingsAction(s, object)
			s.Unwilt("init", "--write", "--yes").OK()
			s = s.With("UNWILT_KUBECONFIG=" + s.Path(liveKubeconfig))
			project := s.GardenProject()
			service := s.Up()

			if rig.RealGarden() {
				project.Run("deploy", "settings").OK()
			} else {
				project.Deploy("")
				s.Sh(preInitScript).OK()
				s.Kubectl("--kubeconfig", ".unwilt/dev.kubeconfig", "create", "configmap", object).OK()
			}
			s.Kubectl("--kubeconfig", stack.Cluster.AdminKubeconfig, "delete", "configmap", object).OK()
			if routes := service.Report().Gateway; len(routes) != 1 || routes[0].Requests == 0 {
				t.Errorf("the deploy did not go through the gateway: %+v", routes)
			}
		})
	}
}

// printedCommands returns the commands that `init --write` ends with, as one script.
func printedCommands(printed rig.Result) string {
	_, end, _ := strings.Cut(printed.Stdout, "Done.")
	return "set -e\n" + strings.Join(regexp.MustCompile(`(?m)^    .*\n`).FindAllString(end, -1), "")
}

// kubectl, k9s and helm are real. The project's kubeconfig is in no place that they would look at by themselves.
func TestWithNoGardenTheSetUpIsEnoughForKubectlK9sAndHelm(t *testing.T) {
	t.Parallel()
	needLinux(t) // for the flags of script
	s, cluster := rig.New(t), rig.SharedCluster(t)
	object := fmt.Sprint("plain", time.Now().UnixNano())
	s.Write("kubeconfig.yaml", cluster.Kubeconfig("dev", "token: "+rig.NewClient(t).Mint(rig.Token{})))
	s.Write("unwilt.yaml", "kubeconfigs: [kubeconfig.yaml]\n")
	s.Write("~/k9s/config.yaml", "k9s: {skipLatestRevCheck: true}\n") // or it would ask the internet
	s = s.With("TERM=xterm", "K9S_CONFIG_DIR="+s.Path("~/k9s"), "K9S_LOGS_DIR="+s.Temp)
	s.DownAtCleanup()

	script := printedCommands(s.Unwilt("init", "--write", "--yes").OK()) + fmt.Sprintf(`
		%[1]s create namespace %[4]s
		%[1]s create configmap shown-%[4]s -n %[4]s >/dev/null
		%[2]s list
		stty rows 50 cols 120
		exec %[3]s --headless --splashless -n %[4]s -c configmaps`,
		rig.Need(t, rig.Kubectl), rig.Need(t, rig.Helm), rig.Need(t, rig.K9s), object)
	terminal := s.Command(rig.Need(t, "script"), "-qfc", "sh "+s.Script("~/session", script), "/dev/null")
	if _, err := terminal.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	rig.Launch(t, terminal).WaitFor("shown-" + object)
}

// A shell stands in for the container. It has the variable from its start, and no service has run yet.
func TestANewContainerHasTheLiveKubeconfigBeforeItsFirstCommand(t *testing.T) {
	t.Parallel()
	needLinux(t)
	s := rig.New(t)
	s.Write(homeKubeconfig, rig.SharedCluster(t).Kubeconfig("dev", "token: "+rig.NewClient(t).Mint(rig.Token{})))
	s.Unwilt("init", "--write", "--yes").OK()
	s.DownAtCleanup()
	var manifest struct{ OnCreateCommand string }
	if err := json.Unmarshal([]byte(s.Read(rig.Checkout()+"/features/unwilt/devcontainer-feature.json")), &manifest); err != nil {
		t.Fatal(err)
	}
	s.Script("~/feature/bin/unwilt-"+runtime.GOARCH, "exec "+report.ShellWord(rig.Binary(t))+` "$@"`)
	s.Write("~/feature/LICENSE", "")
	s.Write("~/feature/bin/THIRD-PARTY-NOTICES.txt", "")
	s.With("UNWILT_PREFIX=" + s.Path("~/usr")).Run(s.Script("~/feature/install.sh", s.Read(rig.Checkout()+"/features/unwilt/install.sh"))).OK()

	s = s.With("KUBECONFIG="+s.Path(liveKubeconfig), "PATH="+s.Path("~/usr/bin")+":"+s.Env["PATH"])
	s.Sh(manifest.OnCreateCommand).OK()
	s.Kubectl("auth", "whoami").OK()
}

func TestGardenCommandsSayWhenUnwiltIsNotInstalled(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write("project.garden.yml", "apiVersion: garden.io/v2\nkind: Project\nname: demo\nenvironments: [{name: dev}]\n")
	s.Unwilt("init", "--write", "--yes").OK()
	run := func(name string) rig.Result {
		t.Helper()
		if rig.RealGarden() {
			project := s.GardenProject()
			s.Remove("record-outputs.garden.yml")
			return project.Run(name)
		}
		for document := range strings.SplitSeq(s.Read("unwilt.garden.yml"), "---\n") {
			var command struct {
				Name string
				Exec struct{ Command []string }
			}
			if err := yaml.Unmarshal([]byte(document), &command); err == nil && command.Name == name {
				return s.Run(command.Exec.Command[0], command.Exec.Command[1:]...)
			}
		}
		t.Fatalf("there is no command %s", name)
		return rig.Result{}
	}
	run("unwilt-status").Says("not running")
	s.Remove(filepath.Join(s.Bin, "unwilt"))
	run("unwilt-status").OK().Says("unwilt is not installed")
	run("unwilt-fix").Exits(1).Says("unwilt is not installed")
}

func TestRestartKeepsTheFlagsAndLogsSaysWhenThereIsNoLog(t *testing.T) {
	t.Parallel()
	p := newCommandProject(t, rig.Token{})
	p.Unwilt("logs").OK().Says("no log yet")
	service := p.Up("--observe")
	first := p.onlyPID("watch")
	p.Unwilt("restart").OK()
	second := p.onlyPID("watch")
	if second == first || !strings.Contains(p.Processes()[second], "--observe") {
		t.Errorf("after a restart of %d at %s, these run: %v", first, service.URL, p.Processes())
	}
	if logs := p.Unwilt("logs").OK(); logs.Stderr != "" || logs.Stdout == "" {
		t.Errorf("logs printed %q and %q", logs.Stdout, logs.Stderr)
	}
}

func TestCompletionOffersTheProjectsEnvironmentsAndContexts(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.GKEAuth(rig.Stack{Dir: "infra"})
	s.Edit("project.garden.yml", "  - name: dev\n", "  - name: dev\n  - name: staging\n")
	s.Unwilt("__complete", "status", "--env", "").OK().Says("dev\nstaging\n")
	s.Unwilt("__complete", "credential", "--context", "").OK().Says("dev\n")
}
