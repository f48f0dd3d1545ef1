package terraform

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

const kubeconfig = `apiVersion: v1
clusters: [{name: c, cluster: {server: "https://c.example.test"}}]
contexts: [{name: c, context: {cluster: c, user: dev}}]
users: [{name: dev, user: {token: the-token}}]
`

var (
	quotedConfig = strconv.Quote(kubeconfig)
	base64Config = strconv.Quote(base64.StdEncoding.EncodeToString([]byte(kubeconfig)))
	rendered     = resource("managed", "local_file", `{"filename": "./kc.yaml", "content": `+quotedConfig+`}`)
)

// parse reads a byte at a time, so that every boundary between two reads is tried.
func parse(data []byte, dir string) (*State, error) {
	return parseState(func() (io.ReadCloser, error) { return io.NopCloser(iotest.OneByteReader(bytes.NewReader(data))), nil }, dir)
}

func resource(mode, kind, attributes string) string {
	return fmt.Sprintf(`{"mode": %q, "type": %q, "name": "x", "instances": [{"attributes": %s}]}`, mode, kind, attributes)
}

func state(outputs string, resources ...string) []byte {
	return fmt.Appendf(nil, `{"version": 4, "lineage": "l", "outputs": {%s}, "resources": [%s]}`, outputs, strings.Join(resources, ","))
}

var sources = map[string]struct {
	state []byte
	want  string
}{
	"carriers of a copy are never the source": {
		state("", rendered, resource("managed", "terraform_data", `{"input": "the-token"}`), resource("data", "template_file", `{"vars": {"t": "the-token"}}`),
			resource("data", "terraform_remote_state", `{"outputs": {"t": "the-token"}}`)), "",
	},
	"a known issuer beats another holder": {
		state("", rendered, resource("data", "external", `{"result": {"token": "the-token"}}`), resource("data", "google_client_config", `{"access_token": "the-token"}`)),
		"data.google_client_config.x",
	},
	"a data source that was only given the token loses to the one that gave it": {
		state("", rendered, resource("data", "aaa", `{"query": {"token": "the-token"}}`), resource("data", "external", `{"result": {"token": "the-token"}}`)),
		"data.external.x",
	},
	"a token inside a JSON body is found": {
		state("", rendered, resource("data", "http", `{"response_body": "{\"access_token\": \"the-token\"}"}`)), "data.http.x",
	},
	"a base64 output leads to the resource that holds it": {
		state(`"kc": {"value": `+base64Config+`}`, resource("managed", "linode_lke_cluster", `{"kubeconfig": `+base64Config+`}`)), "linode_lke_cluster.x",
	},
	"a kubeconfig nested in an output is found": {
		state(`"c": {"value": [{"raw_config": `+quotedConfig+`}]}`, resource("managed", "digitalocean_kubernetes_cluster", `{"kube_config": [{"token": "the-token"}]}`)),
		"digitalocean_kubernetes_cluster.x",
	},
	"instance keys are part of the address": {
		state("", rendered, `{"module": "module.m[\"a\"]", "mode": "data", "type": "external", "name": "x",
			"instances": [{"index_key": "p", "attributes": {"t": "other"}}, {"index_key": "q", "attributes": {"t": "the-token\n"}}]}`),
		`module.m["a"].data.external.x["q"]`,
	},
}

