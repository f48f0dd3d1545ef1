package setup

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailscale/hujson"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
)

const head = "apiVersion: garden.io/v2\nkind: Project\nname: demo\nenvironments: [{name: dev}, {name: prod}]\nproviders:\n"

// asSaved are the ways in which people save one text.
var asSaved = map[string]func(string) string{
	"LF":               func(s string) string { return s },
	"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"a BOM":            func(s string) string { return "\ufeff" + s },
	"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
}

// roundTrip writes one file, sets the project up, calls check, and then requires that a second run changes nothing and
// that an undo gives back the file and leaves no other.
func roundTrip(t *testing.T, name, content string, check func(p Project, byHand []ByHand)) {
	t.Helper()
	dir := t.TempDir()
	p := Project{Paths: report.Paths{Project: dir}, CommandsFile: filepath.Join(dir, "unwilt.garden.yml"), Commands: "x: 1\n"}
	path := filepath.Join(dir, name)
	if name == "project.garden.yml" {
		p.GardenFile, p.TakesPreInit, p.Guard = path, strings.Contains(content, "garden.io/v2"), gardenbridge.GuardByName
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.MkdirAll(filepath.Join(dir, ".git"), 0o700))
	must(os.MkdirAll(filepath.Join(dir, ".devcontainer", "unwilt"), 0o700))
	must(os.WriteFile(filepath.Join(dir, ".devcontainer", "unwilt", "devcontainer-feature.json"), nil, 0o600))
	must(os.WriteFile(path, []byte(content), 0o640))
	plan := p.Write()
	for _, c := range plan.Changes {
		must(c.Apply())
	}
	check(p, plan.ByHand)
	if again := p.Write().Changes; len(again) > 0 {
		t.Errorf("a second run would do:\n%s", again[0].Diff())
	}
	for _, c := range p.Undo().Changes {
		must(c.Apply())
	}
	after, err := os.ReadFile(path)
	must(err)
	info, err := os.Stat(path)
	must(err)
	others, _ := filepath.Glob(filepath.Join(dir, "unwilt.*"))
	if string(after) != content || info.Mode() != 0o640 || len(others) > 0 && others[0] != path {
		t.Errorf("the undo left %q with mode %s, and %v", after, info.Mode(), others)
	}
}

func loaded(p Project) *gardenbridge.Project {
	options := gardenbridge.Options{Paths: p.Paths, ConfigFiles: []string{p.GardenFile}, Getenv: func(string) string { return "" }}
	return gardenbridge.Load(options)
}

func TestEachProviderGetsItsEnvironmentsFileAndKeepsItsOwnAsTheFallback(t *testing.T) {
	for name, c := range map[string]struct{ providers, dev, prod string }{
		"no kubeconfig":   {"  - name: kubernetes\n    context: c\n", "", ""},
		"only a name":     {"- name: local-kubernetes\n", "", ""},
		"a comment":       {"  - name: kubernetes # ours\n    kubeconfig: ./kc # théirs\n    context: c\n", "kc", "kc"},
		"a template":      {"  - kubeconfig: '${environment.name}.yaml'\n    name: kubernetes\n", "dev.yaml", "prod.yaml"},
		"a flow mapping":  {"  - {name: kubernetes, kubeconfig: \"kc\", context: c}\n", "kc", "kc"},
		"flow, with none": {"  - {name: local-kubernetes}\n", "", ""},
		"one for each environment": {
			"  - {name: kubernetes, environments: [dev], kubeconfig: a}\n  - name: kubernetes\n    environments: [prod]\n    kubeconfig: b\n", "a", "b",
		},
		"an anchor": {
			"  - &base\n    name: kubernetes\n    environments: [dev]\n    kubeconfig: a\n  - <<: *base\n    environments: [prod]\n", "a", "a",
		},
		"a second entry that adds to the first": {
			"  - {name: kubernetes, kubeconfig: a}\n  - {name: kubernetes, environments: [prod], context: p}\n", "a", "a",
		},
		"a preInit of the user's": {"  - name: kubernetes\n    preInit:\n      runScript: mine\n", "", ""},
	} {
		for way, save := range asSaved {
			t.Run(name+", "+way, func(t *testing.T) {
				roundTrip(t, "project.garden.yml", save(head+c.providers), func(p Project, byHand []ByHand) {
					for env, fallback := range map[string]string{"dev": c.dev, "prod": c.prod} {
						got := loaded(p).Clusters(env, nil)
						if len(got) != 1 || len(byHand) > 0 {
							t.Fatalf("got %+v, and by hand %+v", got, byHand)
						}
						show := p.Paths.Show
						if got[0].Kubeconfig != "" != (fallback != "") || fallback != "" && show(got[0].Kubeconfig) != fallback ||
							show(got[0].LiveKubeconfig) != ".unwilt/"+env+".kubeconfig" {
							t.Errorf("%s has %+v", env, got[0])
						}
					}
				})
			})
		}
	}
}

