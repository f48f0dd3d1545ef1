package e2e

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

func wantVerdictOf(t *testing.T, r report.Report, want report.Verdict) {
	t.Helper()
	if r.Verdict != want || r.Healthy != (want != report.VerdictError) {
		t.Fatalf("want %s; got %s, healthy %t, with %+v and %+v", want, r.Verdict, r.Healthy, r.Findings, r.Unchecked)
	}
}

func TestVerdictOfAnEmptyFolderIsUncheckedAndNoFailure(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	for _, command := range []string{"status", "fix", "doctor"} {
		wantVerdictOf(t, s.Unwilt(command, "--json").OK().Report(), report.VerdictUnchecked)
		if printed := s.Unwilt(command).OK().Says("not everything was checked").Stdout; strings.Contains(printed, "✓") {
			t.Errorf("%s is green:\n%s", command, printed)
		}
		s.Unwilt(command, "--env", "nope").Exits(2).Says(`no environment "nope"`)
	}
	s.Unwilt("status", "--short").OK().Says("? unchecked")
}

func TestVerdictBecomesOKByTheCommandsForWhatIsUnchecked(t *testing.T) {
	t.Parallel()
	p := newAdvisee(t)
	backend := newStateServer(t)
	p.apply(backend.block() + `output "a" { value = 1 }`)
	p.Remove(advisedRoot + "/.terraform") // as in a fresh clone
	answer := `{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "` +
		p.token(rig.Token{}) + `"}}`
	plugin := p.Script("~/plugin", "echo "+report.ShellWord(answer))
	p.setUser("exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: " + rig.JSON(plugin) + "}")

	r := p.Unwilt("status", "--json").OK().Report()
	wantVerdictOf(t, r, report.VerdictUnchecked)
	if len(r.Unchecked) != 2 {
		t.Fatalf("want the root and the exec user, got %+v", r.Unchecked)
	}
	for _, u := range r.Unchecked {
		p.Sh(u.Command).OK()
	}
	p.Unwilt("status").OK().Says("All is well")
}

func TestVerdictIsNotGreenWhileAnApplyKeepsAnExpiredToken(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t)
	w := newVerdictWorld(t, exportedLayout, twoClusters{"dev": cluster, "staging": cluster})
	for _, command := range []string{"status", "fix", "doctor"} {
		r := w.Unwilt(command, "--json").OK().Report()
		wantVerdictOf(t, r, report.VerdictOK)
		wantQuiet(t, r)
	}
	w.Edit(w.kubeconfig("dev"), w.TokenIn(w.kubeconfig("dev"), worldContext), w.client.Mint(rig.Expired))
	w.startLongApply("dev")
	if r := w.Report("fix"); r.Verdict == report.VerdictOK {
		t.Errorf("the token has expired, and the report is %+v", r)
	}
	w.finishApply()
	wantVerdictOf(t, w.Report("fix"), report.VerdictOK)
	wantKubectlUser(t, w.Sandbox, w.kubeconfig("dev"), rig.DefaultSubject)
}

func TestVerdictAgreesWithGardensClientOnWhatItRefuses(t *testing.T) {
	t.Parallel()
	node := startGardensClient(t)
	add := func(list, entry string) func(*advisee) {
		return func(p *advisee) { p.Edit(advisedFile, list+":\n", list+":\n  - "+entry+"\n") }
	}
	// names is part of the finding; without it, the client takes the file.
	for name, c := range map[string]struct {
		given func(*advisee)
		names string
	}{
		"a sound file":                     {func(*advisee) {}, ""},
		"an unused cluster with no server": {add("clusters", "{name: old, cluster: {}}"), "Cluster old"},
		"an unused context, no cluster":    {add("contexts", "{name: old, context: {user: dev}}"), "Context old"},
		"a cluster with no name":           {add("clusters", "{cluster: {server: 'https://a.test'}}"), "clusters"},
		"a user with no name":              {add("users", "{user: {}}"), "users"},
		"an unused context with no user":   {add("contexts", "{name: old, context: {cluster: dev}}"), ""},
		"one whose cluster is not there":   {add("contexts", "{name: old, context: {cluster: gone}}"), ""},
		"an unused user with a tokenFile":  {add("users", "{name: old, user: {tokenFile: /dev/null}}"), ""},
		"a tokenFile in use": {func(p *advisee) {
			p.setUser("tokenFile: " + rig.JSON(p.Write("~/token", p.token(rig.Token{}))))
		}, "User dev"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newAdvisee(t)
			c.given(p)
			wantKubectlUser(t, p.Sandbox, advisedFile, rig.DefaultSubject)
			got, r := node.reach(t, p.Path(advisedFile), "dev"), p.Report("status")
			if strings.HasPrefix(got, "failed") != (c.names != "") {
				t.Fatalf("Garden's client gives %s", got)
			}
			if c.names == "" {
				wantVerdictOf(t, r, report.VerdictOK)
				return
			}
			wantVerdictOf(t, r, report.VerdictError)
			wantWording(t, r.Findings[0], advisedFile, c.names)

			p.Remove("project.garden.yml")
			wantQuiet(t, p.With("KUBECONFIG="+p.Path(advisedFile)).Report("status"))
		})
	}
}