func TestTheSourceOfATokenIsFoundByStructure(t *testing.T) {
	for name, c := range sources {
		s, err := parse(c.state, "/root")
		if err != nil || len(s.Renderings) != 1 {
			t.Fatalf("%s: got %+v, %v", name, s, err)
		}
		got := ""
		if source := s.Renderings[0].Sources["dev"]; source != nil {
			got = source.Address
		}
		if got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestTheExpiryBesideATokenIsTaken(t *testing.T) {
	s, err := parse(state("", rendered, resource("data", "digitalocean_kubernetes_cluster",
		`{"expires_at": "2020-01-01T00:00:00Z", "kube_config": [{"token": "the-token", "expires_at": "2027-01-12T00:00:00Z"}]}`)), "/root")
	if err != nil {
		t.Fatal(err)
	}
	if r := s.Renderings[0]; r.File != "/root/kc.yaml" || r.Sources["dev"].ExpiresAt.Day() != 12 {
		t.Errorf("got %s, %+v", r.File, r.Sources["dev"])
	}
}

func TestATokenThatThePlanGotForAnotherClusterIsRefused(t *testing.T) {
	s, err := parse(state("", rendered, resource("data", "aws_eks_cluster_auth", `{"name": "prod", "token": "the-token"}`)), "/root")
	if err != nil {
		t.Fatal(err)
	}
	for cluster, want := range map[string]string{"prod": "fresh", "dev": ""} {
		source := s.Renderings[0].Sources["dev"]
		plan := gjson.Parse(fmt.Sprintf(`{"prior_state": {"values": {"root_module": {"resources":
			[{"address": "data.aws_eks_cluster_auth.x", "values": {"name": %q, "token": "fresh"}}]}}}}`, cluster))
		minted, err := readMinted(plan, source, tfcode.Open(t.TempDir(), nil, false), time.Time{})
		token, _, _ := minted.Token(source)
		if token.Reveal() != want || (err != nil) != (want == "") {
			t.Errorf("for %s: got %q, %v", cluster, token.Reveal(), err)
		}
	}
}

func TestResourcesOfNoInterestAreNotHeldButAreStillChecked(t *testing.T) {
	plain := `{"mode": "managed", "provider": "registry.opentofu.org/a/b", "instances": [{"attributes": {"id": "}\\\\"}}]}`
	many := append(slices.Repeat([]string{plain}, 1000), rendered)
	if text, _, err := slim(bytes.NewReader(state("", many...))); err != nil || len(text) > 5000 {
		t.Errorf("%d bytes are held: %v", len(text), err)
	}
	if s, err := parse(state("", many...), "/root"); err != nil || s.Tool != OpenTofu || len(s.Renderings) != 1 {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := parse(state("", plain, strings.Replace(plain, `"id":`, `"id"`, 1)), "/root"); !errors.Is(err, errInvalidJSON) {
		t.Errorf("a broken resource gave %v", err)
	}
}

func TestVersion3IsRead(t *testing.T) {
	s, err := ReadState("testdata/version-3.tfstate", ".")
	if err != nil {
		t.Fatal(err)
	}
	if got := s.Outputs["labels"].Reveal(); got != `{"team":"platform"}` || !s.Sensitive["password"] || len(s.Outputs) != 5 {
		t.Errorf("got labels %s, sensitive %v", got, s.Sensitive)
	}
}

func TestEveryPrefixOfAStateIsAWriteInProgress(t *testing.T) {
	whole := state(`"a": {"value": "}}}\"]"}`, rendered)
	for n := range whole {
		if _, err := parse(whole[:n], "."); !errors.Is(err, ErrTruncated) && !errors.Is(err, ErrEmpty) {
			t.Fatalf("%q gave %v", whole[:n], err)
		}
	}
}

func TestWhatIsNoStateIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"garbage": "not JSON", `{"a" 1}`: "not valid JSON", `{"a": 1}`: "no version", `{"version": 5}`: "version 5",
		`{"serial": 1, "encrypted_data": "x"}`: "encrypted", `{"a":` + strings.Repeat("[", 2000): "limit of 1000",
	} {
		if _, err := parse([]byte(text), "."); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gave %v", text, err)
		}
	}
}

func TestAnotherEnvironmentsVariablesNeverWin(t *testing.T) {
	dir, private := t.TempDir(), t.TempDir()
	gardens, ours := filepath.Join(dir, GardenVarFile), filepath.Join(private, GardenVarFile)
	if err := os.WriteFile(gardens, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	resolved := secret.New(`{"a":1}`)
	for name, c := range map[string]struct {
		garden GardenVariables
		want   []string
	}{
		"one environment: Garden's file is the last word": {GardenVariables{JSON: resolved, Declared: true}, []string{ours, gardens, "user"}},
		"several: this one's values are":                  {GardenVariables{JSON: resolved, Declared: true, Shared: true}, []string{gardens, ours, "user"}},
		"several, and this one passes none":               {GardenVariables{Shared: true}, []string{"user"}},
	} {
		got := Root{Folder: &Folder{Dir: dir}, Garden: c.garden, VarFiles: []string{"user"}}.varFiles(ours)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func FuzzParseState(f *testing.F) {
	for _, c := range sources {
		f.Add(c.state)
	}
	f.Add(state("", rendered, resource("data", "external", `"the-token"`)))
	f.Add([]byte(`{"version": 3, "modules": [{"path": ["root"], "outputs": {"a": {"value": 1e999}}, "resources": {"local_file.a": 1}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := parse(data, "/root")
		if (s == nil) == (err == nil) {
			t.Fatalf("got %v and %v", s, err)
		}
		if err == nil && slices.ContainsFunc(s.Renderings, func(r *Rendering) bool { return r.File != "" && !filepath.IsAbs(r.File) }) {
			t.Error("a rendered file's path is relative")
		}
	})
}
