package tfcheck

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

func TestSampleStacks(t *testing.T) {
	for name, want := range map[string][]string{
		"healthy":           nil,
		"client-cert":       {"client-cert-not-issued warning main.tf:9"},
		"deferred-provider": {"deferred-provider warning main.tf:15"},
		"gke-auth":          {"token-in-trigger warning main.tf:30"},
		"token-trigger":     {"token-in-trigger warning main.tf:8", "token-at-destroy warning main.tf:13"},
		"context-cluster": {"context-user-mismatch warning main.tf:3", "config-path-missing warning main.tf:8",
			"bad-host warning main.tf:14", "anonymous-binding warning main.tf:26"},
	} {
		t.Run(name, func(t *testing.T) {
			in := project(t, "stacks/"+name, files{"~/.kube/config": twoClusters})
			expect(t, Check(in).Findings, want...)
			mendAll(t, in)
		})
	}
}

func TestStateTellsWhatATokenIs(t *testing.T) {
	in := project(t, "stacks/gke-auth", nil)
	in.State = &Evidence{Tokens: []string{"module.gke_auth.data.external.token.result.token", "terraform_data.install.triggers_replace.token"}}
	expect(t, Check(in).Findings, "token-in-trigger warning main.tf:30")
	in.State = &Evidence{}
	expect(t, Check(in).Findings)
}

func TestInputsNameKubeconfigsThatExistOrNot(t *testing.T) {
	in := project(t, "stacks/context-cluster", files{"~/.kube/config": twoClusters})
	want := []string{in.Paths.Abs("~/.kube/config"), in.Paths.Abs("not-there.kubeconfig")}
	if got := Check(in).Inputs; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSyntax(t *testing.T) {
	deep := func(open string) string { return "a = " + strings.Repeat(open, 40_000) }
	for name, c := range map[string]struct{ path, text, where, says string }{
		"good code":             {"a.tf", "\uFEFFlocals {\r\n a = 1\r\n}\r\n", "", ""},
		"good JSON":             {"a.tofu.json", "\uFEFF{\"locals\": {\"a\": \"[[[\"}}", "", ""},
		"an empty file":         {"a.tfvars", "", "", ""},
		"a long list":           {"a.tfvars", "a = [" + strings.Repeat("-1,\n", 20_000) + "]", "", ""},
		"a long script":         {"a.tf", "a = <<E\n" + strings.Repeat("${b} c\n", 20_000) + "E\n", "", ""},
		"another kind of file":  {"a.json", "{", "", ""},
		"a half-typed block":    {"a.tofu", "\nlocals {\n", "a.tofu:2", "unclosed"},
		"a stray secret":        {"a.tfvars", "a = 1\nb = \"x\" hunter2\n", "a.tfvars:2", "missing newline"},
		"a block in variables":  {"a.tfvars", "hunter2 {}\n", "a.tfvars:1", "no blocks"},
		"a bare word in JSON":   {"a.tfvars.json", "{\n\"a\": hunter2}", "a.tfvars.json:2", "keyword"},
		"JSON that is a string": {"a.tf.json", `"hunter2"`, "a.tf.json:1", "not a JSON object"},
		"deep brackets":         {"a.tf", deep("["), "a.tf:1", "limit of 200"},
		"deep templates":        {"a.tf", deep(`"${`), "a.tf:1", "limit of 200"},
		"deep negation":         {"a.tf", deep("!"), "a.tf:1", "limit of 5000"},
		"deep conditions":       {"a.tf", deep("a?b:"), "a.tf:1", "limit of 5000"},
		"deep directives":       {"a.tf", `a = "` + strings.Repeat("%{if a}", 40_000), "a.tf:1", "limit of 5000"},
		"negation over lines":   {"a.tf", "a = {for k in b: k => " + strings.Repeat("!\n", 100_000), "a.tf:4997", "limit of 5000"},
		"deep JSON":             {"a.tf.json", strings.Repeat("[", 100_000), "a.tf.json:1", "limit of 200"},
		"a flood of tokens":     {"a.tf", "a = [" + strings.Repeat("1,", tfcode.MaxTokens) + "]", "a.tf", "limit of 4 MiB or 250000"},
		"a huge file":           {"a.tf", strings.Repeat(" ", tfcode.MaxFileBytes+1), "a.tf", "limit of 4 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			f := Syntax(c.path, []byte(c.text))
			if f == nil {
				f = &report.Finding{Code: report.ProjectUnreadable}
			}
			if f.Code != report.ProjectUnreadable || f.Where != c.where || !strings.Contains(f.Message, c.says) || strings.Contains(f.Message, hidden) {
				t.Errorf("got %+v", f)
			}
		})
	}
}

