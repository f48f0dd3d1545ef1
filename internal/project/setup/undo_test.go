package setup

import (
	"os"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/project/config"
)

func TestAnUndoLosesNoChangeOfAPersons(t *testing.T) {
	const (
		withFile  = head + "  - name: kubernetes\n    kubeconfig: kc\n    context: c\n"
		withNone  = head + "  - name: kubernetes\n  - {name: terraform, autoApply: true}\n"
		withNull  = head + "  - name: kubernetes\n    kubeconfig: null\n"
		container = "{\n  \"forwardPorts\": [80],\n  \"image\": \"i\"\n}\n"
	)
	for name, c := range map[string]struct {
		file, content, old, new string
		undone                  bool
	}{
		"another fallback":           {gardenFile, withFile, `"kc"}`, `"mine"}`, false},
		"a fallback where none was":  {gardenFile, withNone, `.kubeconfig'}`, `.kubeconfig', $else: "mine"}`, false},
		"a longer script":            {gardenFile, withFile, "--keep-clusters", "--keep-clusters; mine", false},
		"a key of a flow mapping":    {gardenFile, withNone, "true} #", "true, initRoot: mine} #", false},
		"a comment before the mark":  {gardenFile, withFile, `"kc"} #`, `"kc"} # mine #`, false},
		"a comment after the mark":   {gardenFile, withNone, "by unwilt", "by unwilt, mine", false},
		"a line that lost its mark":  {gardenFile, withFile, `"kc"} # added by unwilt`, `"kc"}`, false},
		"also in place of a null":    {gardenFile, withNull, `kubeconfig'} # added by unwilt`, `kubeconfig'}`, false},
		"the gateway turned off":     {config.FileName, "contexts: [a]\n", "true", "false", false},
		"a port in the user's list":  {containerFile, container, "80], //", "80, 443], //", false},
		"an option for the Feature":  {containerFile, container, `"./unwilt": {}`, `"./unwilt": {"upFlags": "--poll"}`, false},
		"a variable beside unwilt's": {containerFile, container, `"remoteEnv": {`, `"remoteEnv": { "A": "b",`, false},

		"a change to another line is none": {gardenFile, withFile, "context: c", "context: mine", true},
		"nor is spacing":                   {containerFile, container, `{ "./unwilt": {} }`, `{"./unwilt":{}}`, true},
		"nor a blank after the mark":       {gardenFile, withFile, "by unwilt", "by unwilt ", true},
	} {
		for way, save := range asSaved {
			t.Run(name+", "+way, func(t *testing.T) {
				p, path := projectWith(t, c.file, save(c.content))
				must(t, p.Write().Apply(t.Context()))
				want := strings.Replace(read(t, path), c.old, c.new, 1)
				must(t, os.WriteFile(path, []byte(want), 0o600))
				plan := p.Undo()
				must(t, plan.Apply(t.Context()))
				if c.undone {
					want = strings.Replace(save(c.content), c.old, c.new, 1)
				}
				if told := len(plan.ByHand) == 1 && strings.Contains(plan.ByHand[0].Lines, " unwilt"); read(t, path) != want || told == c.undone {
					t.Errorf("it says %+v, and leaves:\n%s", plan.ByHand, read(t, path))
				}
			})
		}
	}
}
