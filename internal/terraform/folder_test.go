package terraform

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/gofrs/flock"

	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// folderWith writes files, given as a name and a text in turn, and inspects their folder.
func folderWith(t *testing.T, files ...string) *Folder {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(file[1]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return Inspect(dir, func(string) string { return "" })
}

func withBackend(t *testing.T, config string) *Folder {
	t.Helper()
	return folderWith(t, ".terraform/terraform.tfstate", `{"backend": {"type": "s3", "config": `+config+`}}`)
}

func TestAFolderHasTheBackendThatItWasInitialisedFor(t *testing.T) {
	f := withBackend(t, `{"bucket": "b", "key": "dev", "encrypt": true, "profile": null}`)
	for name, c := range map[string]struct {
		setting, value string
		want           bool
	}{
		"the same key":              {"key", "dev", true},
		"a boolean given as text":   {"encrypt", "true", true},
		"another key":               {"key", "prod", false},
		"a setting that is not set": {"profile", "dev", false},
	} {
		config := map[string]secret.Value{"bucket": secret.New("b"), c.setting: secret.New(c.value)}
		if f.HasBackend(config) != c.want || !folderWith(t).HasBackend(config) {
			t.Errorf("%s: want %t, and true with no record", name, c.want)
		}
	}
}

func TestABackendsIDFollowsOnlyWhereStateIs(t *testing.T) {
	for name, c := range map[string]struct {
		a, b string
		same bool
	}{
		"a new login":           {`{"key": "dev", "token": "a", "profile": "a"}`, `{"key": "dev", "token": "b"}`, true},
		"a password in the URL": {`{"address": "https://u:a@h/dev"}`, `{"address": "https://u:b@h/dev"}`, true},
		"a new null member":     {`{"workspaces": {"name": "a"}}`, `{"workspaces": {"name": "a", "project": null}}`, true},
		"another key":           {`{"key": "dev"}`, `{"key": "prod"}`, false},
		"another secret_suffix": {`{"secret_suffix": "dev"}`, `{"secret_suffix": "prod"}`, false},
		"another workspace":     {`{"workspaces": {"name": "a"}}`, `{"workspaces": {"name": "b"}}`, false},
	} {
		key := func(config string) string {
			return Root{Folder: &Folder{}, BackendID: withBackend(t, config).BackendID()}.Key()
		}
		if (key(c.a) == key(c.b)) != c.same {
			t.Errorf("%s: got %s and %s", name, key(c.a), key(c.b))
		}
	}
}

func TestDeclaresSaysWhetherTheCodeStillHasAResource(t *testing.T) {
	f := folderWith(t, "main.tf", `resource "local_file" "kept" {}
resource "local_file" "off" { count = 0 }
module "local" { source = "./local" }
module "broken" { source = "./broken" }
module "absent" { source = "example.test/a/b/c" }
moved {
  from = local_file.between
  to   = local_file.kept
}
`, "moved.tf.json", `{"moved": [{"from": "local_file.first", "to": "local_file.between"}]}`,
		"local/main.tf", `resource "local_file" "inner" {}`, "broken/main.tf", "resource {{")
	for address, want := range map[string]bool{
		"local_file.kept": true, "local_file.first": true, `module.local["a.b"].local_file.inner[1]`: true,
		"module.broken.local_file.x": true, "module.absent.local_file.x": true, "not an address": true,
		"local_file.gone": false, "local_file.off[0]": false,
		"module.local.local_file.gone": false, "module.gone.local_file.inner": false,
	} {
		if f.Declares(address) != want {
			t.Errorf("%s: want %t", address, want)
		}
	}
}

func TestARenderingSurvivesBeingSaved(t *testing.T) {
	s, err := parse(state("", rendered, resource("data", "aws_eks_cluster_auth", `{"name": "dev", "token": "the-token"}`)), "/root")
	if err != nil {
		t.Fatal(err)
	}
	var saved SavedRendering
	if err := json.Unmarshal(encode(s.Renderings[0].Save()), &saved); err != nil {
		t.Fatal(err)
	}
	r := saved.Load()
	if r == nil || r.File != "/root/kc.yaml" || r.Content.Reveal() != kubeconfig || r.Config.Users["dev"] == nil {
		t.Fatalf("got %+v", r)
	}
	source := r.Sources["dev"]
	minted := Minted{address: source.Address, attributes: secret.New(`{"name": "dev", "token": "fresh"}`)}
	if token, _, err := minted.Token(source); token.Reveal() != "fresh" {
		t.Errorf("the loaded source reads no token: %v", err)
	}
	for name, damaged := range map[string]SavedRendering{
		"nothing":               {},
		"no kubeconfig":         {Name: "a", Content: "text"},
		"a source with no path": {Name: "a", Content: kubeconfig, Sources: map[string]SavedSource{"dev": {Address: "a.b"}}},
	} {
		if damaged.Load() != nil {
			t.Errorf("%s was loaded", name)
		}
	}
}

func TestSecretsAreTheSensitiveVariablesTheBackendsAndTheEnvFiles(t *testing.T) {
	f := folderWith(t, "main.tf", `variable "a" { sensitive = true }`, "terraform.tfvars", "a = \"from-file\"\nb = \"plain\"\n",
		".terraform/terraform.tfstate", `{"backend": {"type": "http", "config": {"password": "from-backend"}}}`)
	var got []string
	for _, value := range (Root{Folder: f, Env: []secret.Value{secret.New("ANY=from=env-file")}}).Secrets([]string{"TF_VAR_a=from-env"}) {
		got = append(got, value.Reveal())
	}
	slices.Sort(got)
	if !slices.Equal(got, []string{"from-backend", "from-env", "from-file", "from=env-file"}) {
		t.Errorf("got %q", got)
	}
}

// A function stands in for Terraform.
func TestEachPlanOrPullIsAdmittedOnceAndItsErrorIsRedacted(t *testing.T) {
	root := Root{Folder: folderWith(t), Workspace: DefaultWorkspace, Binary: "terraform"}
	var events []string
	run := Runner{
		Plans:  filepath.Join(t.TempDir(), "plans"),
		Filter: secret.NewFilter(func() []secret.Value { return []secret.Value{secret.New("hunter")} }),
		Admit: func(context.Context) (func(), error) {
			events = append(events, "admit")
			return func() { events = append(events, "release") }, nil
		},
		Run: func(_ context.Context, spec command.Spec) ([]byte, error) {
			events = append(events, spec.Args[1])
			if slices.Contains(spec.Args, "-refresh=false") {
				return nil, nil
			}
			return []byte(`{"diagnostic": {"severity": "error", "summary": "hunter", "detail": "hunter"}}`),
				&command.Error{Cause: "it failed", Output: "Error: hunter"}
		},
	}
	_, inShow := run.Review(t.Context(), root, false, nil)
	_, inPlan := run.Review(t.Context(), root, true, nil)
	_, inPull := run.Pull(t.Context(), root)
	for _, err := range []error{inShow, inPlan, inPull} {
		failure, ok := errors.AsType[*command.Error](err)
		if !ok || !strings.Contains(failure.Cause, secret.New("hunter").String()) || strings.Contains(failure.Cause+failure.Output, "hunter") {
			t.Errorf("got %#v", err)
		}
	}
	run.Admit = func(context.Context) (func(), error) { return nil, context.Canceled }
	if _, err := run.Pull(t.Context(), root); !errors.Is(err, context.Canceled) {
		t.Errorf("a pull that was not admitted gave %v", err)
	}
	if got := strings.Join(events, " "); got != "admit plan show release admit plan release admit state release" {
		t.Errorf("got %s", got)
	}
}

func TestTheWaitForThePlanFolderEnds(t *testing.T) {
	plans := filepath.Join(t.TempDir(), "plans")
	sweeper := flock.New(plans + ".lock")
	if err := sweeper.Lock(); err != nil {
		t.Fatal(err)
	}
	defer sweeper.Close()
	synctest.Test(t, func(t *testing.T) {
		if _, _, err := privateFolder(t.Context(), plans); err == nil || !strings.Contains(err.Error(), "more than 10s") {
			t.Errorf("got %v", err)
		}
	})
}

func TestWhatIsNoWholePlanIsNotReviewed(t *testing.T) {
	for _, text := range []string{"", "{}", `{"format_version": "2.0"}`, `{"format_version": "1.2", "errored": true}`, `{"format_version": "1.2", "resource_`} {
		if _, err := reviewPlan(text, nil, tfcode.Open(t.TempDir(), nil, false), false); err == nil {
			t.Errorf("%q was reviewed", text)
		}
	}
}
