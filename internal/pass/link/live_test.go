package link_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

const firstLive = ".unwilt/kubeconfig"

// source returns a kubeconfig whose first context is current. Context X has the cluster X-cluster, at X.invalid, and
// the user X-user.
func source(contexts ...string) string {
	config := api.NewConfig()
	config.CurrentContext = contexts[0]
	for _, name := range contexts {
		config.Contexts[name] = &api.Context{Cluster: name + "-cluster", AuthInfo: name + "-user"}
		config.Clusters[name+"-cluster"] = &api.Cluster{Server: "https://" + name + ".invalid"}
		config.AuthInfos[name+"-user"] = &api.AuthInfo{Exec: &api.ExecConfig{APIVersion: kube.ExecV1beta1, Command: "sh"}}
	}
	text, _ := clientcmd.Write(*config)
	return string(text)
}

// shells is a project whose live kubeconfigs are written from several shells. ~/.kube/config is on prod.
type shells struct{ *scene.Scene }

func newShells(s *scene.Scene) shells {
	s.Write("~/.kube/config", source("prod", "staging"))
	return shells{s}
}

// ask is `unwilt kubeconfig`, and returns the path.
func (s shells) ask(kubeconfig string) string {
	s.T.Helper()
	s.Options.Live = true
	defer func() { s.Options.Live = false }()
	s.serve(kubeconfig)
	lives := s.Pass().ShellLives
	return lives[slices.IndexFunc(lives, func(l *snapshot.Live) bool { return l.Asked })].Path
}

// serve is the service's work, in a shell that has not asked.
func (s shells) serve(kubeconfig string) {
	s.Setenv("KUBECONFIG", kubeconfig)
	s.Wait(time.Minute)
	s.Fix()
}

func (s shells) load(path string) *api.Config {
	s.T.Helper()
	config, err := clientcmd.LoadFromFile(s.Path(path))
	s.Must(err)
	return config
}

// edit changes a file as `kubectl config` does.
func (s shells) edit(path string, change func(*api.Config)) {
	config := s.load(path)
	change(config)
	s.Must(clientcmd.WriteToFile(*config, s.Path(path)))
}

func (s shells) use(context, namespace string) {
	s.edit(firstLive, func(c *api.Config) { c.CurrentContext, c.Contexts[context].Namespace = context, namespace })
}

// reaches returns the server and the namespace of a file's current context.
func (s shells) reaches(path string) string {
	config := s.load(path)
	context := config.Contexts[config.CurrentContext]
	if context == nil {
		return "nothing"
	}
	return strings.TrimSuffix(strings.TrimPrefix(config.Clusters[context.Cluster].Server, "https://")+"/"+context.Namespace, "/")
}

func (s shells) own(contexts ...string) {
	s.Write("own.yaml", source(contexts...))
	s.Write("unwilt.yaml", "kubeconfigs: [own.yaml]\n")
}

