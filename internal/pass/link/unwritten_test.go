package link_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

// output is an apply whose kubeconfig is only an output. It returns that.
func output(s *scene.Scene, token string) string {
	kubeconfig := s.Cluster.Kubeconfig(scene.Bearer(token))
	s.Output(kubeconfig, token)
	return kubeconfig
}

func tokenIn(s *scene.Scene, path string) string {
	s.T.Helper()
	f, err := kube.Load(s.Path(path))
	s.Must(err)
	return f.Users["dev"].Credential.Token.Reveal()
}

func TestAnExportIsFoundAndKeptFresh(t *testing.T) {
	type row struct {
		given func(*scene.Scene)
		want  string
	}
	const renewed = "credential.expired/error -> renew"
	exportedTo := func(name string) func(*scene.Scene) {
		return func(s *scene.Scene) { s.Write(name, output(s, s.Token(scene.Dead))) }
	}
	scene.Table(t, map[string]row{
		"in no file":          {func(s *scene.Scene) { output(s, s.Token(scene.Dead)) }, "->"},
		"at ./kubeconfig":     {exportedTo("kubeconfig"), renewed},
		"with an extension":   {exportedTo("kube_config.yml"), renewed},
		"set aside":           {exportedTo("kubeconfig.old"), "->"},
		"a folder of its own": {exportedTo("kubeconfig/old"), "->"},
		"another cluster's": {func(s *scene.Scene) {
			exportedTo("kubeconfig")(s)
			s.Write("kubeconfig", scene.NewCluster(s.T).Kubeconfig(scene.Bearer(s.Token(scene.Dead))))
		}, "->"},
		"applied since": {func(s *scene.Scene) {
			exportedTo("kubeconfig")(s)
			output(s, s.Token(scene.Fresh))
		}, "kubeconfig.stale/error -> copy"},
		"applied since by a colleague": {func(s *scene.Scene) {
			s.Terraform.Remote = true
			exportedTo("kubeconfig")(s)
			output(s, s.TokenOf("colleague", scene.Fresh))
		}, renewed},
		"rebuilt since": {func(s *scene.Scene) {
			s.Write("kubeconfig", output(s, s.Token(scene.Fresh)))
			s.Pass()
			s.Cluster = scene.NewCluster(s.T)
			output(s, s.Token(0))
		}, "kubeconfig.stale/error -> copy"},
		"where the resource says": {func(s *scene.Scene) {
			s.Write("dev-config", s.Cluster.Kubeconfig(scene.Bearer(s.Token(scene.Dead))))
			s.Write("main.tf", `resource "kind_cluster" "dev" {}`)
			s.Write(scene.State, fmt.Sprintf(`{"version": 4, "lineage": "l", "resources": [{"mode": "managed",
				"type": "kind_cluster", "name": "dev", "instances": [{"attributes": {"kubeconfig": %q,
				"kubeconfig_path": "dev-config"}}]}]}`, s.Cluster.Kubeconfig(scene.Bearer(s.Token(scene.Fresh)))))
		}, "kubeconfig.stale/error -> copy"},
	}, func(_ *testing.T, s *scene.Scene, r row) {
		r.given(s)
		s.Expect(r.want)
		s.Fix()
		s.Expect("->")
	})
}

// twinOf returns the file that a client of the live kubeconfig asks about for context dev.
func twinOf(s shells) string {
	live, err := kube.ReadLive(s.Path(firstLive))
	s.Must(err)
	return live.OriginOf("dev").File
}

// call is a client of context dev, and returns the token that it is given.
func (s shells) call() string {
	s.T.Helper()
	s.Options.Clients = []snapshot.Client{{Files: []string{twinOf(s)}, Context: "dev"}}
	defer func() { s.Options.Clients = nil }()
	s.serve("")
	s.Expect("->")
	return tokenIn(s.Scene, twinOf(s))
}

func TestAnOutputThatNobodyUsesIsLeftAlone(t *testing.T) {
	s := newShells(scene.New(t))
	s.Terraform.Remote = true
	output(s.Scene, s.Token(scene.Dead))
	s.Cluster.SetDown(true)
	s.ask("")
	s.Expect("->")
	_, err := os.Stat(twinOf(s))
	planned := fmt.Sprint(s.Runs("terraform"))
	if got := s.reaches(firstLive); got != "prod.invalid" || twinOf(s) == "" || err == nil || strings.Contains(planned, "-refresh-only") {
		t.Errorf("it leads to %s, the twin %q gives %v, and Terraform ran as %s", got, twinOf(s), err, planned)
	}
}

