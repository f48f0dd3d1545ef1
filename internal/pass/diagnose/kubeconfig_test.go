package diagnose_test

import (
	"encoding/base64"
	"net/http"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/rig/scene"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// row is a project, its findings and repairs as scene.Pass words them, and some words of the findings.
type row struct {
	given      func(*scene.Scene)
	want, says string
}

// table starts each row from a kubeconfig with a fresh token.
func table(t *testing.T, rows map[string]row) {
	t.Helper()
	scene.Table(t, rows, func(_ *testing.T, s *scene.Scene, r row) {
		s.WriteToken(s.Token(scene.Fresh))
		r.given(s)
		s.Expect(r.want, r.says)
	})
}

func edited(old, replacement string) func(*scene.Scene) {
	return func(s *scene.Scene) { s.Edit(scene.File, old, replacement) }
}

func user(fields string) func(*scene.Scene) { return func(s *scene.Scene) { s.WriteUser(fields) } }

func written(name, content string) func(*scene.Scene) {
	return func(s *scene.Scene) { s.Write(name, content) }
}

func aged(age time.Duration) func(*scene.Scene) {
	return func(s *scene.Scene) { s.WriteToken(s.Token(age)) }
}

func then(steps ...func(*scene.Scene)) func(*scene.Scene) {
	return func(s *scene.Scene) {
		for _, step := range steps {
			step(s)
		}
	}
}

func probed(s *scene.Scene) { s.Probe(diagnose.Ask{}) }

func TestFaultsOfAContext(t *testing.T) {
	const dangling, obsolete = "kubeconfig.dangling/error ->", "kubeconfig.plugin-obsolete/error ->"
	table(t, map[string]row{
		"a sound one has none":           {then(), "->", ""},
		"it is not defined":              {edited("current-context: dev", "current-context: x"), dangling, "Context x is in use"},
		"its cluster is not":             {edited("cluster: c,", "cluster: x,"), dangling, "localhost:8080"},
		"its user is not":                {edited("user: dev}", "user: x}"), dangling, "would be anonymous"},
		"it names no user":               {edited(", user: dev}", "}"), "credential.missing/error ->", "names no user"},
		"its server lacks a colon":       {edited("https://", "https//"), "kubeconfig.bad-server/error ->", "not an address"},
		"a token file is gone":           {user("tokenFile: gone"), dangling, "Correct the path"},
		"it is the host's file":          {user("tokenFile: /Users/me/token"), dangling, "--flatten"},
		"auth-provider gcp":              {user("auth-provider: {name: gcp}"), obsolete, "gke-gcloud-auth-plugin"},
		"auth-provider azure":            {user("auth-provider: {name: azure}"), obsolete, "kubelogin"},
		"any other provider":             {user("auth-provider: {name: openstack}"), obsolete, "exec plugin"},
		"an alpha plugin":                {user("exec: {apiVersion: client.authentication.k8s.io/v1alpha1, command: x}"), obsolete, "v1beta1"},
		"a plugin that is not installed": {user(plugin), "kubeconfig.plugin-missing/error ->", "not installed"},
		"a fault in one that is not in use is none": {func(s *scene.Scene) {
			s.Write(scene.File, s.Cluster.Kubeconfig(scene.Bearer(s.Token(0)), "auth-provider: {name: gcp}"))
		}, "->", ""},
	})
}

const plugin = "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin}"

func TestFaultsOfAFile(t *testing.T) {
	const unreadable = "kubeconfig.unreadable/error ->"
	rewritten := func(change func(string) string) func(*scene.Scene) {
		return func(s *scene.Scene) { s.Write(scene.File, change(s.Read(scene.File))) }
	}
	encoded := func(encoding textfile.Encoding, from int) func(*scene.Scene) {
		return rewritten(func(text string) string {
			data, _ := encoding.Encode([]byte(text))
			return string(data[from:])
		})
	}
	named, removed := written("unwilt.yaml", "kubeconfigs: [kc.yaml]"), func(s *scene.Scene) { s.Remove(scene.File) }
	locked := func(age time.Duration) func(*scene.Scene) {
		return then(written(scene.File+".lock", ""), func(s *scene.Scene) { s.Wait(age) })
	}
	table(t, map[string]row{
		"having none is no fault":    {removed, "->", ""},
		"unless it is named":         {then(named, removed), "kubeconfig.missing/error ->", "does not exist"},
		"an empty one is missing":    {then(named, written(scene.File, "")), "kubeconfig.missing/error ->", "is empty"},
		"it is not YAML":             {written(scene.File, "{"), unreadable, "get a new copy"},
		"it was exported with <<EOT": {rewritten(func(text string) string { return "<<EOT\n" + text + "EOT\n" }), unreadable, "output -raw"},
		"it is base64": {
			rewritten(func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }),
			unreadable, "base64 -d",
		},
		"it is Terraform's warning":  {written(scene.File, "Warning: No outputs found: a: b"), unreadable, "Apply the stack"},
		"UTF-16 with a mark is read": {encoded(textfile.UTF16LE, 0), "->", ""},
		"but not by Garden": {then(encoded(textfile.UTF16LE, 0), written("project.garden.yml",
			"{kind: Project, name: p, environments: [{name: dev}], providers: [{name: kubernetes, context: dev}]}")),
			"kubeconfig.unreadable/warning ->", "iconv -f UTF-16 "},
		"little-endian without one is not": {encoded(textfile.UTF16LE, 2), unreadable, "iconv -f UTF-16LE"},
		"nor is big-endian":                {encoded(textfile.UTF16BE, 2), unreadable, "iconv -f UTF-16BE"},
		"a broken one that Terraform renders is not written over": {
			then(applied(scene.Fresh), written(scene.File, "{")), unreadable, "mktemp kc.yaml.broken",
		},
		"a new lock is kubectl at work": {locked(time.Second), "->", ""},
		"an old one was left":           {locked(time.Minute), "kubeconfig.locked/warning ->", "rm kc.yaml.lock"},
	})
}

