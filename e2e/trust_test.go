package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

func TestPromptStartsNoProgramAndOpensNoConnection(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct{ provider, config string }{
		"binary in unwilt.yaml":      {"initRoot: infra", "terraform: [{root: infra, binary: ./script}]\n"},
		"version in Garden's config": {"initRoot: infra\n    version: SCRIPT", ""},
		"the terraform on PATH":      {"initRoot: infra\n    version: null", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, ran := rig.New(t), "~/ran"
			server, visits := countingServer(t)
			script := s.Script("script", "echo \"$0 $*\" >>"+report.ShellWord(s.Path(ran)))
			s.Script(filepath.Join(s.Bin, "terraform"), "exec "+report.ShellWord(script)+` "$@"`)
			writeGardenConfig(s, strings.Replace(row.provider, "SCRIPT", script, 1))
			s.Write("infra/main.tf", "terraform {\n  backend \"http\" {}\n}\n")
			s.Write("infra/.terraform/terraform.tfstate",
				fmt.Sprintf(`{"version": 3, "backend": {"type": "http", "config": {"address": %q}}}`, server))
			cacheRegistry(s, "one")
			cluster := &rig.Cluster{Server: server, CA: rig.NewCA()}
			s.Write("token.yaml", cluster.Kubeconfig("token", "token: "+rig.NewClient(t).Mint(rig.Token{})))
			s.Write("plugin.yaml", cluster.Kubeconfig("plugin",
				fmt.Sprintf("exec: {apiVersion: %s, command: %q, interactiveMode: Never}", execV1, script)))
			s.Write("unwilt.yaml", row.config+
				"kubeconfigs: [token.yaml, plugin.yaml]\nrenew: [{user: token, command: [./script]}]\n")

			short := s.Unwilt("status", "--short")
			if s.Exists(ran) {
				t.Fatalf("it ran %s", s.Read(ran))
			}
			short.OK().Says("unchecked")
			if visits.Load() > 0 {
				t.Error("it opened a connection")
			}
			s.Unwilt("fix")
			if !s.Exists(ran) || visits.Load() == 0 {
				t.Error("fix sets off neither trap, so they prove nothing")
			}
		})
	}
}

// rebuild is two clusters, and a state whose backup has the old one where the state has the new.
type rebuild struct {
	*rig.Sandbox
	client   *rig.Client
	old, new *apiFront
}

func newRebuild(t *testing.T) rebuild {
	t.Helper()
	cluster := rig.SharedCluster(t)
	return rebuild{rig.New(t), rig.NewClient(t), newAPIFront(t, cluster), newAPIFront(t, cluster)}
}

// render writes the state and its backup, for a file that Terraform renders.
func (r rebuild) render(before, after string) {
	r.Write("terraform.tfstate.backup", handState(nil, fileInState("kubeconfig.yaml", before)))
	r.Write("terraform.tfstate", handState(nil, fileInState("kubeconfig.yaml", after)))
}

func TestTrustInABackupEndsAtTheProjectsOwnFiles(t *testing.T) {
	t.Parallel()
	for name, inState := range map[string]func(*rig.Client) string{
		"state has no credential": func(*rig.Client) string { return "{}" },
		"state has its own":       func(c *rig.Client) string { return "token: " + c.Mint(rig.Token{}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRebuild(t)
			token := r.client.Mint(rig.Token{})
			own := r.old.Kubeconfig("dev", "token: "+token)
			r.Write(homeKubeconfig, own)
			r.Write("terraform.tfstate.backup", handState(rig.Outputs{"kubeconfig": r.old.Kubeconfig("dev", "{}")}))
			r.Write("terraform.tfstate", handState(rig.Outputs{"kubeconfig": r.new.Kubeconfig("dev", inState(r.client))}))
			r.Unwilt("fix")
			if r.Read(homeKubeconfig) != own {
				t.Errorf("the user's own file was rewritten:\n%s", r.Read(homeKubeconfig))
			}
			if len(r.new.reviewsOf(token)) > 0 || len(r.old.reviewsOf(token)) == 0 {
				t.Error("the token went to the other server, or not to its own")
			}
		})
	}
}

