package gardenbridge

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// files are by path; a name that starts with $ is an environment variable.
type files map[string]string

// header takes four lines.
const header = "apiVersion: garden.io/v2\nkind: Project\nname: demo\nenvironments: [{name: dev}, {name: prod}]\n"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f files) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range f {
		if path := filepath.Join(dir, name); name[0] != '$' {
			must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
		}
	}
	return dir
}

func (f files) loadFrom(t testing.TB, dir string) *Project {
	options := Options{Paths: report.Paths{Project: dir}, Getenv: func(name string) string { return f["$"+name] }}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && IsConfigFile(entry.Name()) {
			options.ConfigFiles = append(options.ConfigFiles, path)
		}
		return err
	}))
	return Load(options)
}

func (f files) load(t testing.TB) *Project { return f.loadFrom(t, f.write(t)) }

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return string(data)
}

func places(findings []report.Finding) string {
	var all []string
	for _, f := range findings {
		all = append(all, fmt.Sprintf("%s %s %s", f.Severity, f.Code, f.Where))
	}
	return strings.Join(all, "; ")
}

func deploy(name string) string { return "kind: Deploy\ntype: terraform\nname: " + name + "\n" }

func TestIsConfigFile(t *testing.T) {
	for name, want := range map[string]bool{
		"garden.yml": true, "garden.yaml": true, "a.garden.yml": true, "a.b.garden.yaml": true,
		"mygarden.yml": false, "garden.yml.bak": false, "garden.env": false, "Garden.yml": false,
	} {
		if IsConfigFile(name) != want {
			t.Errorf("%s: got %v", name, !want)
		}
	}
}

func TestFindProject(t *testing.T) {
	for name, test := range map[string]struct {
		inner files
		want  string
	}{
		"an action is no project":           {files{"a/garden.yml": deploy("x")}, "."},
		"nor is one beside .garden":         {files{"a/garden.yml": deploy("x"), "a/.garden/x": ""}, "."},
		"nor a broken one":                  {files{"a/garden.yml": deploy("x") + "["}, "."},
		"the nearest wins":                  {files{"a/p.garden.yaml": deploy("x") + "---\n" + header}, "a"},
		"a broken file that says so":        {files{"a/garden.yml": header + "providers: ["}, "a"},
		"garbage beside .garden":            {files{"a/garden.yml": "\x00\x01", "a/.garden/x": ""}, "a"},
		"a file being saved beside .garden": {files{"a/garden.yml": "", "a/.garden/x": ""}, "a"},
	} {
		test.inner["garden.yml"] = header
		dir := test.inner.write(t)
		if root, ok := FindProject(filepath.Join(dir, "a", "b")); !ok || root != filepath.Join(dir, test.want) {
			t.Errorf("%s: got %s, %v", name, root, ok)
		}
	}
	if root, ok := FindProject(t.TempDir()); ok {
		t.Errorf("found %s", root)
	}
}

func TestDefaultEnvironment(t *testing.T) {
	const local = ".garden/local-config.json"
	for name, test := range map[string]struct {
		files          files
		want, findings string
	}{
		"the first":          {files{"garden.yml": header}, "dev", ""},
		"the setting":        {files{"garden.yml": header + "defaultEnvironment: me.prod"}, "prod", ""},
		"a template":         {files{"garden.yml": header + "defaultEnvironment: \"${local.env.CI ? 'prod' : 'dev'}\"", "$CI": "1"}, "prod", ""},
		"set default-env":    {files{"garden.yml": header + "defaultEnvironment: dev", local: `{"defaultEnv":"prod"}`}, "prod", ""},
		"GARDEN_ENVIRONMENT": {files{"garden.yml": header, local: `{"defaultEnv":"dev"}`, "$GARDEN_ENVIRONMENT": "me.prod"}, "prod", ""},
		"unresolved":         {files{"garden.yml": header + "defaultEnvironment: ${git.branch}"}, "dev", "info project.unresolved garden.yml:5"},
		"no such one":        {files{"garden.yml": header, "$GARDEN_ENVIRONMENT": "qa"}, "qa", "info project.unresolved garden.yml"},
		"garbage":            {files{"garden.yml": header, local: "{"}, "dev", "error project.unreadable " + local},
	} {
		if p := test.files.load(t); p.DefaultEnvironment != test.want || places(p.Findings) != test.findings {
			t.Errorf("%s: got %q, %+v", name, p.DefaultEnvironment, p.Findings)
		}
	}
}

func stackNames(p *Project) string {
	var names []string
	for _, s := range p.Stacks("") {
		names = append(names, s.Name)
	}
	return strings.Join(names, " ")
}

