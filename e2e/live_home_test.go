package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// These tests are about a live kubeconfig that one can live in, and about leases that do not depend on the file.

func TestLiveKubeconfigKeepsOtherContextsAndWhatTheUserSets(t *testing.T) {
	t.Parallel()
	s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
	for _, name := range []string{"dev", "hobby"} {
		s.Write("~/"+name, cluster.Kubeconfig(name, "token: "+client.Mint(rig.Token{Subject: name})))
	}
	source := s.With("KUBECONFIG=" + s.Path("~/dev") + ":" + s.Path("~/hobby"))
	shell := s.With("KUBECONFIG=" + writeLiveKubeconfig(source))
	service := source.Watch()
	wantKubectlUser(t, s, liveKubeconfig, "hobby", "--context", "hobby")

	added := client.Mint(rig.Token{Subject: "added"})
	for _, change := range [][]string{
		{"set-context", "dev", "--namespace", "mine"}, {"use-context", "hobby"},
		{"set-credentials", "added", "--token", added}, {"set-context", "added", "--cluster", "dev", "--user", "added"},
	} {
		shell.Kubectl(append([]string{"config"}, change...)...).OK()
		service.Settled()
	}
	// The sources change, and unwilt is run from the shell in which KUBECONFIG no longer names them.
	source.Kubectl("config", "set-context", "hobby", "--namespace", "theirs").OK()
	shell.Unwilt("kubeconfig").OK()
	const namespaces = `jsonpath={.current-context}{range .contexts[*]} {.name}:{.context.namespace}{end}`
	if got := shell.Kubectl("config", "view", "-o", namespaces).OK().Stdout; got != "hobby added: dev:mine hobby:theirs" {
		t.Errorf("the live kubeconfig has %s", got)
	}
	wantKubectlUser(t, s, liveKubeconfig, "added", "--context", "added")
}

func TestEachEnvironmentHasItsOwnLiveKubeconfigThoughTheyShareAFile(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"without the gateway": "", "with it": "gateway: true\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, client := rig.New(t), rig.NewClient(t)
			cluster := rig.SharedCluster(t)
			servers := map[string]string{"dev": cluster.Server, "prod": underPath(t, cluster)}
			for _, env := range []string{"dev", "prod"} {
				rendered := cluster.Kubeconfig("main", "token: "+client.Mint(rig.Token{Subject: env}))
				rendered = strings.Replace(rendered, cluster.Server, servers[env], 1)
				state := handState(nil, fileInState("kubeconfig.yaml", rendered))
				s.Write("terraform.tfstate.d/"+env+"/terraform.tfstate", strings.Replace(state, `"lineage":"`, `"lineage":"`+env, 1))
				s.Write("kubeconfig.yaml", rendered)
			}
			writeGardenConfig(s, "initRoot: .", "workspace: ${environment.name}\n"+
				"  - name: kubernetes\n    context: main\n    kubeconfig: "+
				`"${local.env.UNWILT_KUBECONFIG ? '.unwilt/' + environment.name + '.kubeconfig' : 'kubeconfig.yaml'}"`)
			s.Write("unwilt.yaml", settings)
			wantTrouble(t, s.Report("status"), report.KubeconfigWrongCluster)

			shared := s.Read("kubeconfig.yaml")
			s.DownAtCleanup()
			s = s.With("UNWILT_KUBECONFIG=" + writeLiveKubeconfig(s))
			wantTrouble(t, s.Report("fix"))
			for env := range servers {
				wantKubectlUser(t, s, ".unwilt/"+env+".kubeconfig", env)
			}
			if s.Read("kubeconfig.yaml") != shared {
				t.Error("Terraform's own file was changed")
			}
		})
	}
}

func TestClientIsServedWhileAnApplyRuns(t *testing.T) {
	t.Parallel()
	for name, remote := range map[string]bool{"local state": false, "a remote backend": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stack := newGatedStack(t, remote, rig.Token{})
			s := stack.s
			writeLiveKubeconfig(s)
			finish := stack.beginApply()
			s.Edit(stack.Kubeconfig, stack.CurrentToken(), stack.Client.Mint(rig.Expired))
			during, mints := s.Read(stack.Kubeconfig), stack.Client.Counts().Mints
			for range 2 {
				wantKubectlUser(t, s, liveKubeconfig, rig.DefaultSubject)
			}
			if minted := stack.Client.Counts().Mints - mints; s.Read(stack.Kubeconfig) != during || minted != 1 {
				t.Errorf("the file was written during the apply, or %d tokens were minted", minted)
			}
			// An apply deletes the file some time before it writes the next.
			s.Remove(stack.Kubeconfig)
			wantKubectlUser(t, s, liveKubeconfig, rig.DefaultSubject)
			s.Write(stack.Kubeconfig, during)

			finish()
			s.Unwilt("fix").OK()
			if user := stack.Cluster.WhoIs(t, stack.CurrentToken()); user != rig.DefaultSubject {
				t.Errorf("after the apply, the cluster takes the file's token for %q", user)
			}
		})
	}
}

func TestLeaseIsDroppedWhenTheApplyReplacesTheCluster(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Token: rig.Expired})
	stranger, _ := countingServer(t)
	apply := s.Command(rig.Need(t, rig.Terraform), "apply", "-var=generation=2", "-var=server="+stranger)
	prompt, err := apply.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	applying := rig.Launch(t, apply)
	applying.WaitFor("Enter a value")
	args := []string{"credential", "--context", "dev", "--kubeconfig", s.Path(stack.Kubeconfig)}
	leased := parseExecAnswer(t, s.Unwilt(args...).OK().Stdout).Status.Token
	if user := stack.Cluster.WhoIs(t, leased); user != rig.DefaultSubject {
		t.Fatalf("while the apply waits at its prompt, the cluster takes the lease for %q", user)
	}

	fmt.Fprintln(prompt, "yes")
	applying.Wait().OK()
	if after := parseExecAnswer(t, s.Unwilt(args...).OK().Stdout).Status.Token; after == leased || after != stack.CurrentToken() {
		t.Error("the old cluster's lease is served for the new one")
	}
}

func TestRenderedFilesMayBeLeftAlone(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	stack := s.GKEAuth(rig.Stack{NoAutoApply: true, Token: rig.Token{Age: 50 * time.Minute}, NoGarden: true})
	s.Write("unwilt.yaml", "renderedFiles: leave\n")
	rendered := s.Read(stack.Kubeconfig)
	wantJust(t, s.Report("fix"), report.KubeconfigReadOnly, report.Warning, "renderedFiles: leave", "unwilt kubeconfig")

	writeLiveKubeconfig(s)
	wantQuiet(t, s.Report("fix"))
	served := askForCredential(t, s).Status.Token
	if s.Read(stack.Kubeconfig) != rendered || strings.Contains(rendered, served) || stack.Cluster.WhoIs(t, served) == "" {
		t.Error("want the file as Terraform wrote it, and a new token for clients")
	}
}