func TestTrustKeepsEveryOldCredentialFromARebuiltCluster(t *testing.T) {
	t.Parallel()
	withAdmin := func(kubeconfig, token string) string {
		return strings.Replace(kubeconfig, "users:\n", "  - {name: admin, context: {cluster: dev, user: admin}}\n"+
			"users:\n  - {name: admin, user: {token: "+token+"}}\n", 1)
	}
	for name, row := range map[string]struct {
		// after returns what state now renders.
		after func(r rebuild) string
		cause string
	}{
		"state has none for the user": {
			func(r rebuild) string { return withAdmin(r.new.Kubeconfig("dev", "{}"), r.client.Mint(rig.Token{})) },
			"must not be sent",
		},
		"state has none for another user of the cluster": {
			func(r rebuild) string { return r.new.Kubeconfig("dev", "token: "+r.client.Mint(rig.Token{})) },
			"user admin, which is for the old cluster",
		},
		"the new token is for another subject": {
			func(r rebuild) string {
				other := r.new.Kubeconfig("dev", "token: "+r.client.Mint(rig.Token{Subject: "colleague"}))
				return withAdmin(other, r.client.Mint(rig.Token{}))
			},
			"another identity (colleague, not developer)",
		},
		"state has one for each": {after: func(r rebuild) string {
			return withAdmin(r.new.Kubeconfig("dev", "token: "+r.client.Mint(rig.Token{})), r.client.Mint(rig.Token{}))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRebuild(t)
			dev, admin := r.client.Mint(rig.Token{}), r.client.Mint(rig.Token{})
			before, after := withAdmin(r.old.Kubeconfig("dev", "token: "+dev), admin), row.after(r)
			r.Write("kubeconfig.yaml", before)
			r.render(before, after)
			fixed := r.Report("fix")
			if len(r.new.reviewsOf(dev))+len(r.new.reviewsOf(admin)) > 0 {
				t.Error("the new cluster got a token of the old one")
			}
			want := after
			if row.cause != "" {
				want = before
				findingThatSays(t, fixed, report.KubeconfigStale, row.cause)
			}
			if got := r.Read("kubeconfig.yaml"); got != want {
				t.Errorf("the file is now:\n%s", got)
			}
		})
	}
}

func TestTrustMakesNoFolderUnderAnotherMachinesHome(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	otherHome := filepath.Join(s.Root, "Users", "colleague")
	kubeconfig := rig.SharedCluster(t).Kubeconfig("dev", "token: "+rig.NewClient(t).Mint(rig.Token{}))
	s.Write("terraform.tfstate", handState(nil, fileInState(otherHome+"/.kube/dev.yaml", kubeconfig)))
	fixed := s.Report("fix")
	if s.Exists(filepath.Dir(otherHome)) {
		t.Error("the folders were made")
	}
	findingThatSays(t, fixed, report.KubeconfigMissing, otherHome, "another machine")
}

func TestEnvFileIsExpandedFromTheServicesEnvironment(t *testing.T) {
	t.Parallel()
	// A script stands in for Terraform. It is found only on the envFile's PATH, and gives a state with what it was given.
	for name, config := range map[string]string{
		"a binary by its path": "binary: infra/bin/own-terraform", "a binary by its name": "binary: own-terraform",
		"no binary named": "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.New(t)
			s.Write("project.garden.yml", registryProject)
			s.Write("infra/.terraform/terraform.tfstate", `{"version": 3, "backend": {"type": "http", "config": {}}}`)
			s.Write("infra/main.tf", "terraform {\n  backend \"http\" {}\n}\n")
			s.Script("infra/bin/own-terraform", "echo \"$KEY $PATH\" >~/given\ncat <<'END'\n"+registryState("new")+"\nEND")
			s.Sh("rm -f " + s.Bin + "/terraform " + s.Bin + "/tofu; ln -s own-terraform infra/bin/terraform").OK()
			s.Write(".env", "PATH=$PATH:./bin\nKEY=$HOME/k.json\n")
			s.Write("unwilt.yaml", "terraform: [{root: infra, envFile: .env, "+config+"}]\n")
			cacheRegistry(s, "new")
			wantQuiet(t, s.Report("status"))
			if got, want := s.Read("~/given"), s.Home+"/k.json "+s.Env["PATH"]+":./bin\n"; got != want {
				t.Errorf("it was given %q, not %q", got, want)
			}
		})
	}
}