func TestGardenEnvironmentThatWasJustUsedIsRenewed(t *testing.T) {
	t.Parallel()
	s, client, cluster := rig.New(t), rig.NewClient(t), rig.SharedCluster(t)
	s.Write("project.garden.yml", "apiVersion: garden.io/v2\nkind: Project\nname: demo\n"+
		"environments: [{name: dev}, {name: staging}, {name: prod}]\nproviders:\n"+
		"- {name: terraform, initRoot: '${environment.name}', version: null}\n")
	expired := client.Mint(rig.Expired)
	for _, env := range []string{"dev", "staging", "prod"} {
		s.Write(env+"/main.tf", `output "name" { value = "`+env+`" }`)
		s.Init(rig.Terraform, env).Apply()
	}
	garden := s.GardenProject("name")
	// Only the real Garden resolves a kubernetes provider, so it is added for unwilt's eyes once Garden has run.
	garden.Deploy("staging")
	s.Write("project.garden.yml", s.Read("project.garden.yml")+
		"- {name: kubernetes, context: '${environment.name}', kubeconfig: '${environment.name}.yaml'}\n")
	s.Write(".gardenignore", "*.yaml\n")
	var rules []string
	for _, env := range []string{"dev", "staging", "prod"} {
		s.Write(env+".yaml", cluster.Kubeconfig(env, "token: "+expired))
		rules = append(rules, "{user: "+env+", command: "+rig.JSON(client.TokenCommand())+"}")
	}
	s.Write("unwilt.yaml", "renew: ["+strings.Join(rules, ", ")+"]\n")

	renewed := func() []string {
		return slices.DeleteFunc([]string{"dev", "staging", "prod"}, func(env string) bool {
			return s.TokenIn(env+".yaml", env) == expired
		})
	}
	service := s.Watch()
	rig.Eventually(t, "two renewals", func() bool { return len(renewed()) >= 2 })
	r := service.Settled()
	if want := []string{"dev", "staging"}; !slices.Equal(r.Environments, want) || !slices.Equal(renewed(), want) {
		t.Errorf("%q are in use, and %q were renewed", r.Environments, renewed())
	}

	t.Log("The running service takes up an environment when Garden first runs there.")
	config, _, _ := strings.Cut(s.Read("project.garden.yml"), "- {name: kubernetes")
	s.Write("project.garden.yml", config)
	service.Settled()
	garden.Deploy("prod")
	rig.Eventually(t, "prod to be in use", func() bool { return slices.Contains(service.Report().Environments, "prod") })
}

// Only the real Garden picks a context. With the stand-in, unwilt's choice is compared with what that was seen to pick.
func TestGardenPicksTheLocalContextThatUnwiltChecks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		contexts      []string
		current, want string
	}{
		"the first local one, where the current one is remote": {[]string{"prod", "kind-z", "kind-a"}, "prod", "kind-z"},
		"the current one, if it is local":                      {[]string{"kind-a", "colima"}, "colima", "colima"},
		"the first of any kind, where none is local":           {[]string{"zone", "prod"}, "prod", "zone"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newAdvisee(t)
			var contexts, users []string
			for _, name := range c.contexts {
				contexts = append(contexts, "{name: "+name+", context: {cluster: c, user: "+name+"}}")
				users = append(users, "{name: "+name+", user: {token: "+p.token(rig.Token{Subject: name})+"}}")
			}
			p.Write("~/source.yaml", "apiVersion: v1\nkind: Config\ncurrent-context: "+c.current+
				"\nclusters: [{name: c, cluster: {server: '"+p.cluster.Server+"', certificate-authority: "+p.cluster.CAFile+
				"}}]\ncontexts: ["+strings.Join(contexts, ", ")+"]\nusers: ["+strings.Join(users, ", ")+"]\n")
			p.Write("project.garden.yml", providersHead+"- name: local-kubernetes\n"+
				"  kubeconfig: ${local.env.UNWILT_KUBECONFIG || '"+p.Path("~/source.yaml")+"'}\n"+
				"  setupIngressController: false\n")

			r := p.Report("fix")
			wantVerdictOf(t, r, report.VerdictOK)
			if got := r.Credentials; got[0].Identity != c.want || got[1].InUse {
				t.Errorf("want just %s in use, got %+v", c.want, got)
			}
			live := writeLiveKubeconfig(p.Sandbox)
			wantKubectlUser(t, p.Sandbox, live, c.want)
			if !rig.RealGarden() {
				return
			}
			for _, offered := range []string{"", live} {
				if got := contextThatGardenPicks(t, p.With("UNWILT_KUBECONFIG="+offered)); got != c.want {
					t.Errorf("with UNWILT_KUBECONFIG=%s, Garden picks %s", offered, got)
				}
			}
		})
	}
}

// contextThatGardenPicks runs the real Garden until it has logged its choice.
func contextThatGardenPicks(t *testing.T, s *rig.Sandbox) string {
	t.Helper()
	program, err := exec.LookPath("garden")
	verdictMust(t, err)
	s.Tool("git", "init", "--quiet").OK()
	garden := s.With("GARDEN_OFFLINE=true", "GARDEN_DISABLE_ANALYTICS=true", "GARDEN_DISABLE_VERSION_CHECK=true",
		"NO_COLOR=1").Start(program, "get", "status")
	defer garden.Stop()
	choice := regexp.MustCompile(`(?:Using \w+ context|first available): (\S+)\n`)
	rig.Eventually(t, "Garden's choice", func() bool { return choice.MatchString(garden.Output()) || garden.Ended() })
	picked := choice.FindStringSubmatch(garden.Output())
	if picked == nil {
		t.Fatal("Garden ended without a choice")
	}
	return picked[1]
}
