package setup

import (
	"os"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/gardenbridge"
)

func TestWhichTerraformProvidersGetTheGuard(t *testing.T) {
	const own, base = "    preInit: {runScript: mine}\n", "  - name: terraform\n    initRoot: .\n"
	const inDev, inProd = "  - name: terraform\n    environments: [dev]\n", "  - name: terraform\n    environments: [prod]\n"
	const on = "    autoApply: true\n"
	for name, c := range map[string]struct{ providers, guarded, byHand string }{
		"one with autoApply":              {base + on, "dev prod", ""},
		"as a flow mapping":               {"  - {name: terraform, initRoot: ., autoApply: true}\n", "dev prod", ""},
		"or with a template for it":       {base + "    autoApply: ${var.apply}\n", "dev prod", ""},
		"not one without":                 {base + own, "", ""},
		"nor one with it off":             {base + "    autoApply: false\n", "", ""},
		"only the entry that turns it on": {base + inDev + on, "dev", ""},
		"each of two":                     {inDev + on + inProd + on, "dev prod", ""},
		"through an anchor":               {"  - &a\n    name: terraform\n    environments: [dev]\n" + on + "  - <<: *a\n    environments: [prod]\n", "dev prod", ""},
		"beside a kubernetes provider":    {base + on + "  - name: kubernetes\n", "dev prod", ""},
		"a script of the user's stays":    {base + on + own, "", "preInit of your own"},
		"also that of an earlier entry":   {base + own + inDev + on, "", "preInit of your own"},
		"or of another environment":       {inProd + on + own + inDev + on, "dev", "preInit of your own"},
		"one that runs it needs nothing":  {base + on + "    preInit: {runScript: 'mine && unwilt guard'}\n", "dev prod", ""},
		"$merge may bring a script":       {base + "    $merge: ${var.more}\n", "", "$merge"},
	} {
		for way, save := range asSaved {
			t.Run(name+", "+way, func(t *testing.T) {
				roundTrip(t, "project.garden.yml", save(head+c.providers), func(p Project, byHand []ByHand) {
					var guarded []string
					for _, env := range []string{"dev", "prod"} {
						if stacks := loaded(p).Stacks(env); len(stacks) > 0 && stacks[0].Guard != gardenbridge.NoGuard {
							guarded = append(guarded, env)
						}
					}
					told := len(byHand) == 1 && strings.Contains(byHand[0].Why, c.byHand) &&
						strings.Contains(byHand[0].Lines, p.Guard.Script())
					if strings.Join(guarded, " ") != c.guarded || told != (c.byHand != "") || len(byHand) > 1 {
						t.Errorf("guarded are %v, and by hand %+v", guarded, byHand)
					}
					if warned := len(p.Undo().Notes) > 0; warned != (c.guarded != "" && !strings.Contains(c.providers, "unwilt guard")) {
						t.Errorf("an undo would say %q", p.Undo().Notes)
					}
				})
			})
		}
	}
}

func TestAGardenThatRefusesPreInitGetsNone(t *testing.T) {
	config := strings.Replace(head, "v2", "v1", 1) + "  - {name: terraform, autoApply: true}\n  - name: kubernetes\n"
	roundTrip(t, "project.garden.yml", config, func(p Project, _ []ByHand) {
		now, _ := os.ReadFile(p.GardenFile)
		notes := strings.Join(p.Write().Notes, " ")
		if strings.Contains(string(now), "preInit") || !loaded(p).Clusters("dev", nil)[0].OffersLive ||
			!strings.Contains(notes, "No guard") || !strings.Contains(notes, "unwilt kubeconfig") {
			t.Errorf("it says %q, and the file is now:\n%s", notes, now)
		}
	})
}
