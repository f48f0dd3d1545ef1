package tfcheck

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// hidden stands in tests for whatever must not reach a finding.
const hidden = "hunter2"

const twoClusters = `apiVersion: v1
kind: Config
current-context: dev
clusters:
- {name: dev, cluster: {server: "https://dev.example.test"}}
- {name: prod, cluster: {server: "https://prod.example.test"}}
contexts:
- {name: dev, context: {cluster: dev, user: dev-user}}
- {name: prod-admin, context: {cluster: prod, user: admin}}
users:
- {name: dev-user, user: {token: hunter2}}
- {name: admin, user: {token: hunter2}}
`

// files maps paths in the root, or under "~/", to their text.
type files map[string]string

// project makes a root, from a folder under testdata if one is named, and a home folder.
func project(t testing.TB, sample string, more files) Input {
	t.Helper()
	top := t.TempDir()
	dir := filepath.Join(top, "root")
	in := Input{Paths: report.Paths{Project: dir, Home: filepath.Join(top, "home")}, Dir: dir, DataDir: filepath.Join(dir, ".terraform")}
	if sample != "" {
		if err := os.CopyFS(dir, os.DirFS(filepath.Join("testdata", sample))); err != nil {
			t.Fatal(err)
		}
	}
	for name, text := range more {
		write(t, in.Paths.Abs(name), text)
	}
	in.Now = time.Now()
	in.VarFiles = []string{filepath.Join(dir, "terraform.tfvars"), filepath.Join(dir, "garden.tfvars.json")}
	return in
}

func write(t testing.TB, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// expect compares findings with "CODE SEVERITY WHERE" lines, or the starts of such lines, in any order.
func expect(t *testing.T, findings []report.Finding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		line := strings.TrimPrefix(string(f.Code), "terraform.") + " " + string(f.Severity) + " " + f.Where
		// Most providers have a short-lived token, whatever else a test is about.
		if !strings.HasPrefix(line, noted) || strings.Contains(strings.Join(want, " "), noted) {
			got = append(got, line)
		}
		if all := f.Subject + f.Message + f.Fix + f.Snippet; strings.Contains(all, hidden) || strings.Contains(all, "made-up") {
			t.Errorf("a secret is quoted: %+v", f)
		}
		if f.Subject == "" || f.Message == "" || f.Fix == "" {
			t.Errorf("a part is missing: %+v", f)
		}
	}
	slices.Sort(got)
	if !slices.EqualFunc(got, slices.Sorted(slices.Values(want)), func(g, w string) bool { return g == w || strings.HasPrefix(g, w+" ") }) {
		t.Errorf("got %q, want %q\n%+v", got, want, findings)
	}
}

func says(t *testing.T, findings []report.Finding, text string) {
	t.Helper()
	if text != "" && !slices.ContainsFunc(findings, func(f report.Finding) bool { return strings.Contains(f.Message+f.Fix+f.Snippet, text) }) {
		t.Errorf("no finding says %q: %+v", text, findings)
	}
}

// scenario is a root and what Check must find in it.
type scenario struct {
	main     string
	files    files
	env      map[string]string
	state    *Evidence
	contexts []Context
	tofu     bool
	want     []string
	says     string
	// byHand says that the snippet belongs in another place than the block that it shows, or in JSON.
	byHand bool
}

func run(t *testing.T, scenarios map[string]scenario) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			in := project(t, "", s.files)
			write(t, filepath.Join(in.Dir, "main.tf"), s.main)
			if bad := Syntax("main.tf", []byte(s.main)); bad != nil {
				t.Fatalf("%+v", bad)
			}
			in.State, in.Tofu = s.state, s.tofu
			for _, c := range s.contexts {
				c.File = in.Paths.Abs(c.File)
				in.Contexts = append(in.Contexts, c)
			}
			in.Getenv = func(name string) string { return strings.Replace(s.env[name], "~", in.Paths.Home, 1) }
			findings := Check(in).Findings
			expect(t, findings, s.want...)
			says(t, findings, s.says)
			if !s.byHand {
				mendAll(t, in)
			}
		})
	}
}

func one(finding string) []string { return []string{finding} }