func TestAProviderThatCannotBeEditedSafelyIsLeftAlone(t *testing.T) {
	for name, providers := range map[string]string{
		"a value on its own line":   "  - name: kubernetes\n    kubeconfig:\n      kc\n",
		"a folded value":            "  - name: kubernetes\n    kubeconfig: >-\n      kc\n",
		"an anchor that others use": "  - name: kubernetes\n    kubeconfig: &kc a\n  - {name: exec, script: *kc}\n",
		"$merge":                    "  - name: kubernetes\n    $merge: ${var.cluster}\n",
		"a lone CR":                 "  - context: c\r    name: kubernetes\n",
		"a line separator":          "  # pasted\u2028\n  - name: kubernetes\n",
		"a template for the list":   "  ${var.providers}\n",
	} {
		t.Run(name, func(t *testing.T) {
			roundTrip(t, "project.garden.yml", head+providers, func(p Project, byHand []ByHand) {
				now, _ := os.ReadFile(p.GardenFile)
				if string(now) != head+providers || len(byHand) != 1 || !strings.Contains(byHand[0].Lines, "kubeconfig: {$if") {
					t.Errorf("the file is now:\n%s\nand by hand: %+v", now, byHand)
				}
			})
		})
	}
}

func TestADevContainerGetsTheFeatureTheVariableAndThePort(t *testing.T) {
	const name = ".devcontainer/devcontainer.json"
	for shape, content := range map[string]string{
		"empty":       "{}\n",
		"on one line": `{"image": "i", "forwardPorts": [80]}` + "\n",
		"with comments and trailing commas": "// ours\n{ // {\n\t\"features\": {\n\t\t/* x */ \"a\": {},\n\t},\n" +
			"\t\"remoteEnv\": { \"A\": \"//\" }, // why\n\t\"forwardPorts\": [],\n}\n",
	} {
		for way, save := range asSaved {
			t.Run(shape+", "+way, func(t *testing.T) {
				roundTrip(t, name, save(content), func(p Project, byHand []ByHand) {
					now, _ := os.ReadFile(p.Paths.Abs(name))
					top, err := hujson.Parse(bytes.TrimPrefix(append(now, '\n'), []byte("\ufeff")))
					if err != nil || len(byHand) > 0 {
						t.Fatalf("%v, %+v in:\n%s", err, byHand, now)
					}
					for _, pointer := range []string{"/features/.~1unwilt", "/remoteEnv/UNWILT_KUBECONFIG", "/forwardPorts/0"} {
						if top.Find(pointer) == nil {
							t.Errorf("there is no %s in:\n%s", pointer, now)
						}
					}
				})
			})
		}
	}
}

func TestADevContainerWithoutUnwiltGetsNoVariable(t *testing.T) {
	const content = "{\n  \"image\": \"i\"\n}\n"
	if edited, byHand := (devContainer{folder: "."}).edit(content); edited != content || len(byHand) != 1 {
		t.Errorf("got %s, and by hand %+v", edited, byHand)
	}
}

func TestTheGatewayIsTurnedOnUnlessTheUserHasSaid(t *testing.T) {
	for content, want := range map[string]bool{
		"": true, "# mine\n": true, "---\n# mine\ncontexts: [a]": true, "gateway: false\n": false,
	} {
		roundTrip(t, config.FileName, content, func(p Project, _ []ByHand) {
			if got, _, err := config.Read(p.Paths.Abs(config.FileName)); err != nil && !errors.Is(err, fs.ErrNotExist) || got.Gateway != want {
				t.Errorf("%q gave %t, %v", content, got.Gateway, err)
			}
		})
	}
}

func FuzzAnEditCanBeTakenOut(f *testing.F) {
	f.Add(head + "  - &a\n    name: kubernetes # ours\n    kubeconfig: 'kc'\n  - {<<: *a, environments: [dev]}\n")
	f.Add(head + "- {name: local-kubernetes, kubeconfig: \"kc\"}")
	f.Add(head + "  - {name: terraform, autoApply: true}\n  - name: terraform\n    autoApply: ${var.a}")
	f.Add("# mine\r\nshow: [a]\r\n")
	f.Add("{\n  \"features\": {\"./unwilt\": {}}, // ours\n  \"forwardPorts\": [80,],\n}")
	f.Fuzz(func(t *testing.T, text string) {
		providers := func(text string) (string, []ByHand) {
			text, _ = editProviders(text, true)
			return addGuards(text, gardenbridge.GuardByName)
		}
		for _, edit := range []editor{providers, editSettings, devContainer{folder: ".", hasCopy: true}.edit} {
			if edited, _ := edit(text); withoutEdits(edited) != withoutEdits(text) {
				t.Errorf("it became %q", edited)
			}
		}
	})
}
