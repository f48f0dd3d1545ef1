package diagnose_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/rig/scene"
)

// verdictRow is a project, its verdict followed by what scene.Pass words, and some words of its findings or of what is
// unchecked.
type verdictRow struct {
	given      func(*scene.Scene)
	want, says string
}

const well, unchecked = "ok ->", "unchecked ->"

// verdicts starts each row from an empty folder.
func verdicts(t *testing.T, rows map[string]verdictRow) {
	t.Helper()
	scene.Table(t, rows, func(t *testing.T, s *scene.Scene, r verdictRow) {
		r.given(s)
		p := s.Pass()
		got, text := string(p.Result.Report.Verdict)+" "+p.String(), p.Text()+fmt.Sprint(p.Result.Report.Unchecked)
		if got != r.want || !strings.Contains(text, r.says) {
			t.Errorf("got %q, want %q with %q:\n%s", got, r.want, r.says, text)
		}
	})
}

// gardenWith writes a project whose environments are dev and staging.
func gardenWith(providers ...string) func(*scene.Scene) {
	return written("project.garden.yml", "apiVersion: garden.io/v2\nkind: Project\nname: demo\n"+
		"environments: [{name: dev}, {name: staging}]\nproviders: ["+strings.Join(providers, ", ")+"]\n")
}

const (
	localStack    = "{name: terraform, initRoot: .}"
	stackOfEach   = `{name: terraform, initRoot: ., workspace: "${environment.name}"}`
	namedProvider = "{name: kubernetes, context: dev, kubeconfig: kc.yaml}"
	localProvider = "{name: local-kubernetes}"
)

func gone(name string) func(*scene.Scene) { return func(s *scene.Scene) { s.Remove(name) } }

func later(d time.Duration) func(*scene.Scene) { return func(s *scene.Scene) { s.Wait(d) } }

func askedFor(env string) func(*scene.Scene) {
	return func(s *scene.Scene) { s.Project.Environment = env }
}

func gardenRanIn(env string, ago time.Duration) func(*scene.Scene) {
	return func(s *scene.Scene) {
		s.Write(".garden/logs/deploy.debug."+env+".log", fmt.Sprintf(
			"[%s] Starting command run in environment %s.default in project demo\n",
			s.Now().Add(-ago).UTC().Format(time.RFC3339), env))
	}
}

// appliedIn is an apply of a workspace with a cluster of its own, which renders the same file as every other.
func appliedIn(workspace string, age time.Duration) func(*scene.Scene) {
	return func(s *scene.Scene) {
		s.Cluster, s.Terraform.Lineage = scene.NewCluster(s.T), workspace
		s.Apply(s.Token(age))
		s.Write("terraform.tfstate.d/"+workspace+"/"+scene.State, s.Read(scene.State))
		s.Remove(scene.State)
	}
}

func stateWithOutput(kubeconfig string) string {
	return fmt.Sprintf(`{"version": 4, "lineage": "l", "outputs": {"kubeconfig": {"value": %q}}}`, kubeconfig)
}

func TestGreenIsEarned(t *testing.T) {
	const execUser = "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: /bin/sh}"
	code := written("main.tf", `output "a" { value = 1 }`)
	verdicts(t, map[string]verdictRow{
		"a healthy project": {then(gardenWith(localStack, namedProvider), applied(scene.Fresh)), well, ""},
		"an empty folder":   {then(), unchecked, "Run unwilt in the project's folder"},
		"a clone with no root, and some info": {
			func(s *scene.Scene) {
				s.Write("infra/main.tf", "provider \"kubernetes\" { token = data.google_client_config.me.access_token }\n"+
					"data \"google_client_config\" \"me\" {}\nresource \"kubernetes_namespace\" \"a\" {}\n")
				s.Options.Checks = observe.InFull
			}, "unchecked terraform.provider-credential/info ->", "Run unwilt in the project's folder",
		},
		"a fresh clone":               {code, unchecked, "once it has been applied"},
		"a Garden's root, unapplied":  {then(code, gardenWith(localStack)), unchecked, "no state yet"},
		"local-kubernetes, no config": {gardenWith(localProvider), unchecked, "Create the cluster"},
		"an exec user":                {user(execUser), unchecked, "unwilt doctor"},
		"a password":                  {user("username: a, password: b"), unchecked, "auth whoami --context dev"},
		"a token with no date":        {user("token: opaque"), unchecked, "has not been asked"},
		"that the server has taken":   {then(user("token: opaque"), probed), well, ""},
		"an s3 root that is not initialised": {
			then(gardenWith(localStack), written("main.tf", "terraform {\n  backend \"s3\" {}\n}\n")),
			unchecked, "its s3 backend cannot be read. terraform init",
		},
	})
}

