package gardenbridge

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// hashedPath is where each project was when Garden 0.14.20 wrote its hash.
const hashedPath = "/tmp/démo & co"

// hashCases are what follows the header of a project, in the environment dev.
var hashCases = map[string]struct{ config, hash string }{
	"only defaults": {`providers: [{name: terraform}]`,
		"d64677f8609d476900b233f501c852363d146f58b52cb02b8e397f1e60d84104"},
	"a root keeps its spelling": {`
providers: [{name: terraform, initRoot: ./infra/, autoApply: true, version: null}]`,
		"09bae70049fe6048676d1b2869cea70e052c51b181dad7c4609292f9c39e2aeb"},
	"every setting": {`
providers:
- name: terraform
  environments: [prod, dev]
  dependencies: [exec]
  preInit: {runScript: "true"}
  allowDestroy: true
  autoApply: false
  streamLogsToCloud: true
  version: 1.2.9
  workspace: w
  variables: {a: b}
  backendConfig: {key: dev/state, bucket: b}`,
		"4aa494ab55d1fb6f3a56611fba3c01355c6424084b7d827651ac82cee6b11d11"},
	"empty settings": {`
providers: [{name: terraform, variables: {}, backendConfig: {}, preInit: {}, dependencies: [], version: /opt/tofu}]`,
		"356a8abae0e2ba8113c1be0a1c5dccdb4b8e44a99fa6fc8d4db5fae166fa2048"},
	"text becomes a boolean only where one is due": {`
providers: [{name: terraform, autoApply: "TRUE", allowDestroy: "false", variables: {a: "true", b: "1"}}]`,
		"d2fc49d442b7fb47a43ec32010f40fd8d7c0cf9b75821c7c77bb425ed7b245b0"},
	"escapes": {`
providers:
- name: terraform
  variables:
    html: <a href="x">&'/</a>
    separators: "\u2028\u2029\u0085\u00a0\ufeff"
    controls: "\0\x01\b\t\n\v\f\r\x1f\x7f\\"
    wide: 日本語 🌱 é
    block: |
      one
      two
    folded: >-
      one
      two`,
		"3d3f582543d6e1cd26872ae01b2b3ca94f898ed53335f73da81b3f9ff4e44c56"},
	"keys in the order of UTF-16": {`
providers: [{name: terraform, variables: {b: 1, B: 1, _: 1, 10: 1, 9: 1, "\uff5e": 1, 🌱: 1, é: 1, m: {"": 1, 1.50: 1, true: 1}}}]`,
		"4ffd3415e12eadcef0e341d976f41f555be4e5320f1c065b27b4d0d87555c5cb"},
	"numbers": {`
providers:
- name: terraform
  variables:
    plain: [0, -0, -0.0, 1.0, 1.10, +12, .5, 5., 0.1e1, 1E3, 0.000001, 0.0000001, 1.5e-10, 5e-324]
    large: [1e20, 1e21, 9007199254740993, 123456789012345678901234567890]
    bases: [010, 089, 0o17, 0x1F, 0xFFFFFFFFFFFFFFFFFF]`,
		"c7353ad884cf8c4c6938f5d4c1dd7365d55df315a92dc505daf91bcb334ff375"},
	"numbers that JSON lacks": {`
providers: [{name: terraform, variables: {a: [.inf, -.Inf, +.INF, .nan, .NaN, 1e999]}}]`,
		"7591084e7dcdf4413946ef8e993fb1451167ccb7bc908f3780b7c7d935e865a8"},
	"scalars that YAML 1.1 reads otherwise": {`
providers:
- name: terraform
  variables:
    text: [yes, No, on, 2024-01-02, "2024-01-02T03:04:05Z", 1_000, 0b11, -0x1F, 0X1F, 1.2.3, inf, 0x1p2, "1", !!str 2]
    time: 12:30:45
    others: [True, FALSE, ~, Null, !!int "3"]
    empty:`,
		"a43c0a3abf26e219206beca85bde3fbc436012f2ffe2cf8748c6252a9ef633f3"},
	"anchors": {`
variables: {base: &base {a: 1, b: [x]}}
providers: [{name: terraform, variables: {b: own, <<: *base, c: *base}}]`,
		"68473eb6e6c6fb0402a5951dcef2140e4e7edf6108d2d2eb693d59082ea2b80c"},
	"entries merge, and lists do not": {`
providers:
- {name: terraform, dependencies: [exec], workspace: a, variables: {m: {a: 1}, l: [1, 2]}}
- {name: terraform, environments: [prod], workspace: prod}
- {name: terraform, environments: [dev], variables: {m: {b: 2}, l: [3]}}`,
		"8cb7e39b95fed66d4402b825dd0fa0beea41091b7a393cf31388d7ad160d7ace"},
	"a later null brings the default back": {`
providers:
- {name: terraform, version: 1.0.5, autoApply: true, workspace: a, variables: {a: 1, kept: null}}
- {name: terraform, version: null, autoApply: null, workspace: null, variables: {a: null, new: null}}`,
		"5befd3675a7b9a3d982338663672f867b84b20c0444e758b30a2137031d6a4cf"},
	"a null over a null stays": {`
providers: [{name: terraform, version: null}, {name: terraform, version: null}]`,
		"d51895c1949148e159f2c40616d316030b0febb3843073d51df3038453840e1c"},
	"templates": {`
variables: {n: 3, m: {a: [1, x]}, auto: true}
providers:
- name: terraform
  autoApply: ${var.auto}
  workspace: ${environment.fullName}-${local.usernameLowerCase}
  backendConfig: {key: "${project.name}/${environment.name}/${local.username}/${var.n}"}
  variables:
    sum: ${var.n + 0.1}
    map: ${var.m}
    fallback: ${local.env.UNWILT_TEST_UNSET || null}
    escaped: $${var.n}`,
		"416c4754bd1fb86f2129f5c1ebee5f346d9b0f3e055c8adc6950fa1eb2a370ea"},
	"operators": {`
variables: {m: {a: 1, b: 2}}
providers:
- name: terraform
  workspace: {$if: "${environment.name == 'prod'}", $then: prod}
  variables:
    a: 0
    $merge: ${var.m}
    b: 3
    chosen: {$if: false, $then: 1, $else: 2}
    list: [1, {$if: false, $then: 2}, 3]`,
		"ea4f4d59ebb4e1ff5014450543d6f89d42d79881bcd88e828dd55c6f0206181e"},
}