func TestAnOutputIsServedWithNoFile(t *testing.T) {
	for _, shared := range []bool{false, true} {
		s := newShells(scene.New(t))
		s.Terraform.Remote = shared
		inState := s.Token(scene.Fresh)
		output(s.Scene, inState)
		s.ask("")
		first := s.call()
		if (first == inState) == shared {
			t.Errorf("in a shared state (%t), state's token was taken: %t", shared, first == inState)
		}
		s.Wait(scene.Dead)
		if s.call() == first {
			t.Error("the token was not renewed")
		}
		s.Cluster = scene.NewCluster(t)
		output(s.Scene, s.Token(0))
		s.call()
		if !strings.Contains(s.Read(firstLive), s.Cluster.URL) || !strings.Contains(s.Read(twinOf(s)), s.Cluster.URL) {
			t.Errorf("the rebuilt cluster was not followed:\n%s", s.Read(firstLive))
		}
	}
}

func TestWhereAnOutputsContextLeads(t *testing.T) {
	type row struct {
		// given follows an apply of dev.invalid, and is followed by `unwilt kubeconfig`.
		given            func(shells)
		reaches, finding string
	}
	at := func(server string) string { return strings.ReplaceAll(source("dev"), "dev.invalid", server) }
	chosen := func(s shells) {
		s.ask("")
		s.use("dev", "")
		s.serve("")
	}
	selectOther := func(s shells) {
		own := s.Read(scene.State)
		s.Terraform.Lineage = "other"
		s.Output(at("other.invalid"), "")
		s.Write("terraform.tfstate.d/other/"+scene.State, s.Read(scene.State))
		s.Write(scene.State, own)
		s.Write(".terraform/environment", "other")
	}
	scene.Table(t, map[string]row{
		"the person stays where they are": {func(shells) {}, "prod.invalid", "->"},
		"one who is nowhere starts on it": {func(s shells) { s.Remove("~/.kube/config") }, "dev.invalid", "->"},
		"it can be chosen":                {chosen, "dev.invalid", "->"},
		"their own context keeps its name": {
			func(s shells) { s.Write("~/.kube/config", at("mine.invalid")) }, "mine.invalid", "project.unresolved/info ->",
		},
		"it does not take the place of one that has gone": {func(s shells) {
			s.Write("~/.kube/config", at("mine.invalid"))
			s.ask("")
			s.Write("~/.kube/config", source("prod"))
		}, "mine.invalid", "->"},
		"a plugin's cluster is followed": {func(s shells) {
			chosen(s)
			s.Output(at("new.invalid"), "")
			s.serve("")
			if !strings.Contains(s.Read(twinOf(s)), "new.invalid") {
				s.T.Error("the twin has the old cluster")
			}
		}, "new.invalid", "->"},
		"another workspace does not move it": {func(s shells) { chosen(s); selectOther(s) }, "dev.invalid", "->"},
		"even once its own is destroyed": {func(s shells) {
			chosen(s)
			selectOther(s)
			s.Write(scene.State, `{"version": 4, "serial": 9, "lineage": "lineage"}`)
		}, "dev.invalid", "->"},
	}, func(t *testing.T, s *scene.Scene, r row) {
		shells := newShells(s)
		s.Setenv("PATH", "/bin")
		s.Output(source("dev"), "")
		r.given(shells)
		if got := shells.reaches(shells.ask("")); got != r.reaches {
			t.Errorf("it leads to %s, not %s:\n%s", got, r.reaches, s.Read(firstLive))
		}
		s.Expect(r.finding)
	})
}

func TestGardenGetsAContextThatIsOnlyInItsOutputs(t *testing.T) {
	s := newShells(scene.New(t))
	s.Write("project.garden.yml", "apiVersion: garden.io/v2\nkind: Project\nname: demo\nenvironments: [{name: dev}]\n"+
		"providers: [{name: terraform, initRoot: .}, {name: kubernetes, context: dev, kubeconfig: .unwilt/dev.kubeconfig}]\n")
	output(s.Scene, s.Token(scene.Dead))
	s.ask("")
	s.Expect("->")
	if got := s.reaches(".unwilt/dev.kubeconfig"); "https://"+got != s.Cluster.URL {
		t.Errorf("it leads to %s", got)
	}
}

func TestAColleaguesTokenWithNoSourceIsNotServed(t *testing.T) {
	s := newShells(scene.New(t))
	s.Terraform.Remote = true
	s.Output(s.Cluster.Kubeconfig(scene.Bearer(s.Token(scene.Fresh))), "another")
	s.ask("")
	s.Expect("->")
	s.use("dev", "")
	s.serve("")
	s.Expect("kubeconfig.missing/error ->", "may be a colleague's")
}