func TestAnS3RootIsNotShownAsLocal(t *testing.T) {
	s := scene.New(t)
	then(gardenWith(localStack), written("main.tf", "terraform {\n  backend \"s3\" {}\n}\n"))(s)
	if roots := s.Pass().Result.Report.Roots; len(roots) != 1 || roots[0].Backend != "s3" || roots[0].State != "" {
		t.Errorf("the roots are %+v", roots)
	}
}

func TestWhatHasVanishedIsMissed(t *testing.T) {
	const lost, dangling = "error state.missing/error ->", "error kubeconfig.dangling/error ->"
	forever := func(s *scene.Scene) { s.WriteToken("e30.e30.c2ln") } // a JWT with no end
	fresh, initialised := applied(scene.Fresh), written(".terraform/environment", "default")
	backup := func(s *scene.Scene) { s.Write(scene.State+".backup", s.Read(scene.State)) }
	noCurrent, otherCurrent := edited("current-context: dev\n", ""), edited("current-context: dev", "current-context: x")
	garden := gardenWith(localStack, namedProvider)
	verdicts(t, map[string]verdictRow{
		"a state with a backup, never seen": {
			then(initialised, fresh, backup, gone(scene.State)), lost, "cp terraform.tfstate.backup terraform.tfstate",
		},
		"one with none, once seen": {then(initialised, fresh, seen, gone(scene.State)), lost, "version control"},
		"but not after a day": {
			then(initialised, fresh, seen, gone(scene.State), later(25*time.Hour), forever), unchecked, "no state yet",
		},
		"one that was all of its root": {then(fresh, seen, gone(scene.State), gone("main.tf")), "warning state.missing/warning ->", ""},
		"not one that was migrated":    {then(initialised, fresh, seen, backup, gone(scene.State), remote, fresh), well, ""},
		"a kubeconfig": {
			then(forever, seen, gone(scene.File)), "error kubeconfig.missing/error ->", "does not exist",
		},
		"its current context": {
			then(forever, seen, noCurrent), "warning kubeconfig.dangling/warning ->", "config use-context dev",
		},
		"a rendered file's context": {
			then(fresh, edited("{name: dev, context", "{name: x, context")), dangling, "write the file again",
		},
		"its current one names none": {then(fresh, otherCurrent), dangling, "config use-context dev"},
		"which hurts only kubectl where Garden names its own": {
			then(garden, fresh, otherCurrent), "warning kubeconfig.dangling/warning ->", "config use-context dev",
		},
	})
}

func TestAContextMustLeadToItsEnvironmentsCluster(t *testing.T) {
	const wrong = "error kubeconfig.wrong-cluster/error ->"
	garden := gardenWith(stackOfEach, namedProvider)
	stagingLast := then(garden, appliedIn("dev", scene.Fresh), appliedIn("staging", scene.Dead))
	devLast := then(garden, appliedIn("staging", scene.Fresh), appliedIn("dev", scene.Fresh))
	output := func(s *scene.Scene) {
		s.Write(scene.State, stateWithOutput(scene.NewCluster(s.T).Kubeconfig(scene.Bearer(s.Token(0)))))
	}
	verdicts(t, map[string]verdictRow{
		"staging was applied last, and its dead token is left alone": {stagingLast, wrong, "unwilt fix --env dev"},
		"dev was":                   {devLast, well, ""},
		"but staging is asked for":  {then(devLast, askedFor("staging")), wrong, "environment staging"},
		"or has just been used too": {then(devLast, gardenRanIn("staging", time.Hour)), wrong, "--env staging"},
		"with no Garden, the selected workspace decides": {
			then(devLast, gone("project.garden.yml"), written(".terraform/environment", "staging")), wrong, "@staging",
		},
		"the environment's output has another cluster under that name": {
			then(gardenWith(localStack, namedProvider), output, aged(scene.Fresh)),
			"warning kubeconfig.wrong-cluster/warning ->", "terraform output -raw kubeconfig",
		},
		"which says nothing where no environment names it": {then(output, aged(scene.Fresh)), well, ""},
	})
}

func TestTheWrongClusterIsNeverAsked(t *testing.T) {
	s := scene.New(t)
	then(gardenWith(stackOfEach, namedProvider), appliedIn("dev", scene.Fresh), appliedIn("staging", scene.Due))(s)
	s.Fix()
	if seen, runs := s.Cluster.Seen(), s.Runs("terraform"); len(seen)+len(runs) > 0 {
		t.Errorf("staging got %d probes, and there were %d runs of Terraform", len(seen), len(runs))
	}
}