func hashProject(config string) files {
	return files{"garden.yml": header + config + "\n", "infra/main.tf": "", "$SUDO_USER": "Ada"}
}

func TestConfigHashIsTheOneThatGardenWrote(t *testing.T) {
	for name, test := range hashCases {
		hashes, err := hashProject(test.config).load(t).environment("dev").configHashes(hashedPath)
		if err != nil || !slices.Equal(hashes, []string{test.hash}) {
			t.Errorf("%s: got %v, %v", name, hashes, err)
		}
	}
}

func needGarden(t *testing.T) {
	if os.Getenv("UNWILT_TEST_GARDEN") != "real" {
		t.Skip("it needs garden and terraform on PATH, and UNWILT_TEST_GARDEN=real")
	}
}

// runGarden returns what a Garden command prints in the project at dir.
func runGarden(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var output []byte
	for _, command := range [][]string{{"git", "init", "-q"}, append([]string{"garden"}, args...)} {
		run := exec.CommandContext(t.Context(), command[0], command[1:]...)
		run.Dir, run.Stderr = dir, t.Output()
		run.Env = append(os.Environ(), "HOME="+t.TempDir(), "SUDO_USER=Ada", "CHECKPOINT_DISABLE=1",
			"GARDEN_OFFLINE=true", "GARDEN_DISABLE_ANALYTICS=true", "GARDEN_DISABLE_VERSION_CHECK=true")
		var err error
		if output, err = run.Output(); err != nil {
			t.Fatalf("%s: %v\n%s", command[0], err, output)
		}
	}
	return string(output)
}

func TestGardenAgreesOnTheConfigHash(t *testing.T) {
	needGarden(t)
	for name, test := range hashCases {
		t.Run(name, func(t *testing.T) {
			project := hashProject(test.config)
			dir, err := filepath.EvalSymlinks(project.write(t))
			must(t, err)
			runGarden(t, dir, "deploy")
			cache, err := ReadCache(CachePath(dir, "terraform"))
			must(t, err)
			stack := project.loadFrom(t, dir).Stacks("dev")[0]
			if !slices.Equal(stack.ConfigHashes, []string{cache.ConfigHash}) || !cache.Writable {
				t.Errorf("got %v, %v; Garden wrote %+v", stack.ConfigHashes, stack.HashUnknown, cache)
			}
		})
	}
}

func TestAnUnresolvedAutoApplyGivesBothHashes(t *testing.T) {
	dir := t.TempDir()
	hashes := func(autoApply string) []string {
		config := header + "providers: [{name: terraform, autoApply: '" + autoApply + "'}]"
		must(t, os.WriteFile(filepath.Join(dir, "garden.yml"), []byte(config), 0o600))
		stack := files{}.loadFrom(t, dir).Stacks("dev")[0]
		must(t, stack.HashUnknown)
		return stack.ConfigHashes
	}
	got, want := hashes("${secrets.auto}"), append(hashes("false"), hashes("true")...)
	if len(got) != 2 || got[0] == got[1] || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnUnknownHashNamesTheSettingAndNoValue(t *testing.T) {
	for name, test := range map[string]struct{ settings, want string }{
		"a secret":                {"variables: {a: hunter2, b: '${secrets.b}'}", "variables of the terraform provider: secrets.b is known only to Garden"},
		"beside autoApply":        {"autoApply: '${secrets.a}', workspace: '${git.branch}'", "workspace of"},
		"a function":              {"backendConfig: {key: \"${lower('hunter2')}\"}", "backendConfig of"},
		"a later Garden's key":    {"parallelism: hunter2", "parallelism of the terraform provider: it is not a setting"},
		"a wrong type":            {"workspace: [hunter2]", "workspace of the terraform provider: it has a type"},
		"a null that is refused":  {"allowDestroy: null", "allowDestroy of"},
		"the live kubeconfig":     {"variables: {a: \"${local.env.UNWILT_KUBECONFIG || 'hunter2'}\"}", "only in some shells"},
		"an unknown $merge":       {"$merge: '${secrets.a}', name: terraform", "providers: secrets.a"},
		"an entry that may apply": {"}, {name: terraform, environments: '${secrets.a}', autoApply: true", "`environments` cannot"},
		"an entry with no name":   {"}, {name: '${secrets.a}'", "providers: secrets.a"},
	} {
		entry := "{name: terraform, " + test.settings + "}"
		if strings.HasSuffix(test.settings, "name: terraform") {
			entry = "{" + test.settings + "}"
		}
		stack := files{"garden.yml": header + "providers: [" + entry + "]"}.load(t).Stacks("dev")[0]
		err := stack.HashUnknown
		if stack.ConfigHashes != nil || err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, %v", name, stack.ConfigHashes, err)
		}
	}
}