func TestWhereALiveKubeconfigLeads(t *testing.T) {
	type history struct {
		// steps returns the path that the shell has.
		steps func(shells) string
		want  string
	}
	scene.Table(t, map[string]history{
		"to the asking shell's cluster, whatever the service's": {func(s shells) string {
			s.Write("dev.yaml", source("dev"))
			path := s.ask("dev.yaml")
			s.serve("")
			return path
		}, "dev.invalid"},
		"also if another shell has asked first": {func(s shells) string {
			s.ask("")
			s.Write("dev.yaml", source("dev"))
			path := s.ask("dev.yaml")
			s.serve("")
			return path
		}, "dev.invalid"},
		"and that other shell stays where it was": {func(s shells) string {
			path := s.ask("")
			s.Write("dev.yaml", source("dev"))
			s.serve(s.ask("dev.yaml"))
			return path
		}, "prod.invalid"},
		"to the same after it has been deleted": {func(s shells) string {
			s.Write("dev.yaml", source("dev", "test"))
			s.ask("dev.yaml")
			s.use("test", "")
			s.serve("")
			s.Remove(firstLive)
			s.Setenv(kube.LiveVariable, firstLive)
			s.serve("")
			return firstLive
		}, "test.invalid"},
		"not to another project's own cluster": {func(s shells) string {
			other := newShells(scene.New(s.T))
			other.own("theirs")
			return s.ask(other.ask(""))
		}, "prod.invalid"},
		"to the source's context that was chosen in another project": {func(s shells) string {
			other := newShells(scene.New(s.T))
			path := other.ask("")
			other.use("staging", "")
			return s.ask(path)
		}, "staging.invalid"},
		"to the project's own cluster at first": {func(s shells) string {
			s.own("mine", "also-mine")
			return s.ask("")
		}, "mine.invalid"},
		"also if the service wrote it before there was one": {func(s shells) string {
			s.serve(firstLive)
			s.own("mine")
			return s.ask("")
		}, "mine.invalid"},
		"not to a source's context just because the project names it": {func(s shells) string {
			s.Write("unwilt.yaml", "contexts: [staging]\n")
			return s.ask("")
		}, "prod.invalid"},
		"not to the project's own once a shell is on it": {func(s shells) string {
			s.ask("")
			s.own("mine")
			return s.ask("")
		}, "prod.invalid"},
		"not where the source is switched to": {func(s shells) string {
			s.serve(firstLive)
			s.Write("~/.kube/config", source("staging", "prod"))
			s.serve("")
			return firstLive
		}, "prod.invalid"},
		"to the chosen context and namespace after that has gone and come back": {func(s shells) string {
			s.ask("")
			s.use("staging", "shop")
			for _, contexts := range [][]string{{"prod"}, {"prod", "staging"}} {
				s.Write("~/.kube/config", source(contexts...))
				s.serve("")
			}
			return firstLive
		}, "staging.invalid/shop"},
		"not to a source's namesake of the project's context that has gone": {func(s shells) string {
			s.own("mine")
			s.Write("~/.kube/config", strings.ReplaceAll(source("mine"), "mine.invalid", "prod.invalid"))
			s.ask("")
			s.Remove("unwilt.yaml")
			s.serve("")
			return firstLive
		}, "mine.invalid"},
		"to a context of the person's own, whose names a source takes later": {func(s shells) string {
			s.ask("")
			s.edit(firstLive, func(c *api.Config) {
				c.Clusters["new-cluster"] = &api.Cluster{Server: "https://by-hand.invalid"}
				c.Contexts["by-hand"], c.CurrentContext = &api.Context{Cluster: "new-cluster"}, "by-hand"
			})
			s.Write("~/.kube/config", source("prod", "new"))
			s.serve("")
			if c := s.load(firstLive); c.Clusters[c.Contexts["new"].Cluster].Server != "https://new.invalid" {
				s.T.Error("the source's context has the person's cluster")
			}
			return firstLive
		}, "by-hand.invalid"},
		"to the next source's namesake, although another client misses the first source": {func(s shells) string {
			s.Write("first.yaml", strings.ReplaceAll(source("prod"), "prod.invalid", "first.invalid"))
			path := s.ask("first.yaml:~/.kube/config")
			s.Options.Clients = []snapshot.Client{{Files: []string{s.Path("first.yaml")}, Context: "prod"}}
			s.Remove("first.yaml")
			s.serve("")
			return path
		}, "prod.invalid"},
		"to a server that the person has set": {func(s shells) string {
			s.ask("")
			s.edit(firstLive, func(c *api.Config) { c.Clusters["prod-cluster"].Server = "https://tunnel.invalid" })
			s.Write("~/.kube/config", source("prod", "new"))
			s.serve("")
			return firstLive
		}, "tunnel.invalid"},
	}, func(t *testing.T, s *scene.Scene, c history) {
		shells := newShells(s)
		path := c.steps(shells)
		if got := shells.reaches(path); got != c.want {
			t.Errorf("it leads to %s, not %s:\n%s", got, c.want, s.Read(path))
		}
		if p := s.Pass(); strings.Contains(p.String(), "write-live") {
			t.Errorf("it never comes to rest: %s", p)
		}
	})
}

func TestALiveKubeconfigKeepsNamesAndThePathOfACA(t *testing.T) {
	s := newShells(scene.New(t))
	s.Write("~/.minikube/ca.crt", "a certificate")
	s.edit("~/.kube/config", func(c *api.Config) {
		c.Clusters["prod-cluster"].CertificateAuthority = "../.minikube/ca.crt"
		c.Contexts["viewer"] = &api.Context{Cluster: "prod-cluster", AuthInfo: "staging-user"}
		c.AuthInfos["loose"], c.Clusters["loose"] = &api.AuthInfo{Token: "planted"}, &api.Cluster{Server: "https://loose.invalid"}
	})
	live := s.load(s.ask(""))
	prod, viewer := live.Contexts["prod"], live.Contexts["viewer"]
	got := []string{prod.Cluster, prod.AuthInfo, viewer.Cluster, viewer.AuthInfo, live.Clusters[prod.Cluster].CertificateAuthority}
	want := []string{"prod-cluster", "prod-user", "prod-cluster@viewer", "staging-user@viewer", s.Path("~/.minikube/ca.crt")}
	if !slices.Equal(got, want) || live.AuthInfos["loose"].Exec == nil || live.Clusters["loose"] == nil ||
		strings.Contains(s.Read(firstLive), "planted") {
		t.Errorf("got %q in\n%s", got, s.Read(firstLive))
	}
}

