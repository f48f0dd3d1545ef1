package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// crowd is clients that run for a whole test, all real: client-go, Garden's client, `kubectl get --watch`, k9s and
// helm, and in the tier for real Garden a running one.
type crowd struct {
	t         *testing.T
	s         *rig.Sandbox
	namespace string
	pollers   map[string]longClient
	// judged is how many of each poller's outcomes have been looked at.
	judged       map[string]int
	watcher, k9s *rig.Process
	watches      int
	garden       *rig.RunningGarden
	markers      rune
}

const crowdProject = `apiVersion: garden.io/v2
kind: Project
name: demo
environments: [{name: dev}]
providers:
  - name: kubernetes
    context: dev
    namespace: %s
    kubectlPath: %s
    kubeconfig: ${local.env.UNWILT_KUBECONFIG || 'infra/kubeconfig.yaml'}
---
kind: Deploy
type: kubernetes
name: settings
include: []
spec:
  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: from-garden}}]
`

func startCrowd(t *testing.T, s *rig.Sandbox, namespace string) *crowd {
	t.Helper()
	live, kubectl := s.Path(liveKubeconfig), rig.Need(t, rig.Kubectl)
	s = s.With("KUBECONFIG="+live, "UNWILT_KUBECONFIG="+live, "TERM=xterm")
	s.Kubectl("create", "namespace", namespace).OK()
	c := &crowd{t: t, s: s, namespace: namespace, judged: map[string]int{}, watches: 1, markers: 'a'}

	helm := s.Start("sh", "-c", `while :; do "$0" list >/dev/null 2>"$1" && echo 200 || tr -d '\n' <"$1" | sed 's/$/\n/'; sleep 5; done`,
		rig.Need(t, rig.Helm), s.Temp+"/helm-error")
	c.pollers = map[string]longClient{
		"client-go": startClientGo(t, s, live), "client-node": startClientNode(t, s, live),
		"helm": func() []string { return strings.Split(helm.Stdout(), "\n")[:strings.Count(helm.Stdout(), "\n")] },
	}
	// kubectl ends with its stream, and a person would run it again.
	c.watcher = s.Start("sh", "-c", `while :; do echo watching; "$0" get configmaps --watch -o name -n "$1" 2>&1; sleep 1; done`,
		kubectl, namespace)

	s.Write("~/k9s/config.yaml", "k9s: {skipLatestRevCheck: true}\n") // or it would ask the internet
	terminal := s.With("K9S_CONFIG_DIR="+s.Path("~/k9s"), "K9S_LOGS_DIR="+s.Temp).Command(rig.Need(t, "script"), "-qfc",
		fmt.Sprintf("stty rows 50 cols 120; exec %s --headless --splashless -n %s -c configmaps", rig.Need(t, rig.K9s), namespace),
		"/dev/null")
	if _, err := terminal.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	c.k9s = rig.Launch(t, terminal)

	if rig.RealGarden() {
		project := s.GardenProject()
		s.Sh(`for f in *.garden.yml; do [ "$f" = project.garden.yml ] || rm "$f"; done`).OK()
		c.garden = project.Serve()
	}
	return c
}

// goesOn checks that every client works now. If undisturbed, none may have failed or reconnected since the last call.
func (c *crowd) goesOn(through string, undisturbed bool) {
	c.t.Helper()
	for name, outcomes := range c.pollers {
		before := len(outcomes())
		rig.Eventually(c.t, name+" to work after "+through, func() bool {
			now := outcomes()
			return len(now) > before && now[len(now)-1] == "200"
		})
		all := outcomes()
		failures := slices.DeleteFunc(slices.Clone(all[c.judged[name]:]), func(outcome string) bool { return outcome == "200" })
		c.t.Logf("%s: %s made %d requests, of which %d failed", through, name, len(all)-c.judged[name], len(failures))
		c.judged[name] = len(all)
		if len(failures) > 0 && undisturbed || slices.ContainsFunc(failures, isUnauthorized) {
			c.t.Errorf("through %s, %s got %q", through, name, failures)
		}
	}
	marker := strings.Repeat(string(c.markers), 12)
	c.markers++
	c.s.Kubectl("create", "configmap", marker, "-n", c.namespace).OK()
	c.watcher.WaitFor(marker)
	c.k9s.WaitFor(marker)
	watches := strings.Count(c.watcher.Stdout(), "watching\n")
	if undisturbed && watches != c.watches || isUnauthorized(c.watcher.Stdout()) {
		c.t.Errorf("through %s, kubectl's watch printed:\n%s", through, c.watcher.Stdout())
	}
	c.watches = watches
	if c.garden != nil {
		c.deploy()
	}
}