func TestWhichEnvironmentsAreInUse(t *testing.T) {
	const expired = "error credential.expired/error ->"
	project := func(s *scene.Scene) {
		gardenWith(`{name: kubernetes, context: dev, kubeconfig: "${environment.name}.yaml"}`)(s)
		s.Write("dev.yaml", s.Cluster.Kubeconfig(scene.Bearer(s.Token(0))))
		s.Write("staging.yaml", s.Cluster.Kubeconfig(scene.Bearer(s.Token(scene.Dead))))
	}
	renewable := written("unwilt.yaml", "renew: [{user: dev, file: staging.yaml, command: [mint]}]")
	verdicts(t, map[string]verdictRow{
		"only the default one at first":  {project, well, ""},
		"one that Garden ran in today":   {then(project, gardenRanIn("staging", 11*time.Hour)), expired, "staging.yaml"},
		"not one from yesterday":         {then(project, gardenRanIn("staging", 13*time.Hour)), well, ""},
		"not one that the config lacks":  {then(project, gardenRanIn("prod", time.Hour)), well, ""},
		"only the one that is asked for": {then(project, gardenRanIn("staging", time.Hour), askedFor("dev")), well, ""},
		"and the advice asks for it too": {
			then(project, renewable, askedFor("staging")), expired + " renew", "Run: unwilt fix --env staging",
		},
	})
}

func TestWhatGardenRefusesCountsOnlyWhereItReads(t *testing.T) {
	garden, fresh := gardenWith(namedProvider), aged(scene.Fresh)
	noServer := edited("clusters:\n", "clusters:\n- {name: old, cluster: {}}\n")
	tokenFile := func(s *scene.Scene) {
		s.Write("token", s.Token(0))
		s.WriteUser("tokenFile: token")
	}
	elsewhere := func(s *scene.Scene) {
		s.Write("gardens.yaml", s.Cluster.Kubeconfig(scene.Bearer(s.Token(0))))
		s.Write("unwilt.yaml", "kubeconfigs: [kc.yaml]")
		gardenWith("{name: kubernetes, context: dev, kubeconfig: gardens.yaml}")(s)
	}
	verdicts(t, map[string]verdictRow{
		"a tokenFile":                   {then(garden, tokenFile), "error credential.missing/error ->", "User dev"},
		"not with no Garden":            {tokenFile, well, ""},
		"a cluster with no server":      {then(garden, fresh, noServer), "error kubeconfig.bad-server/error ->", "Cluster old"},
		"not in a file it never reads":  {then(elsewhere, tokenFile, noServer), well, ""},
		"a context in use is not to go": {then(garden, fresh, edited("cluster: c, ", "")), "error kubeconfig.dangling/error ->", "add the cluster"},
	})
}

func TestOneUserNameForTwoClustersCallsForARename(t *testing.T) {
	s := scene.New(t)
	s.WriteToken(s.Token(scene.Fresh))
	second := scene.NewCluster(t)
	s.Write("second.yaml", strings.NewReplacer("{name: dev, context: {cluster: c", "{name: two, context: {cluster: two",
		"{name: c,", "{name: two,").Replace(second.Kubeconfig(scene.Bearer(s.Token(0)))))
	s.Project.Environ = slices.DeleteFunc(s.Project.Environ, func(v string) bool { return strings.HasPrefix(v, "KUBE") })
	s.Setenv("KUBECONFIG", scene.File+":second.yaml")
	s.Edit(scene.File, "current-context: dev", "current-context: two")
	s.Fix()
	f := s.Expect("kubeconfig.shadowed/error ->", "Rename the user in second.yaml").Result.Report.Findings[0]
	if f.Run != "" || len(second.Seen()) > 0 {
		t.Errorf("the command is %q, and the second cluster got %d tokens of the first", f.Run, len(second.Seen()))
	}
}

func TestARenewalOnRequestThatFailsStaysAWarning(t *testing.T) {
	s := scene.New(t)
	s.WriteToken(s.Token(scene.Fresh))
	s.RenewWith(scene.Fails("the issuer is down"))
	ask := diagnose.Ask{ByPerson: true, RenewID: scene.ID, Renew: s.Pass().Entry(scene.ID).Fingerprint()}
	s.Do(s.Look(ask), action.KindRenew)
	s.Wait(20 * time.Minute)
	s.Expect("credential.renewal-failed/warning ->", "still works")

	s.RenewWith(scene.Prints(s.Token(0)))
	s.Do(s.Look(diagnose.Ask{ByPerson: true, Anew: true}), action.KindRenew)
	s.Expect("->")
}