func TestWhatIsWrongWithALiveKubeconfig(t *testing.T) {
	type fault struct {
		given      func(shells)
		want, says string
	}
	scene.Table(t, map[string]fault{
		"a typo": {func(s shells) { s.Write(firstLive, s.Read(firstLive)+"\tusers: [") }, "kubeconfig.unreadable/error ->", "leaves it alone"},
		"a static token": {func(s shells) {
			s.edit(firstLive, func(c *api.Config) { c.AuthInfos["prod-user"].Token = "pasted" })
		}, "kubeconfig.shadowed/warning ->", "config delete-user prod-user"},
		"a cloud's own entries in place of unwilt's": {func(s shells) {
			s.edit(firstLive, func(c *api.Config) {
				c.AuthInfos["cloud"], c.Contexts["prod"] = &api.AuthInfo{Token: "pasted"}, &api.Context{Cluster: "prod-cluster", AuthInfo: "cloud"}
			})
		}, "kubeconfig.shadowed/warning ->", "config delete-context prod"},
		"a binary that is gone": {func(s shells) {
			s.Project.Executable = s.Path("unwilt")
			s.Write("unwilt", "")
			s.serve("")
			s.Remove("unwilt")
		}, "kubeconfig.plugin-missing/error ->", "unwilt restart"},
	}, func(t *testing.T, s *scene.Scene, c fault) {
		shells := newShells(s)
		s.Setenv("PATH", "/bin")
		shells.ask("")
		c.given(shells)
		before := shells.Read(firstLive)
		shells.serve("")
		s.Expect(c.want, c.says)
		if strings.Contains(before, "pasted") != strings.Contains(s.Read(firstLive), "pasted") ||
			strings.Contains(before, "\t") && s.Read(firstLive) != before {
			t.Errorf("what the person wrote is lost:\n%s", s.Read(firstLive))
		}
	})
}

func TestAMovedBinaryIsFoundOnThePath(t *testing.T) {
	s := newShells(scene.New(t))
	s.Project.Executable = s.Path("gone")
	s.Write("bin/unwilt", "")
	s.Chmod("bin/unwilt", 0o700)
	s.Setenv("PATH", s.Path("bin")+":/bin")
	if got := s.load(s.ask("")).AuthInfos["prod-user"].Exec.Command; got != s.Path("bin/unwilt") {
		t.Errorf("its users run %s", got)
	}
}

func TestAFurtherLiveKubeconfigThatIsEmptiedGetsNoOtherShellsSources(t *testing.T) {
	s := newShells(scene.New(t))
	s.ask("")
	s.Write("dev.yaml", source("dev"))
	path := s.ask("dev.yaml")
	s.Write(path, "")
	s.serve("")
	s.Setenv("KUBECONFIG", path)
	if err := s.Pass().ShellErr; s.Read(path) != "" || err == nil {
		t.Errorf("its shell is told %v, and it has\n%s", err, s.Read(path))
	}
	if s.ask("dev.yaml") != path || s.reaches(path) != "dev.invalid" {
		t.Errorf("asked for again, it has\n%s", s.Read(path))
	}
}

// The file in testdata is in the format of 24158bd. The person had chosen staging, given it a namespace, and added a
// context with prod's cluster and user.
func TestALiveKubeconfigOfTheLastReleaseOpensWhole(t *testing.T) {
	s := newShells(scene.New(t))
	s.own("mine")
	older, err := os.ReadFile(filepath.Join("testdata", "live-24158bd.yaml"))
	s.Must(err)
	s.Write(firstLive, strings.ReplaceAll(string(older), "@HOME@", s.Project.Paths.Home))
	s.serve("")
	live := s.load(firstLive)
	mine := live.Contexts["by-hand"]
	if s.reaches(firstLive) != "staging.invalid/shop" || live.Contexts["staging"].AuthInfo != "staging-user" ||
		live.AuthInfos["staging"] != nil || live.Clusters[mine.Cluster].Server != "https://prod.invalid" ||
		live.AuthInfos[mine.AuthInfo].Exec.Command != "sh" {
		t.Errorf("it is now\n%s", s.Read(firstLive))
	}
}
