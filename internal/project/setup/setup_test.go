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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const gardenFile, containerFile = "project.garden.yml", ".devcontainer/devcontainer.json"

// projectWith returns a project with a copy of the Feature and one file, and that file's path.
func projectWith(t *testing.T, name, content string) (Project, string) {
	t.Helper()
	dir := t.TempDir()
	p := Project{Paths: report.Paths{Project: dir}, CommandsFile: filepath.Join(dir, "unwilt.garden.yml"), Commands: "x: 1\n"}
	path := filepath.Join(dir, name)
	if name == gardenFile {
		p.GardenFile, p.TakesPreInit, p.Guard = path, strings.Contains(content, "garden.io/v2"), gardenbridge.GuardByName
	}
	must(t, os.MkdirAll(filepath.Join(dir, ".git"), 0o700))
	must(t, os.MkdirAll(filepath.Join(dir, ".devcontainer", "unwilt"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, ".devcontainer", "unwilt", "devcontainer-feature.json"), nil, 0o600))
	must(t, os.WriteFile(path, []byte(content), 0o640))
	return p, path
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// roundTrip writes one file, sets the project up, calls check, and then requires that a second run changes nothing and
// that an undo gives back the file and leaves no other.
func roundTrip(t *testing.T, name, content string, check func(p Project, byHand []ByHand)) {
	t.Helper()
	p, path := projectWith(t, name, content)
	plan := p.Write()
	must(t, plan.Apply(t.Context()))
	check(p, plan.ByHand)
	if again := p.Write().Changes; len(again) > 0 {
		t.Errorf("a second run would do:\n%s", again[0].Diff())
	}
	must(t, p.Undo().Apply(t.Context()))
	after, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Stat(path)
	must(t, err)
	others, _ := filepath.Glob(filepath.Join(p.Paths.Project, "unwilt.*"))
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
		"one for all after one for each": {
			"  - {name: kubernetes, environments: [dev], kubeconfig: a}\n  - {name: kubernetes, environments: [prod]}\n" +
				"  - {name: kubernetes, environments: [prod, dev], context: c}\n", "a", "",
		},
		"one for all after one with no file": {"  - {name: kubernetes, environments: [dev]}\n  - name: kubernetes\n", "", ""},
		"null":                               {"  - name: kubernetes\n    kubeconfig: null\n", "", ""},
		"a tilde":                            {"  - {name: kubernetes, kubeconfig: ~}\n", "", ""},
		"no value":                           {"  - name: kubernetes\n    kubeconfig: # none\n    context: c\n", "", ""},
		"empty text":                         {"  - name: kubernetes\n    kubeconfig: ''\n", "", ""},
		"a file named null":                  {"  - name: kubernetes\n    kubeconfig: 'null'\n", "null", "null"},
		"a null that takes the file away": {
			"  - {name: kubernetes, kubeconfig: a}\n  - {name: kubernetes, environments: [prod], kubeconfig: null}\n", "a", "",
		},
		"an alias":                {"  - {name: exec, x: &kc a}\n  - name: kubernetes\n    kubeconfig: *kc\n", "a", "a"},
		"a merge from elsewhere":  {"  - {name: exec, x: &base {kubeconfig: a}}\n  - name: kubernetes\n    <<: *base\n", "a", "a"},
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

func TestAnEntryThatAddsToOneWithAFileKeepsThatFile(t *testing.T) {
	const first = "  - {name: kubernetes, environments: [dev], kubeconfig: a}\n"
	for name, later := range map[string]string{
		"for every environment": "  - name: kubernetes\n    context: c\n",
		"for one more":          "  - name: kubernetes\n    environments:\n      - dev\n      - prod\n",
		"by a template":         "  - name: kubernetes\n    environments:\n      - dev\n      - ${'prod'}\n",
	} {
		t.Run(name, func(t *testing.T) {
			p, path := projectWith(t, gardenFile, head+first+later)
			plan := p.Write()
			must(t, plan.Apply(t.Context()))
			if dev := loaded(p).Clusters("dev", nil)[0]; dev.Kubeconfig != p.Paths.Abs("a") || len(plan.ByHand) != 1 {
				t.Fatalf("dev has %+v, and by hand %+v", dev, plan.ByHand)
			}
			entry := "  " + strings.ReplaceAll(plan.ByHand[0].Lines, "\n", "\n  ") + "\n"
			must(t, os.WriteFile(path, []byte(strings.Replace(read(t, path), head, head+entry, 1)), 0o600))
			dev, prod := loaded(p).Clusters("dev", nil)[0], loaded(p).Clusters("prod", nil)[0]
			if again := p.Write(); dev.Kubeconfig != p.Paths.Abs("a") || prod.Kubeconfig != "" || !dev.OffersLive || !prod.OffersLive ||
				len(again.ByHand)+len(again.Changes) > 0 {
				t.Errorf("with the advice followed, %+v is left of:\n%s", again.ByHand, read(t, path))
			}
		})
	}
}

func TestTheLinesOfAnEarlierReleaseAreBroughtUpToDateOrTakenOut(t *testing.T) {
	const before = head + "  - name: local-kubernetes\n    kubeconfig: kc\n"
	p, path := projectWith(t, gardenFile, head+`  - name: local-kubernetes
    kubeconfig: {$if: '${!!local.env.UNWILT_KUBECONFIG}', $then: '.unwilt/${environment.name}.kubeconfig', $else: "kc"} # added by unwilt
    preInit: {runScript: '[ -z "$UNWILT_KUBECONFIG" ] || unwilt kubeconfig --keep-clusters'} # added by unwilt
    # before unwilt: kubeconfig: kc
`)
	if plan := p.Undo(); len(plan.Changes) != 1 || string(plan.Changes[0].After) != before {
		t.Errorf("an undo would do %+v", plan)
	}
	must(t, p.Write().Apply(t.Context()))
	if c := loaded(p).Clusters("dev", nil)[0]; !c.Refuses("/main/.unwilt/kubeconfig") || c.Kubeconfig != p.Paths.Abs("kc") {
		t.Errorf("it is now:\n%s", read(t, path))
	}
}

func TestWithNoGardenADevContainerGetsKubeconfigUnlessItHasOne(t *testing.T) {
	for member, keeps := range map[string]bool{
		`"image": "i" /* no KUBECONFIG */`:                  false,
		`"remoteEnv": {"UNWILT_KUBECONFIG": "k"}`:           false,
		`"image": "sets-it"`:                                true,
		`"remoteEnv": {"KUBECONFIG": "k"}`:                  true,
		`"remoteEnv": {"KUBECONFIG": null}`:                 true,
		`"containerEnv": {"KUBECONFIG": "k"}`:               true,
		`"runArgs": ["-eKUBECONFIG=k"]`:                     true,
		`"postCreateCommand": "echo export KUBECONFIG=k >"`: true,
	} {
		content := "{\n  " + member + "\n}\n"
		p, path := projectWith(t, containerFile, content)
		p.NoGarden, p.OwnKubeconfig = true, strings.Contains(member, "sets-it")
		plan := p.Write()
		must(t, plan.Apply(t.Context()))
		now := read(t, path)
		told := len(plan.ByHand) == 1 && plan.ByHand[0].Lines == `export KUBECONFIG="$(unwilt kubeconfig)"`
		if strings.Contains(now, `"KUBECONFIG": "${containerWorkspaceFolder}/.unwilt/kubeconfig"`) == keeps || told != keeps ||
			(len(plan.Notes) == 0) != keeps || !strings.Contains(now, "./unwilt") {
			t.Errorf("it says %+v and %q of:\n%s", plan.ByHand, plan.Notes, now)
		}
		if again := p.Write(); len(again.Changes) > 0 || len(again.ByHand) != len(plan.ByHand) {
			t.Errorf("a second run would do %+v", again)
		}
		if must(t, p.Undo().Apply(t.Context())); read(t, path) != content {
			t.Errorf("the undo left:\n%s", read(t, path))
		}
	}
}

func TestADevContainerThatCannotBeEditedSafelyIsLeftAlone(t *testing.T) {
	for why, content := range map[string]string{
		"limit of 1 MiB":        `{"a": "` + strings.Repeat("a", 4<<20) + `"}`,
		"limit of 10000 values": `{"a": [` + strings.Repeat("1,", 400_000) + `1]}`,
		"limit of 200 levels":   `{"a": ` + strings.Repeat("[", 1_000_000),
		"not a JSON object":     "{" + strings.Repeat("/* ", 10_000),
		"a line break other":    "{\r\"image\": \"i\"\r}",
		"remoteEnv twice":       `{"remoteEnv": {}, "remoteEnv": {}}`,
		"a line of its own":     "{\"image\": \"i\" /* ours\n*/}",
	} {
		p, _ := projectWith(t, containerFile, content)
		if plan := p.Write(); len(plan.Changes) != 1 || len(plan.ByHand) != 1 || !strings.Contains(plan.ByHand[0].Why, why) {
			t.Errorf("want %q, got %d changes and %+v", why, len(plan.Changes), plan.ByHand)
		}
	}
	if err := checkJSONLimits(`{"a": "` + strings.Repeat(`[\",`, 20_000) + `"} // ` + strings.Repeat("{", 300)); err != nil {
		t.Errorf("text and comments count: %v", err)
	}
}

func TestADevContainerGetsTheFeatureTheVariableAndThePort(t *testing.T) {
	const name = ".devcontainer/devcontainer.json"
	for shape, content := range map[string]string{
		"empty":                                 "{}\n",
		"on one line":                           `{"image": "i", "forwardPorts": [80]}` + "\n",
		"empty, on two lines":                   "{\n}\n",
		"a comment that starts after the brace": "{ /* ours\n  * and long */\n  \"remoteEnv\": { /* a\n b */\n  },\n  \"image\": \"i\"\n}\n",
		"and ends before a key":                 "{ /* ours\n  */ \"image\": \"i\"\n}\n",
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
					if marksInComments(string(now)) > 0 {
						t.Errorf("a line is inside a comment:\n%s", now)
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
	f.Add(head + "  - {name: exec, x: &kc a}\n  - name: kubernetes\n    kubeconfig: *kc\n  - {name: kubernetes, kubeconfig: ~}")
	f.Add("{ /* a\n*/ \"remoteEnv\": {} }")
	f.Add("# mine\r\nshow: [a]\r\n")
	f.Add("{\n  \"features\": {\"./unwilt\": {}}, // ours\n  \"forwardPorts\": [80,],\n}")
	f.Fuzz(func(t *testing.T, text string) {
		providers := func(text string) (string, []ByHand) {
			text, _ = editProviders(text, true)
			return addGuards(text, gardenbridge.GuardByName)
		}
		d := devContainer{folder: ".", sets: "KUBECONFIG", hasCopy: true}
		for _, edit := range []editor{providers, editSettings, d.edit} {
			if edited, _ := edit(text); withoutEdits(edited) != withoutEdits(text) {
				t.Errorf("it became %q", edited)
			} else if _, left := undo(d.settings()...)(edited); len(left) > 0 && !strings.Contains(text, "unwilt") {
				t.Errorf("%q is taken for changed: %+v", edited, left)
			}
		}
	})
}