func TestADeviceUserWithNoLoginIsPromisedNoRenewal(t *testing.T) {
	s := scene.New(t)
	s.WriteToken(s.Token(scene.Fresh))
	s.Write("unwilt.yaml", fmt.Sprintf("renew: [{user: dev, oauth2: {issuer: %q, clientID: app, flow: device}}]", s.NewIssuer().URL))
	r := s.Expect("credential.login-needed/warning ->", "unwilt login dev").Result.Report
	if next := r.Credentials[0].NextRenewalAt; !next.IsZero() {
		t.Errorf("a renewal is promised for %s", next)
	}
}

func TestAProxyThatRefusesADeadTokenWith403GetsANewOne(t *testing.T) {
	s := scene.New(t)
	const dead = "dead-token"
	cluster := s.Cluster.Config.Handler
	s.Cluster.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+dead {
			cluster.ServeHTTP(w, r)
			return
		}
		scene.Reply(http.StatusForbidden, `{"kind": "Status", "code": 403, "message": "clusters.management.cattle.io `+
			`\"c-1\" is forbidden: User \"system:unauthenticated\" cannot get resource \"clusters\""}`)(w, r)
	})
	s.WriteToken(dead)
	s.RenewWith(scene.Prints(s.Token(0)))
	probed(s)
	s.Expect("credential.rejected/error -> renew")
	s.Fix()
	s.Expect("->")
}

func TestARebuiltClusterIsCopiedFromAnAttribute(t *testing.T) {
	s := scene.New(t)
	apply := func(kubeconfig string) string {
		s.Write(scene.State, fmt.Sprintf(`{"version": 4, "lineage": "l", "resources": [{"mode": "managed",
			"type": "rke_cluster", "name": "c", "instances": [{"attributes": {"kube_config_yaml": %q}}]}]}`, kubeconfig))
		return kubeconfig
	}
	s.Write(scene.File, apply(s.Cluster.Kubeconfig(scene.Bearer(s.Token(scene.Fresh)))))
	s.Expect("->")
	second, token := scene.NewCluster(t), s.Token(0)
	apply(second.Kubeconfig(scene.Bearer(token)))
	s.Expect("kubeconfig.stale/error -> copy", "was rebuilt")
	s.Fix()
	if got := slices.Compact(second.Seen()); !slices.Equal(got, []string{token}) || s.InFile() != token {
		t.Errorf("the new cluster got %q, not %q", got, token)
	}
}

func TestAdviceThatCouldDestroySomethingHasNoCommand(t *testing.T) {
	heredoc := func(s *scene.Scene) {
		s.Write(scene.File, "<<EOT\n"+s.Cluster.Kubeconfig(scene.Bearer(s.Token(0)))+"EOT\n")
	}
	output := func(dir string) func(*scene.Scene) {
		return func(s *scene.Scene) {
			s.Write(dir+"/"+scene.State, stateWithOutput(s.Cluster.Kubeconfig(scene.Bearer(s.Token(0)))))
		}
	}
	sourceless := func(s *scene.Scene) {
		s.WriteToken(s.Token(scene.Dead))
		s.Render(s.Read(scene.File), "unrelated")
	}
	withVariable := func(value string) func(*scene.Scene) {
		return gardenWith(`{name: terraform, initRoot: ., variables: {a: "`+value+`"}}`, namedProvider)
	}
	badCache := written(".garden/cache/provider-statuses/terraform.json", "of a later Garden")
	type advice struct {
		given   func(*scene.Scene)
		command string
	}
	scene.Table(t, map[string]advice{
		"an export from the one output":    {then(heredoc, output("a")), "text=$(terraform -chdir=a output -raw kubeconfig) "},
		"none where there is no output":    {heredoc, ""},
		"or where there are two":           {then(heredoc, output("a"), output("b")), ""},
		"an apply with Garden's variables": {then(sourceless, withVariable("x")), "terraform apply -var-file=garden.tfvars.json"},
		"none if they may be staging's":    {then(sourceless, withVariable("${environment.name}")), ""},
		"none without the env file": {
			then(sourceless, written("env", "A=b"), written("unwilt.yaml", "terraform: [{root: ., envFile: env}]")), "",
		},
		"a cache is deleted":             {then(gardenWith(localStack), badCache), "rm .garden/cache"},
		"not if Garden would then apply": {then(gardenWith("{name: terraform, initRoot: ., autoApply: true}"), badCache), ""},
	}, func(t *testing.T, s *scene.Scene, c advice) {
		c.given(s)
		s.Wait(time.Minute)
		found := s.Pass().Result.Report.Findings
		if len(found) != 1 || !strings.HasPrefix(found[0].Run, c.command) || c.command == "" && found[0].Run != "" {
			t.Errorf("want one finding, with the command %q; got %+v", c.command, found)
		}
	})
}
