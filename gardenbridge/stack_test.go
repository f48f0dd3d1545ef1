package gardenbridge

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// describe gives the name and the facts that are not zero, in one line.
func describe(name string, facts ...any) string {
	for pair := range slices.Chunk(facts, 2) {
		switch pair[1] {
		case true:
			name += fmt.Sprint(" ", pair[0])
		case false, "":
		default:
			name += fmt.Sprint(" ", pair[0], "=", pair[1])
		}
	}
	return name
}

func describeStacks(p *Project, env string) string {
	var lines []string
	for _, s := range p.Stacks(env) {
		lines = append(lines, describe(s.Name, "dir", p.paths.Show(s.Dir), "dir?", s.DirUnresolved, "workspace", s.Workspace,
			"workspace?", s.WorkspaceUnresolved, "binary", s.Binary, "auto", s.AutoApply, "declares", s.HasVariables,
			"variables", s.Variables.Reveal(), "used", strings.Join(s.UsedOutputs, ","), "findings", places(s.Findings)))
	}
	return strings.Join(lines, " | ")
}

func TestStacks(t *testing.T) {
	const info = "info project.unresolved "
	provider := func(settings string) string { return header + "providers:\n- name: terraform\n" + settings }
	for name, test := range map[string]struct {
		files     files
		env, want string
	}{
		"the sample":             {files{"garden.yml": sample(t, "gke-auth.yml")}, "", "terraform dir=. auto used=cluster_name,kubeconfig_path"},
		"no initRoot":            {files{"garden.yml": provider("")}, "dev", "terraform"},
		"an unknown environment": {files{"garden.yml": provider("")}, "qa", ""},
		"names and the environment": {files{
			"garden.yml": provider("  initRoot: ${project.name}/${environment.name}\n  workspace: ${local.env.WHO}-${environment.namespace}\n  version: 1.4.6"),
			"$WHO":       "al",
		}, "ns.prod", "terraform dir=demo/prod workspace=al-ns"},
		"precedence: project, its varfile, environment, its varfile": {files{
			"garden.yml": "kind: Project\nvariables: {a: p, b: p, c: p, d: p}\nenvironments: [{name: dev, variables: {c: e, d: e}}]\n" +
				"providers: [{name: terraform, workspace: '${var.a}${var.b}${variables.c}${var.d}'}]",
			"garden.env": "b=P\nc=P\nd=P", "garden.dev.env": "d=E",
		}, "dev", "terraform workspace=pPeE"},
		"a named varfile replaces the usual one": {files{
			"garden.yml": provider("  workspace: ${var.a}${var.b || ''}\nvarfile: v.yaml"), "v.yaml": "a: named", "garden.env": "b=usual",
		}, "dev", "terraform workspace=named"},
		"a missing varfile leaves nothing to fall through": {files{
			"garden.yml": "kind: Project\nenvironments: [{name: dev}, {name: prod, varfile: gone.env}]\nproviders: [{name: terraform, initRoot: \"${var.a || 'x'}\"}]",
		}, "prod", "terraform dir? findings=" + info + "garden.yml:3"},
		"providers of one name merge": {files{"garden.yml": provider(`  initRoot: a
  workspace: w
  variables: {x: 1, y: {a: 1}}
- {name: terraform, environments: [prod], initRoot: b, workspace: null, variables: {y: {b: 2}}}
- {name: terraform, environments: [dev], autoApply: true}
- {name: terraform, environments: [], initRoot: never}`)}, "prod", `terraform dir=b declares variables={"x":1,"y":{"a":1,"b":2}}`},
		"an unknown filter": {files{"garden.yml": provider("  initRoot: a\n  workspace: w\n- {name: terraform, environments: '${secrets.x}', initRoot: b}")},
			"dev", "terraform dir? workspace=w findings=" + info + "garden.yml:9"},
		"unresolved settings": {files{"garden.yml": provider("  initRoot: ${git.branch || 'x'}\n  workspace: ${lower('X')}\n  autoApply: ${var.absent}")},
			"dev", "terraform dir? workspace? auto findings=" + info + "garden.yml:7; " + info + "garden.yml:8; " + info + "garden.yml:9"},
		"autoApply as text": {files{"garden.yml": provider("  autoApply: ${local.env.AUTO}"), "$AUTO": "false"}, "dev", "terraform"},
		"only variables that resolve": {files{"garden.yml": provider("  variables: {a: '${secrets.x}', b: [1, '${environment.name}']}")},
			"dev", `terraform declares variables={"b":[1,"dev"]}`},
		"no variable resolves": {files{"garden.yml": provider("  variables: ${secrets.x}")}, "dev", "terraform declares"},
		"actions inherit autoApply and the binary": {files{
			"garden.yml":    provider("  autoApply: true\n  version: /opt/tofu\n  workspace: w\n  variables: {a: 1}"),
			"db/garden.yml": deploy("a") + "---\n---\n" + deploy("b") + "spec: {autoApply: false, root: tf, workspace: x}\n---\nkind: Run\ntype: exec\nname: c",
		}, "dev", `terraform workspace=w binary=/opt/tofu auto declares variables={"a":1} | a dir=db binary=/opt/tofu auto | b dir=db/tf workspace=x binary=/opt/tofu`},
		"source.path, and an action's variables and varfiles": {files{
			"garden.yml":    provider("variables: {a: p, b: p, c: p}"),
			"db/garden.yml": deploy("db") + "source: {path: ../infra}\nvariables: {b: a, c: a}\nvarfiles: [v.json]\nspec: {root: '${var.a}${var.b}${var.c}'}",
			"db/v.json":     `{"c": "f"}`,
		}, "dev", "terraform | db dir=infra/paf"},
		"disabled and filtered actions": {files{"garden.yml": provider("---\n") +
			deploy("a") + "disabled: ${environment.name == 'dev'}\n---\n" + deploy("b") + "environments: [prod]\n---\n" + deploy("c") + "disabled: ${secrets.x}",
		}, "dev", "terraform | c dir=."},
		"sources that are elsewhere": {files{
			"garden.yml": provider(""), "a.garden.yml": deploy("a") + "source: {repository: {url: x}}", "b.garden.yml": deploy("b") + "build: x",
		}, "dev", "terraform | a dir? findings=" + info + "a.garden.yml:1 | b dir? findings=" + info + "b.garden.yml:1"},
		"a nested project's actions count, with the outer project's settings": {files{
			"garden.yml": provider("variables: {root: outer}"),
			"a/garden.yml": header + "variables: {root: inner, x: '${providers.terraform.outputs.unread}'}\n" +
				"providers: [{name: terraform, autoApply: true}]\n---\n" +
				deploy("a") + "spec: {root: '${var.root}', variables: {x: '${providers.terraform.outputs.read}'}}",
		}, "dev", "terraform used=read | a dir=a/outer declares"},
		"projects below a folder that is none stand alone": {files{"a/garden.yml": provider("---\n") + deploy("a")}, "", ""},
		"the user and the full name": {files{
			"garden.yml": provider("  workspace: ${local.username}-${local.usernameLowerCase}-${environment.fullName}"),
			"$LOGNAME":   "Ada", "$USER": "other",
		}, "ns.dev", "terraform workspace=Ada-ada-ns.dev"},
		"Garden 0.12": {files{
			"garden.yml":    "kind: Project\nenvironments:\n- name: dev\n  providers: [{name: terraform, initRoot: 'infra${var.x}?', workspace: '${var.x}?'}]",
			"db/garden.yml": "kind: Module\ntype: terraform\nname: db\nroot: tf\nautoApply: true\nvariables: {a: 1}",
		}, "dev", `terraform dir=infra | db dir=db/tf auto declares variables={"a":1}`},
		"used outputs": {files{
			"garden.yml":      provider(""),
			"garden.prod.env": "x=${providers.terraform.outputs.in_varfile}",
			"db/garden.yml": deploy("db") + `---
kind: Run
type: exec
name: r
# ${providers.terraform.outputs.comment}
spec:
  env:
    A: ${base64Decode(providers["terraform"].outputs['a'].key)} $${providers.terraform.outputs.escaped}
    B: ${actions.deploy.db.outputs.b || runtime.services["db"].outputs.c} ${actions.deploy.other.outputs.d}`,
		}, "dev", "terraform used=a,in_varfile | db dir=db used=b,c"},
	} {
		if got := describeStacks(test.files.load(t), test.env); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestClusters(t *testing.T) {
	const live = "  kubeconfig: ${local.env.UNWILT_KUBECONFIG || 'infra/' + providers.terraform.outputs.kubeconfig_path}\n"
	known := outputs.Set{}
	known.Put("kubeconfig_path", []byte(`"kubeconfig.yaml"`))
	known.Put("cluster", []byte(`{"names": ["gke"]}`))
	for name, test := range map[string]struct {
		settings string
		outputs  outputs.Set
		want     string
	}{
		"defaults":               {"", nil, "kubernetes namespace=demo-default"},
		"plain":                  {"  kubeconfig: /etc/kube\n  context: c\n  namespace: n", nil, "kubernetes file=/etc/kube context=c namespace=n"},
		"the live kubeconfig":    {live + "  namespace: {name: n}", known, "kubernetes file=infra/kubeconfig.yaml namespace=n outputs live"},
		"before the first apply": {live + "  namespace: ${secrets.x}", nil, "kubernetes file? outputs live findings=info project.unresolved garden.yml:7"},
		"inside an output, through a variable": {"  context: ${var.c}\nvariables: {c: '${providers.terraform.outputs.cluster.names[0]}'}",
			known, "kubernetes context=gke namespace=demo-default outputs"},
		"an absent output falls through": {"  context: ${providers.terraform.outputs.x || 'c'}", known, "kubernetes context=c namespace=demo-default outputs"},
		"an unknown one does not": {"  context: ${providers.terraform.outputs.x || 'c'}", nil,
			"kubernetes context? namespace=demo-default outputs findings=info project.unresolved garden.yml:7"},
		"filters": {"  environments: [prod]\n- {name: local-kubernetes, environments: [dev], context: kind}", nil, "local-kubernetes context=kind namespace=demo-default"},
	} {
		p := files{"garden.yml": header + "providers:\n- name: kubernetes\n" + test.settings, "$UNWILT_KUBECONFIG": "/live"}.load(t)
		var lines []string
		for _, c := range p.Clusters("dev", test.outputs) {
			lines = append(lines, describe(c.Provider, "file", p.paths.Show(c.Kubeconfig), "file?", c.KubeconfigUnresolved, "context", c.Context, "context?", c.ContextUnresolved,
				"namespace", c.Namespace, "outputs", c.NeedsOutputs, "live", c.OffersLive, "findings", places(c.Findings)))
			if c.OffersLive && "  kubeconfig: "+c.KubeconfigExpr+"\n" != live {
				t.Errorf("%s: as written: %s", name, c.KubeconfigExpr)
			}
		}
		if got := strings.Join(lines, " | "); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestTheNamespaceFollowsTheEnvironment(t *testing.T) {
	p := files{
		"garden.yml": "kind: Project\nname: demo\nproviders: [{name: kubernetes}]\nvariables: {who: al}\n" +
			"environments: [{name: a}, {name: b, defaultNamespace: '${var.who}'}, {name: c, defaultNamespace: null}]",
		"$GARDEN_ENVIRONMENT": "mine.a",
	}.load(t)
	var group sync.WaitGroup // for the race detector
	for env, want := range map[string]string{"": "demo-mine", "a": "demo-mine", "b": "demo-al", "x.b": "demo-x", "c": "", "y.c": "demo-y"} {
		group.Go(func() {
			if got := p.Clusters(env, nil)[0].Namespace; got != want {
				t.Errorf("%q: got %q, want %q", env, got, want)
			}
		})
	}
	group.Wait()
}

func TestNoValueReachesAFinding(t *testing.T) {
	p := files{
		"garden.yml": header + `providers:
- {name: terraform, initRoot: '${var[var.password]}', workspace: '${var.odd}', autoApply: '${var.password}'}
- {name: kubernetes, context: '${providers.terraform.outputs.map}', kubeconfig: '${1 + local.env.TOKEN}'}`,
		"garden.env": "password=hunter2\nodd=x${hunter2}",
		"$TOKEN":     "hunter2",
	}.load(t)
	values := outputs.Set{}
	values.Put("map", []byte(`{"hunter2": "hunter2"}`))
	findings := slices.Concat(p.Findings, p.Stacks("")[0].Findings, p.Clusters("", values)[0].Findings)
	if text := fmt.Sprint(findings); len(findings) != 5 || strings.Contains(text, "hunter2") {
		t.Errorf("got %s", text)
	}
}

func TestKubeconfigInSources(t *testing.T) {
	for settings, want := range map[string]bool{
		"kind: Build, type: container":                                   true,
		"kind: Deploy, type: terraform":                                  true,
		"kind: Run, type: exec":                                          true,
		"kind: Module, type: exec":                                       true,
		"kind: Deploy, type: container, exclude: [x]":                    true,
		"kind: Deploy, type: helm, include: [infra]":                     true,
		"kind: Build, type: exec, include: ['**/*.{yaml,yml}']":          true,
		"kind: Build, type: exec, source: {path: infra}, include: ['*']": true,

		"kind: Deploy, type: container":                                false,
		"kind: Module, type: container":                                false,
		"kind: Deploy, type: kubernetes":                               false,
		"kind: Test, type: exec, build: x":                             false,
		"kind: Build, type: exec, include: []":                         false,
		"kind: Build, type: exec, include: ['*']":                      false,
		"kind: Build, type: exec, exclude: [infra/]":                   false,
		"kind: Build, type: exec, exclude: ['@(a|b)']":                 false,
		"kind: Build, type: exec, exclude: '${secrets.x}'":             false,
		"kind: Build, type: exec, version: {excludeFiles: ['**/k*']}":  false,
		"kind: Build, type: exec, source: {path: app}":                 false,
		"kind: Build, type: exec, source: {repository: {url: remote}}": false,
		"kind: Build, type: exec, disabled: '${secrets.x}'":            false,
		"kind: Build, type: exec, environments: [prod]":                false,
	} {
		f := files{"garden.yml": header + "---\n{name: app, " + settings + "}", ".gitignore": "infra"}
		check := func() (snippets []string) {
			p := f.load(t)
			for _, finding := range p.KubeconfigInSources("dev", []string{filepath.Join(p.paths.Project, "infra/kubeconfig.yaml"), "/elsewhere/config"}) {
				snippets = append(snippets, finding.Snippet)
			}
			return snippets
		}
		snippets := check()
		if slices.Equal(snippets, []string{"/infra/kubeconfig.yaml\n"}) != want || !want && snippets != nil {
			t.Errorf("%s: got %q", settings, snippets)
		}
		if f[".gardenignore"] = strings.Join(snippets, ""); check() != nil {
			t.Errorf("%s: the snippet does not clear the finding", settings)
		}
	}
}

func TestThePlatformHasNodesNames(t *testing.T) {
	want, err := exec.CommandContext(t.Context(), "node", "-p", "process.platform + '-' + process.arch").Output()
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("CI") != "true" {
		t.Skip("node is not on PATH")
	}
	must(t, err)
	p := files{"garden.yml": header + "providers: [{name: terraform, workspace: '${local.platform}-${local.arch}'}]"}.load(t)
	if got := p.Stacks("dev")[0].Workspace; got+"\n" != string(want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestActionsRunTheProvidersTerraform(t *testing.T) {
	for name, test := range map[string]struct{ settings, version, binary string }{
		"none is the default":        {"", "1.4.6", ""},
		"a number":                   {"version: 1.2.9", "1.2.9", ""},
		"null is the one on PATH":    {"version: null", "", ""},
		"a path":                     {"version: /opt/tofu", "", "/opt/tofu"},
		"unresolved":                 {"version: '${secrets.v}'", "", ""},
		"a later null is no version": {"version: 1.2.9}, {name: terraform, version: null", "1.4.6", ""},
	} {
		config := header + "providers: [{name: terraform, " + test.settings + "}]\n---\n" +
			deploy("a") + "spec: {version: 1.0.5}\n---\n" + deploy("b") + "spec: {version: /opt/other}"
		stacks := files{"garden.yml": config}.load(t).Stacks("dev")
		for _, s := range stacks {
			if s.Version != test.version || s.Binary != test.binary || len(stacks) != 3 {
				t.Errorf("%s: %s has %q, %q", name, s.Name, s.Version, s.Binary)
			}
		}
	}
}

func TestBackendConfig(t *testing.T) {
	for name, test := range map[string]struct{ setting, want string }{
		"none":                 {"null", ""},
		"entries resolve":      {"{bucket: b, key: '${environment.name}/state'}", " bucket=b key=prod/state"},
		"one does not":         {"{bucket: b, key: '${secrets.key}'}", " bucket=b unresolved"},
		"the whole does not":   {"'${secrets.all}'", " unresolved"},
		"there may be more":    {"{$merge: '${secrets.all}', key: k}", " key=k unresolved"},
		"it is not a mapping":  {"[a]", " unresolved"},
		"an entry is left out": {"{key: {$if: false, $then: k}}", ""},
	} {
		config := header + "providers: [{name: terraform, backendConfig: " + test.setting + "}]\n---\n" +
			deploy("own") + "spec: {backendConfig: " + test.setting + "}\n---\n" + deploy("none")
		var got []string
		for _, s := range (files{"garden.yml": config}).load(t).Stacks("prod") {
			var facts []any
			for _, key := range slices.Sorted(maps.Keys(s.BackendConfig)) {
				facts = append(facts, key, s.BackendConfig[key].Reveal())
			}
			got = append(got, describe("", append(facts, "unresolved", s.BackendUnresolved)...))
		}
		if !slices.Equal(got, []string{test.want, test.want, ""}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestUsesAllOutputs(t *testing.T) {
	for reference, want := range map[string]string{
		"providers.terraform.outputs.a":             "",
		"providers.terraform.outputs.a[var.key]":    "",
		"providers.terraform.config.initRoot":       "",
		"providers.kubernetes.outputs":              "",
		"providers.terraform.outputs":               "terraform",
		"jsonEncode(providers.terraform.outputs)":   "terraform",
		"providers.terraform.outputs[var.key]":      "terraform",
		`providers.terraform.outputs["${var.k}_a"]`: "terraform",
		"providers.terraform":                       "terraform",
		"actions.deploy.db.outputs":                 "db",
		"actions.deploy.db.version":                 "",
	} {
		config := header + "providers: [{name: terraform}]\n---\n" + deploy("db") + "description: '${" + reference + "}'"
		var users []string
		for _, s := range (files{"garden.yml": config}).load(t).Stacks("dev") {
			if s.UsesAllOutputs {
				users = append(users, s.Name)
			}
		}
		if got := strings.Join(users, " "); got != want {
			t.Errorf("%s: got %q", reference, got)
		}
	}
}