func TestWhichFilesCount(t *testing.T) {
	for name, test := range map[string]struct {
		settings string
		extra    files
		want     string
	}{
		"all":                  {"", files{}, "terraform a deep b"},
		"a nested project":     {"", files{"a/p.garden.yml": header}, "terraform a deep b"},
		".gardenignore":        {"", files{".gardenignore": "b/\n", "a/.gardenignore": "/deep", "b/x.garden.yml": "["}, "terraform a"},
		"not .gitignore":       {"", files{".gitignore": "b/\n"}, "terraform a deep b"},
		"dotIgnoreFile":        {"dotIgnoreFile: .gitignore", files{".gitignore": "b/\n", ".gardenignore": "a"}, "terraform a deep"},
		"scan.exclude":         {"scan: {exclude: [./a/]}", files{}, "terraform b"},
		"scan.include":         {"scan: {include: ['a/**/*']}", files{}, "terraform a deep"},
		"a last ** is shallow": {"scan: {include: ['a/**']}", files{}, "terraform a"},
		"0.12's modules":       {"modules: {exclude: ['**/deep/**/*']}", files{}, "terraform a b"},
		"Garden's own copies":  {"", files{".garden/build/a/garden.yml": deploy("copy")}, "terraform a deep b"},
	} {
		f := test.extra
		f["garden.yml"] = header + "providers: [{name: terraform}]\n" + test.settings
		f["a/a.garden.yml"], f["a/deep/garden.yml"], f["b/garden.yaml"] = deploy("a"), deploy("deep"), deploy("b")
		if p := f.load(t); stackNames(p) != test.want || len(p.Findings) > 0 {
			t.Errorf("%s: got %q, %+v", name, stackNames(p), p.Findings)
		}
	}
}

func TestABadFileIsNamedAndTheOthersCount(t *testing.T) {
	bomb := []byte("a0: &a0 [x, x]\n")
	for i := range 40 {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	text := func(s string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(s), 0o600) }
	}
	for name, test := range map[string]struct {
		create      func(path string) error
		line, cause string
	}{
		"broken YAML":     {text("kind: Deploy\nname: x\n  spec: hunter2"), ":3", "not valid YAML"},
		"a key twice":     {text(deploy("x") + "name: hunter2"), ":4", "twice"},
		"plain text":      {text("hunter2"), ":1", "kind"},
		"a mistyped kind": {text("name: x\nkind: deploy"), ":2", "Deploy"},
		"a stray period":  {text("kind: Project."), ":1", "one of"},
		"wide letters":    {text("kind: Ｄeploy"), ":1", "one of"},
		"an alias bomb":   {text(string(bomb)), "", "limit"},
		"too large":       {text(strings.Repeat("#", maxConfigSize+1)), "", "limit"},
		"unmarked UTF-16": {text("k\x00i\x00n\x00d\x00"), "", "not UTF-8"},
		"a pipe":          {func(path string) error { return syscall.Mkfifo(path, 0o600) }, "", "pipe"},
		"a link loop":     {func(path string) error { return os.Symlink(path, path) }, "", "links"},
	} {
		f := files{"garden.yml": header + "providers: [{name: terraform}]", "good/garden.yml": deploy("good")}
		dir := f.write(t)
		must(t, test.create(filepath.Join(dir, "bad.garden.yml")))
		p := f.loadFrom(t, dir)
		if places(p.Findings) != "error project.unreadable bad.garden.yml"+test.line || stackNames(p) != "terraform good" ||
			!strings.Contains(p.Findings[0].Message, test.cause) || strings.Contains(p.Findings[0].Message, "hunter2") {
			t.Errorf("%s: stacks %q, findings %+v", name, stackNames(p), p.Findings)
		}
	}
}

func TestWithoutAReadableProjectActionsAreTakenToApply(t *testing.T) {
	for _, text := range []string{header + "providers: [", ""} {
		p := files{"garden.yml": text, ".garden/x": "", "db/garden.yml": deploy("db")}.load(t)
		stacks := p.Stacks("dev")
		if p.File != "" || len(p.Findings) != 1 || p.Findings[0].File() != "garden.yml" || len(stacks) != 1 || !stacks[0].AutoApply {
			t.Errorf("file %q, findings %+v, stacks %+v", p.File, p.Findings, stacks)
		}
	}
}

func TestAFolderWithoutGardenIsEmpty(t *testing.T) {
	p := files{}.load(t)
	if p.File != "" || len(p.Findings)+len(p.Inputs)+len(p.Stacks(""))+len(p.Clusters("dev", nil)) > 0 {
		t.Errorf("got %+v", p)
	}
}