const typo = `provider "kubernetes" { host = "https//a.test" }` + "\n"

func TestWhichFilesCount(t *testing.T) {
	good := `provider "kubernetes" { host = "https://a.test" }`
	run(t, map[string]scenario{
		"Terraform ignores .tofu":      {files: files{"a.tofu": typo}},
		"OpenTofu reads .tofu":         {files: files{"a.tofu": typo}, tofu: true, want: one("bad-host warning a.tofu:1")},
		"a .tofu hides its .tf":        {main: typo, files: files{"main.tofu": good}, tofu: true},
		"hidden files are ignored":     {files: files{".a.tf": typo}},
		"an override mends":            {main: typo, files: files{"a_override.tf": good}},
		"an override breaks":           {main: good, files: files{"override.tf": typo}, want: one("bad-host warning override.tf:1")},
		"a broken override might mend": {main: typo, files: files{"override.tf": "{"}},
		"a broken neighbour cannot":    {main: typo, files: files{"b.tf": "{"}, want: one("bad-host")},
		"a BOM and CRLF":               {files: files{"a.tf": "\uFEFF\r\n" + typo}, want: one("bad-host warning a.tf:2"), byHand: true},
		"a provider under another name": {main: `terraform {
  required_providers { k8s = { source = "hashicorp/kubernetes" } }
}
provider "k8s" { host = "https//a.test" }`, want: one("bad-host")},
		"JSON": {byHand: true, files: files{"a.tf.json": `{
"//": "a comment",
"locals": {"scheme": "https//"},
"provider": {"helm": [{"alias": "a", "kubernetes": [{
  "host": "${local.scheme}a.test"}]}]},
"data": {"google_client_config": {"me": {}}},
"resource": {"null_resource": {
  "a": {"triggers": {"t": "${data.google_client_config.me.access_token}"},
    "provisioner": [{"local-exec": {"when": "destroy", "command": "x ${self.triggers.t}"}}]},
  "b": {"triggers": {"t": "${data.google_client_config.me.access_token}"}, "lifecycle": {"ignore_changes": ["triggers"]}}}}}`},
			want: []string{"bad-host warning a.tf.json:5", "token-in-trigger warning a.tf.json:8", "token-at-destroy warning a.tf.json:9"}},
	})
}

func TestVariables(t *testing.T) {
	const main = `variable "host" { default = "https//hunter2.test" }
provider "kubernetes" { host = var.host }
resource "kubernetes_namespace" "a" {}
`
	const good, bad = "https://a.test", "https:/hunter2.test"
	env := func(host string) map[string]string { return map[string]string{"TF_VAR_host": host} }
	run(t, map[string]scenario{
		"a default may be overridden":  {main: main, want: one("bad-host warning main.tf:2")},
		"the environment beats it":     {main: main, env: env(good)},
		"the environment is sure":      {main: main, env: env(bad), want: one("bad-host error")},
		"a file beats the environment": {main: main, env: env(bad), files: files{"terraform.tfvars": `host = "` + good + `"`}},
		"a later file wins":            {main: main, files: files{"terraform.tfvars": `host = "` + good + `"`, "garden.tfvars.json": `{"host": "` + bad + `"}`}, want: one("bad-host error")},
		"a broken file may set it":     {main: main, files: files{"terraform.tfvars": `host = "` + bad + `"`, "garden.tfvars.json": "{"}},
		"a file after a broken one":    {main: main, files: files{"terraform.tfvars": "{", "garden.tfvars.json": `{"host": "` + bad + `"}`}, want: one("bad-host")},
		"a variable with no value":     {main: strings.Replace(main, `default = "https//hunter2.test"`, "", 1)},
		"a module's argument and output": {
			files: files{"m/main.tf": "variable \"in\" {}\noutput \"out\" { value = format(\"%s.test\", var.in.name) }"},
			main: `module "m" {
  source = "./m"
  in     = { name = "https//hunter2" }
}
provider "kubectl" { host = module.m.out }`, want: one("bad-host")},
		"an optional attribute in the environment": {env: map[string]string{"TF_VAR_c": "{}"}, main: `
variable "c" { type = object({ host = optional(string, "https//hunter2") }) }
provider "kubernetes" { host = var.c.host }`, want: one("bad-host")},
	})
}