func TestACredentialThatNothingRenews(t *testing.T) {
	table(t, map[string]row{
		"is due":      {aged(scene.Due), "credential.expiring/warning ->", "your-command-that-prints-a-token"},
		"has expired": {aged(scene.Dead), "credential.expired/error ->", "expired 30 min ago"},
		"is empty":    {user(""), "credential.missing/error ->", "would be anonymous"},
		"is quoted":   {user(`token: '"abc"'`), "kubeconfig.unreadable/error ->", "has quotes around it"},
		"was rendered empty": {
			func(s *scene.Scene) { s.Apply("") }, "credential.missing/error ->", "Terraform rendered it empty",
		},
		"has no source in state": {
			then(aged(scene.Dead), func(s *scene.Scene) { s.Render(s.Read(scene.File), "other") }),
			"credential.expired/error ->", "terraform apply",
		},
		"hides a good one in a later file": {func(s *scene.Scene) {
			s.Write("second.yaml", s.Read(scene.File))
			s.WriteToken(s.Token(scene.Dead))
			s.Setenv("KUBECONFIG", "kc.yaml:second.yaml")
		}, "kubeconfig.shadowed/error ->", "Put second.yaml first"},
	})
}

func TestWhatAServersAnswerMeans(t *testing.T) {
	answering := func(status int) func(*scene.Scene) {
		return then(func(s *scene.Scene) { s.Cluster.Answer(s.InFile(), status) }, probed)
	}
	skewed := func(by time.Duration) func(*scene.Scene) {
		return then(func(s *scene.Scene) { s.Cluster.SetSkew(by) }, probed)
	}
	const unreachable = "cluster.unreachable/error ->"
	table(t, map[string]row{
		"it accepts":          {probed, "->", ""},
		"401":                 {answering(http.StatusUnauthorized), "credential.rejected/error ->", "rejects the token"},
		"403":                 {answering(http.StatusForbidden), "credential.forbidden/error ->", "No renewal changes that"},
		"503":                 {answering(http.StatusServiceUnavailable), unreachable, "HTTP 503"},
		"it is down":          {then(func(s *scene.Scene) { s.Cluster.Close() }, probed), unreachable, "host.docker.internal"},
		"it has another name": {then(edited("{server:", "{tls-server-name: x, server:"), probed), unreachable, "another name"},
		"it has another CA": {
			then(func(s *scene.Scene) { s.Cluster.CA = scene.NewCluster(s.T).CA }, aged(0), probed),
			"cluster.ca-mismatch/error ->", "may have been rebuilt",
		},
		"its clock is a little off": {skewed(30 * time.Second), "->", ""},
		"its clock is ahead":        {skewed(time.Hour), "clock.skew/warning ->", "ahead of this machine's"},
		"its clock is behind, so the token still works": {
			then(aged(scene.Dead), skewed(-80*time.Minute)), "clock.skew/warning ->", "behind this machine's",
		},
		"an old answer says nothing": {
			then(answering(http.StatusForbidden), func(s *scene.Scene) { s.Wait(6 * time.Minute) }), "->", "",
		},
		"nor does one about another token": {then(answering(http.StatusUnauthorized), aged(0)), "->", ""},
	})
}

func TestAPluginIsRunOnlyWhenAsked(t *testing.T) {
	type run struct {
		plugin     scene.Program
		want, says string
	}
	gives := func(token string) scene.Program {
		return scene.Prints(`{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
			"status": {"token": "` + token + `"}}`)
	}
	scene.Table(t, map[string]run{
		"it works":          {gives("good"), "->", ""},
		"it is rejected":    {gives("bad"), "credential.rejected/error ->", "what the exec plugin"},
		"it fails":          {scene.Fails("error: no account"), "credential.renewal-failed/error ->", "no account"},
		"it prints rubbish": {scene.Prints("hello"), "credential.renewal-failed/error ->", "cannot be used"},
	}, func(t *testing.T, s *scene.Scene, c run) {
		s.Write("plugin", "")
		s.Chmod("plugin", 0o700)
		s.WriteUser(plugin)
		s.Programs["plugin"] = c.plugin
		s.Cluster.Reject("bad")
		s.Fix()
		if len(s.Runs("plugin")) > 0 {
			t.Fatal("it was run unasked")
		}
		ask := diagnose.Ask{RunPlugins: true}
		s.Probe(ask)
		s.Check(s.Look(ask), c.want, c.says)
	})
}

func TestAServerIsAskedOnceAMinuteAndAboutEachNewToken(t *testing.T) {
	s := scene.New(t)
	for i, step := range []struct {
		change func(*scene.Scene)
		probes int
	}{
		{aged(0), 1},
		{func(s *scene.Scene) { s.Wait(59 * time.Second) }, 1},
		{func(s *scene.Scene) { s.Wait(time.Second) }, 2},
		{aged(0), 3},
	} {
		then(step.change, probed)(s)
		if got := len(s.Cluster.Seen()); got != step.probes {
			t.Fatalf("step %d: %d probes, want %d", i, got, step.probes)
		}
	}
}