func TestEncodings(t *testing.T) {
	for _, encoding := range []textfile.Encoding{textfile.UTF8BOM, textfile.UTF16LE, textfile.UTF16BE} {
		data, err := encoding.Encode([]byte(strings.ReplaceAll(sample(t, "gke-auth.yml"), "\n", "\r\n")))
		must(t, err)
		p := files{"garden.yml": string(data)}.load(t)
		if stacks := p.Stacks("dev"); len(stacks) != 1 || stacks[0].Dir != p.paths.Project || len(p.Findings) > 0 {
			t.Errorf("encoding %d: %+v, %+v", encoding, stacks, p.Findings)
		}
	}
}

func TestProjectFindings(t *testing.T) {
	const unreadable, missing = "error project.unreadable ", "error garden.provider-missing db/garden.yml:2"
	const varfiles = "kind: Project\nname: demo\nenvironments:\n- {name: dev, varfile: dev.json}\n- {name: prod, varfile: prod.json}\n"
	db := func(project, action string) files {
		return files{"garden.yml": header + project, "db/garden.yml": deploy("db") + action}
	}
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"no provider":                         {db("", ""), missing},
		"no provider, an action for prod":     {db("", "environments: [prod]"), missing},
		"a provider for prod only":            {db("providers: [{name: terraform, environments: [prod]}]", ""), missing},
		"both for prod only":                  {db("providers: [{name: terraform, environments: [prod]}]", "environments: [prod]"), ""},
		"a disabled action":                   {db("", "disabled: true"), ""},
		"an action that may be disabled":      {db("", "disabled: ${secrets.x}"), ""},
		"a provider of unknown name":          {db("providers: [{name: '${secrets.x}'}]", ""), ""},
		"two projects":                        {files{"a.garden.yml": header, "garden.yml": header}, unreadable + "garden.yml:1"},
		"providers without dashes":            {files{"garden.yml": header + "providers:\n  name: terraform"}, unreadable + "garden.yml:5"},
		"a nameless environment":              {files{"garden.yml": "kind: Project\nenvironments: [dev]\nname: demo"}, unreadable + "garden.yml:2"},
		"a nameless project":                  {files{"garden.yml": "kind: Project"}, unreadable + "garden.yml:1"},
		"the default environment's varfile":   {files{"garden.yml": varfiles, "prod.json": "{}"}, unreadable + "garden.yml:4"},
		"another environment's is not missed": {files{"garden.yml": varfiles, "dev.json": "{}"}, ""},
		"but garbage in it is named":          {files{"garden.yml": varfiles, "dev.json": "{}", "prod.json": "{\n}}"}, unreadable + "prod.json:2"},
	} {
		if p := test.files.load(t); places(p.Findings) != test.want {
			t.Errorf("%s: got %+v", name, p.Findings)
		}
	}
}

func TestTheSnippetForAMissingProviderClearsTheFinding(t *testing.T) {
	f := files{"garden.yml": header, "db/garden.yml": deploy("db")}
	f["garden.yml"] += f.load(t).Findings[0].Snippet
	if p := f.load(t); len(p.Findings) > 0 {
		t.Errorf("got %+v", p.Findings)
	}
}

func TestInputs(t *testing.T) {
	p := files{
		"garden.yml":    header + "providers: [{name: terraform}]",
		"db/garden.yml": deploy("db") + "varfiles: [{path: '${environment.name}.yml', optional: true}]",
	}.load(t)
	var got []string
	for _, path := range p.Inputs {
		got = append(got, p.paths.Show(path))
	}
	want := []string{
		".garden/local-config.json", ".gardenignore", "db/.gardenignore", "db/dev.yml", "db/garden.yml", "db/prod.yml",
		"garden.dev.env", "garden.env", "garden.prod.env", "garden.yml",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(sample(f, "gke-auth.yml"))
	f.Add(header + "variables: {a: {$merge: '${var.a}'}}\nproviders: [{name: terraform, variables: '${var.a}'}, {name: terraform, $if: x}]\n---\n" + deploy("x"))
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "varfile") || strings.Contains(text, "dotIgnore") {
			t.Skip("it could name a file outside the test's folder")
		}
		p := files{"garden.yml": text}.load(t)
		p.Clusters("", nil)
		p.KubeconfigInSources("", []string{filepath.Join(p.paths.Project, "kubeconfig")})
		for _, s := range p.Stacks("") {
			if (s.DirUnresolved || s.WorkspaceUnresolved) && len(s.Findings) == 0 || s.DirUnresolved && s.Dir != "" {
				t.Errorf("got %+v", s)
			}
		}
	})
}