// Each of these would never end, or would exhaust memory, without a limit. The typo must still be found.
func TestRunawayCode(t *testing.T) {
	doubling := func(step string) string {
		var text strings.Builder
		text.WriteString(typo + "variable \"u\" {}\nlocals {\n l0 = \"xx\"\n")
		for i := 1; i <= 150; i++ {
			fmt.Fprintf(&text, " l%d = %s\n", i, strings.ReplaceAll(step, "L", fmt.Sprintf("local.l%d", i-1)))
		}
		return text.String() + "}\nresource \"null_resource\" \"a\" {\n count = local.l150\n triggers = { a = local.l150 }\n}\n"
	}
	run(t, map[string]scenario{
		"doubling strings":   {main: doubling(`"${L}${L}"`), want: one("bad-host")},
		"doubling lists":     {main: doubling(`[L, L]`), want: one("bad-host")},
		"doubling types":     {main: doubling(`var.u ? [L, L] : [L, L]`), want: one("bad-host")},
		"loops":              {main: doubling(`[for a in [L, L] : [for b in [L, L] : L]]`), want: one("bad-host")},
		"huge numbers":       {main: doubling(`"a${1e600000000}${L}"`), want: one("bad-host")},
		"wide formats":       {main: doubling(`format("%999999999s", L)`), want: one("bad-host")},
		"a cycle of locals":  {main: doubling(`[L, local.l150.a]`), want: one("bad-host")},
		"a cycle of modules": {main: typo + `module "a" { source = "./m" }`, files: files{"m/a.tf": `module "b" { source = "../" }`}, want: one("bad-host")},
	})
	t.Run("modules that fan out", func(t *testing.T) {
		tree := files{"typo.tf": typo}
		for depth := range 30 {
			var calls strings.Builder
			for i := range 10 {
				fmt.Fprintf(&calls, "module \"m%d\" { source = \"./m\" }\n", i)
			}
			tree[strings.Repeat("m/", depth)+"main.tf"] = calls.String()
		}
		expect(t, Check(project(t, "", tree)).Findings, "bad-host")
	})
	t.Run("named pipes", func(t *testing.T) {
		in := project(t, "", files{"main.tf": typo + `module "a" { source = "./pipe.tf" }`})
		if err := syscall.Mkfifo(filepath.Join(in.Dir, "pipe.tf"), 0o600); err != nil {
			t.Fatal(err)
		}
		expect(t, Check(in).Findings, "bad-host")
	})
}

func FuzzCheck(f *testing.F) {
	samples, _ := filepath.Glob("testdata/stacks/*/main.tf")
	for _, path := range samples {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
	f.Add(`{"provider": {"helm": {"kubernetes": {"host": "${var.a}", "config_paths": ["a", null]}}}, "variable": {"a": {"type": "string", "default": "https//a"}}}`)
	in := project(f, "stacks/gke-auth", files{"~/.kube/config": twoClusters})
	f.Fuzz(func(t *testing.T, text string) {
		write(t, filepath.Join(in.Dir, "main.tf"), "")
		write(t, filepath.Join(in.Dir, "main.tf.json"), "{}")
		name := "main.tf"
		if strings.HasPrefix(text, "{") {
			name += ".json"
		}
		write(t, filepath.Join(in.Dir, name), text)
		findings := Check(in).Findings
		if Syntax(name, []byte(text)) != nil && len(findings) > 0 {
			t.Errorf("a file that does not parse gives %+v", findings)
		}
		for _, found := range findings {
			if found.Where == found.File() || Syntax("snippet.tf", []byte(found.Snippet)) != nil {
				t.Errorf("no line, or a snippet that does not parse: %+v", found)
			}
		}
	})
}

func BenchmarkCheck(b *testing.B) {
	in := project(b, "stacks/gke-auth", nil)
	for b.Loop() {
		Check(in)
	}
}
