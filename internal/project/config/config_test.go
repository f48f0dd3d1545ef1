package config

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/unwilt/unwilt/internal/report"
)

const example = `terraform:
  - {root: infra, workspace: dev, varFiles: [dev.tfvars], envFile: .env, binary: tofu}
kubeconfigs: [~/.kube/config]
renew:
  - {user: eks, command: [aws, eks, get-token, --cluster-name, dev]}
  - {user: sso, oauth2: {issuer: "https://id.example.com", clientID: kube, flow: device}}
  - {output: registry_token, command: [./refresh-outputs.sh]}
  - {user: gke, google: {credentialsFile: ~/.config/gcloud/application_default_credentials.json}}
webhooks:
  - {url: "https://hooks.example.com/unwilt", secretEnv: UNWILT_WEBHOOK_SECRET}
hooks: {secretEnv: UNWILT_HOOK_SECRET}
ignore: [{code: terraform.token-in-trigger, path: infra/legacy}]
pullInterval: 30s
`

func TestTheExampleIsRead(t *testing.T) {
	c, err := parse([]byte(example))
	if err != nil {
		t.Fatal(err)
	}
	if c.Terraform[0].Binary != "tofu" || c.Renew[1].OAuth2.Grant() != DeviceFlow || c.Pulls() != 30*time.Second || c.Timeout() != 2*time.Minute {
		t.Errorf("got %+v", c)
	}
	for where, want := range map[string]bool{"infra/legacy/main.tf:3": true, "infra/legacy": true, "infra/legacy2/main.tf:3": false} {
		if got := c.Silences(report.Finding{Code: report.TerraformTokenInTrigger, Where: where}); got != want {
			t.Errorf("%s: silenced is %t", where, got)
		}
	}
	if c.Silences(report.Finding{Code: report.TerraformBadHost, Where: "infra/legacy/main.tf"}) {
		t.Error("another code is silenced too")
	}
}

func TestAFaultNamesItsLineAndNoValue(t *testing.T) {
	for _, c := range []struct {
		text, want string
		line       int
	}{
		{"contexts: [a]\nkubeconfig: [hunter2]", `unknown key "kubeconfig"`, 2},
		{"renew:\n  - user: a\n    command: hunter2 --token", "must be a list", 3},
		{"renew:\n  - {user: a, command: [x]}\n  - {user: hunter2}", "exactly one of", 3},
		{"renew:\n  - {output: a, google: {}}", "only by a command", 2},
		{"renew:\n  - {user: a, oauth2: {issuer: 'http://hunter2.example.com', clientID: k}}", "https://", 2},
		{"hooks:\n  secretEnv: whsec_hunter2", "name of an environment variable", 1},
		{"webhooks:\n  - url: https://example.com/hunter2", "secretEnv is required", 2},
		{"garden: {url: 'http://localhost:9777?key=hunter2'}", "must not hold the key", 1},
		{"ignore:\n  - code: hunter2", "finding code", 2},
		{"pullInterval: hunter2", "duration", 1},
		{"contexts: [a]\ncontexts: [hunter2]", "twice", 2},
		{"contexts: [a]\n---\ncontexts: [hunter2]", "second YAML document", 3},
	} {
		_, err := parse([]byte(c.text))
		fault, ok := errors.AsType[*Error](err)
		if !ok || fault.Line != c.line || !strings.Contains(fault.Cause, c.want) || strings.Contains(fault.Cause, "hunter2") {
			t.Errorf("%q: got %v, want %q on line %d", c.text, err, c.want, c.line)
		}
	}
}

func TestTheSchemaHasTheSameKeysAsConfig(t *testing.T) {
	var compare func(path string, kind reflect.Type, schema gjson.Result)
	compare = func(path string, kind reflect.Type, schema gjson.Result) {
		switch kind.Kind() {
		case reflect.Pointer:
			compare(path, kind.Elem(), schema)
		case reflect.Slice:
			compare(path, kind.Elem(), schema.Get("items"))
		case reflect.Struct:
			var keys []string
			for field := range kind.Fields() {
				key := field.Tag.Get("yaml")
				keys = append(keys, key)
				compare(path+"."+key, field.Type, schema.Get("properties."+key))
			}
			slices.Sort(keys)
			if described := slices.Sorted(maps.Keys(schema.Get("properties").Map())); !slices.Equal(keys, described) {
				t.Errorf("%s has keys %v, and the schema %v", path, keys, described)
			}
		default:
		}
	}
	compare("Config", reflect.TypeFor[Config](), gjson.Parse(Schema))
}

func TestTheSchemaAcceptsTheExampleAndRefusesAMistake(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(Schema))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("unwilt.schema.json", document); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("unwilt.schema.json")
	for text, valid := range map[string]bool{example: true, "kubeconfig: [a]": false, "renew: [{user: a}]": false} {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		if err := schema.Validate(value); (err == nil) != valid {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{example, "", "# nothing", "- a", "renew: [null]", "renew: [{user: a, command: ['']}]", "? [a]\n: b"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := parse(text)
		if _, ok := errors.AsType[*Error](err); err != nil && !ok {
			t.Errorf("got a bare error: %v", err)
		}
		for _, rule := range c.Renew {
			if len(rule.Command) == 0 && rule.OAuth2 == nil && rule.Google == nil {
				t.Error("a rule with no renewer was accepted")
			}
		}
	})
}