func isUnauthorized(outcome string) bool {
	return outcome == "401" || strings.Contains(outcome, "Unauthorized") || strings.Contains(outcome, "provide credentials")
}

func (c *crowd) deploy() {
	c.t.Helper()
	c.s.Kubectl("delete", "configmap", "from-garden", "--ignore-not-found", "-n", c.namespace).OK()
	c.garden.Do("deploy settings --force")
	c.s.Kubectl("get", "configmap", "from-garden", "-n", c.namespace).OK()
}

// Terraform and both API servers are real, and the issuer is a stand-in. Tokens age in real time.
func TestGardenAndOtherClientsGoOnThroughTheGateway(t *testing.T) {
	t.Parallel()
	const lifetime = 20 * time.Second
	stack := newGatedStack(t, false, rig.Token{Opaque: "sha256~", Lifetime: time.Hour})
	namespace := fmt.Sprint("crowd-", time.Now().UnixNano())
	s, client := stack.s, stack.Client
	s.Write("project.garden.yml", fmt.Sprintf(crowdProject, namespace, rig.Need(t, rig.Kubectl)))
	turnGatewayOn(t, s)
	c := startCrowd(t, s, namespace)
	c.goesOn("the start", true)

	revoked := stack.CurrentToken()
	client.Issue(rig.Token{Lifetime: lifetime})
	revokeAndWait(t, client, stack.Cluster, revoked)
	stack.WaitForNewToken(revoked)
	c.goesOn("a token revoked early", true)

	// Only the long run waits for tokens to run out.
	mints, wait := client.Counts().Mints, func(time.Duration) {}
	if rig.Long() {
		wait = time.Sleep
	}
	wait(3 * lifetime)
	c.goesOn("three lifetimes", true)
	finish := stack.beginApply()
	wait(2 * time.Minute)
	c.goesOn("a two-minute apply", true)
	client.Issue(rig.Token{})
	finish()
	c.goesOn("the end of that apply", true)
	if renewals := client.Counts().Mints - mints; renewals < 9 && rig.Long() {
		t.Errorf("there were only %d renewals, so the tokens did not run out", renewals)
	}

	if err := syscall.Kill(commandProject{Sandbox: s, t: t}.onlyPID("watch"), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "the watch to end", func() bool { return strings.Count(c.watcher.Stdout(), "watching\n") > c.watches })
	c.goesOn("kill -9 of the service", false)

	rebuilt := rig.SecondCluster(t)
	s.Kubectl("--kubeconfig", rebuilt.AdminKubeconfig, "create", "namespace", namespace).OK()
	for name, value := range map[string]string{"generation": "2", "server": rebuilt.Server, "ca_file": rebuilt.CAFile} {
		stack.SetVar(name, value)
	}
	stack.Apply()
	s.WaitForEvents(report.GatewayMoved, 1)
	if c.garden != nil {
		s.WaitForEvents(report.GardenReloaded, 1)
	}
	c.goesOn("a rebuilt cluster", false)
	s.Kubectl("--kubeconfig", rebuilt.AdminKubeconfig, "get", "configmap", "-n", namespace).OK().Says("gggggggggggg")
	if pinned := rig.Findings(s.Report("status"), report.GardenProcessPinned); len(pinned) > 0 {
		t.Errorf("a restart is asked for: %+v", pinned)
	}
}
