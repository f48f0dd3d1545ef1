package setup

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/kube"
)

var (
	errNotInPlace  = errors.New("it is not written out on lines of its own")
	errEarlierFile = errors.New("a kubeconfig there would replace an earlier entry's. Add this as the first provider")
)

// provider is one entry of the project's providers, with its anchors and merges resolved.
type provider struct {
	node     *yaml.Node
	settings map[string]yaml.Node
}

func (p provider) name() string { return resolved(p.settings["name"]).Value }

func (p provider) isCluster() bool {
	return p.name() == "kubernetes" || p.name() == gardenbridge.LocalProvider
}

func (p provider) has(key string) bool { return p.settings[key].Kind != 0 }

func (p provider) offersLive() bool { return p.namesVariable("kubeconfig") }

func (p provider) namesVariable(key string) bool {
	text, _ := yaml.Marshal(new(resolved(p.settings[key]))) // an absent key has no text
	return strings.Contains(string(text), kube.LiveVariable)
}

// file returns the entry's kubeconfig, if that is text; "" for none, and for null.
func (p provider) file() string {
	if setting := resolved(p.settings["kubeconfig"]); setting.ShortTag() != "!!null" {
		return setting.Value
	}
	return ""
}

// mayNameFile reports whether the entry may give a teammate without unwilt a kubeconfig.
func (p provider) mayNameFile() bool {
	setting := resolved(p.settings["kubeconfig"])
	if _, fallback := pairOf(&setting, "$else"); p.offersLive() && setting.Kind == yaml.MappingNode {
		return fallback != nil
	}
	return p.file() != "" || setting.Kind == yaml.MappingNode || p.has("$merge")
}

// environments returns those that the entry is for; nil if it may be for any.
func (p provider) environments() []string {
	var names []string
	if new(p.settings["environments"]).Decode(&names) != nil || strings.Contains(strings.Join(names, ""), "${") {
		return nil
	}
	return names
}

// mayMergeWith reports whether both are entries of one provider in some environment.
func (p provider) mayMergeWith(other provider) bool {
	own, others := p.environments(), other.environments()
	return p.name() == other.name() && (len(own) == 0 || len(others) == 0 ||
		slices.ContainsFunc(own, func(env string) bool { return slices.Contains(others, env) }))
}

func resolved(n yaml.Node) yaml.Node {
	if n.Alias != nil {
		return *n.Alias
	}
	return n
}

func providersIn(text string) ([]provider, error) {
	documents, err := yamlIn(text)
	var all []provider
	for _, document := range documents {
		_, kind := pairOf(document, "kind")
		_, list := pairOf(document, "providers")
		if kind == nil || kind.Value != "Project" || list == nil {
			continue
		}
		if resolved(*list).Kind != yaml.SequenceNode {
			return nil, errors.New("its providers are not a plain list")
		}
		for _, node := range resolved(*list).Content {
			p := provider{node: node}
			_ = node.Decode(&p.settings) // a template in its place has no name
			all = append(all, p)
		}
	}
	return all, err
}

// editProviders gives each kubernetes provider its environment's live kubeconfig. It goes one by one, since an entry
// may get the edit of an earlier one through an anchor.
func editProviders(text string, takesPreInit bool) (string, []ByHand) {
	providers, err := providersIn(text)
	if err != nil {
		return text, []ByHand{{Why: err.Error(), Lines: kube.LiveSetting("") + "\n" + kube.LivePreInit}}
	}
	var left []ByHand
	for i := range providers {
		p, earlier := providers[i], providers[:i]
		if !p.isCluster() || p.offersLive() || !p.has("kubeconfig") && inherits(earlier, p) {
			continue
		}
		settings := []string{kube.LiveSetting(p.file())}
		if takesPreInit && !p.has("preInit") && !slices.ContainsFunc(earlier, p.replacesScriptOf) {
			settings = append(settings, kube.LivePreInit)
		}
		if slices.ContainsFunc(earlier, p.replacesFileOf) {
			left = append(left, p.leftAlone(errEarlierFile, p.ownEntry(settings)))
			continue
		}
		edited, err := editProvider(text, p, settings)
		if err == nil {
			err = checkEdit(text, edited, i, provider.offersLive, provider.isCluster)
		}
		if err != nil {
			left = append(left, p.leftAlone(err, strings.Join(settings, "\n")))
			continue
		}
		text = edited
		providers, _ = providersIn(text) // it has been read back
	}
	return text, left
}

// firstCondition is the one that earlier releases wrote. It holds in a worktree that has no live kubeconfig too.
const firstCondition = "${!!local.env." + kube.LiveVariable + "}"

func withCurrentCondition(line string) string {
	current := strings.TrimSuffix(kube.LiveSetting(""), "}")
	return strings.Replace(line, strings.Replace(current, kube.LiveCondition, firstCondition, 1), current, 1)
}

// upgraded brings the marked lines of an earlier release up to date.
func upgraded(text string) string {
	var all strings.Builder
	for line := range strings.Lines(text) {
		if _, added := cutAddedMark(line); added {
			line = withCurrentCondition(line)
		}
		all.WriteString(line)
	}
	return all.String()
}

func (p provider) leftAlone(cause error, lines string) ByHand {
	why := "the " + p.name() + " provider on line " + strconv.Itoa(p.node.Line) + " is left alone, because "
	return ByHand{Why: why + cause.Error(), Lines: lines}
}

// replacesScriptOf reports whether a preInit in p could take the place of the user's own in an earlier entry.
func (p provider) replacesScriptOf(earlier provider) bool {
	return earlier.name() == p.name() && earlier.has("preInit") && !earlier.namesVariable("preInit")
}

// replacesFileOf reports whether a kubeconfig in p, which has none, could take the place of an earlier entry's.
func (p provider) replacesFileOf(earlier provider) bool {
	return !p.has("kubeconfig") && p.mayMergeWith(earlier) && earlier.mayNameFile()
}

// ownEntry returns a new entry with the settings, for the same environments as p.
func (p provider) ownEntry(settings []string) string {
	lines := []string{"- name: " + p.name()}
	if p.has("environments") {
		filter := resolved(p.settings["environments"])
		filter.Style, filter.Anchor = filter.Style|yaml.FlowStyle, ""
		text, _ := yaml.Marshal(&filter) // it was read as YAML
		lines = append(lines, "environments: "+strings.TrimSpace(string(text)))
	}
	return strings.Join(append(lines, settings...), "\n  ")
}

// inherits reports whether earlier entries of the same provider give p a kubeconfig setting, or have been left to the
// person, in each of its environments. Garden merges the entries, the later over the earlier.
func inherits(earlier []provider, p provider) bool {
	var covered []string
	for _, other := range earlier {
		if other.name() != p.name() {
			continue
		}
		if !other.has("environments") || other.ownEntry(nil) == p.ownEntry(nil) {
			return true
		}
		covered = append(covered, other.environments()...)
	}
	own := p.environments()
	return len(own) > 0 && !slices.ContainsFunc(own, func(env string) bool { return !slices.Contains(covered, env) })
}

func editProvider(text string, p provider, settings []string) (string, error) {
	if p.node.Kind != yaml.MappingNode {
		return "", errNotInPlace
	}
	if p.has("$merge") || p.has("kubeconfig") && resolved(p.settings["kubeconfig"]).Kind != yaml.ScalarNode {
		return "", errors.New("its kubeconfig may come from an operator such as $merge or $if")
	}
	edited := linesOf(text, yamlComment)
	switch key, value := pairOf(p.node, "kubeconfig"); {
	case key == nil:
		return addSettings(text, p, settings), nil
	case p.node.Style&yaml.FlowStyle != 0:
		return replacePair(edited, key, value, strings.Join(settings, ", "))
	default:
		if _, err := replacePair(edited, key, value, settings[0]); err != nil {
			return "", err
		}
		addBelow(edited, key, settings[1:])
		return edited.String(), nil
	}
}

// addSettings gives an entry, which must be a mapping, keys that it does not have.
func addSettings(text string, p provider, settings []string) string {
	edited, first := linesOf(text, yamlComment), p.node.Content[0]
	if p.node.Style&yaml.FlowStyle != 0 {
		line := []rune(edited.text(first.Line))
		before, after := string(line[:first.Column-1]), string(line[first.Column-1:])
		edited.replace(first.Line, before+strings.Join(settings, ", ")+", "+after)
	} else {
		name, _ := pairOf(p.node, "name")
		addBelow(edited, cmp.Or(name, first), settings)
	}
	return edited.String()
}

// addBelow adds settings after the line of a key, at its column.
func addBelow(edited *lines, key *yaml.Node, settings []string) {
	for _, setting := range slices.Backward(settings) {
		edited.addAfter(key.Line, strings.Repeat(" ", key.Column-1)+setting)
	}
}

// replacePair puts text in place of a key and its value, which must be on one line.
func replacePair(edited *lines, key, value *yaml.Node, text string) (string, error) {
	line := []rune(edited.text(key.Line))
	if value.Line != key.Line || value.Anchor != "" {
		return "", errors.New("its kubeconfig has an anchor, or is not on one line")
	}
	rest := string(line[value.Column-1:])
	written := value.Value
	switch {
	case value.Kind == yaml.AliasNode:
		written = "*" + written
	case value.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		written = regexp.MustCompile(quotedScalar).FindString(rest)
	}
	after, found := strings.CutPrefix(rest, written)
	if !found || written == "" && value.ShortTag() != "!!null" {
		return "", errNotInPlace
	}
	edited.replace(key.Line, string(line[:key.Column-1])+text+after)
	return edited.String(), nil
}

const quotedScalar = `^'(?:[^']|'')*'|^"(?:[^"\\]|\\.)*"`

// checkEdit reads both texts back. It refuses unless one provider has got a setting, none has that may not have it, and
// nothing has changed but for kubeconfig and preInit keys, which an anchor may carry to other entries.
func checkEdit(before, after string, index int, hasIt, mayHaveIt func(provider) bool) error {
	providers, err := providersIn(after)
	if err != nil || len(providers) <= index || !hasIt(providers[index]) ||
		!slices.Equal(skeleton(before), skeleton(after)) || withoutEdits(after) != withoutEdits(before) {
		return errNotInPlace
	}
	for _, p := range providers {
		if hasIt(p) && !mayHaveIt(p) {
			return errors.New("another provider shares its settings through an anchor")
		}
	}
	return nil
}

// skeleton lists the keys and values of a text in order, without those that an edit sets.
func skeleton(text string) []string {
	var all []string
	var walk func(*yaml.Node)
	walk = func(n *yaml.Node) {
		all = append(all, n.Tag+" "+n.Anchor+" "+n.Value)
		for i := 0; i < len(n.Content); i++ {
			item, isKey := n.Content[i], n.Kind == yaml.MappingNode && i%2 == 0
			if isKey && (item.Value == "kubeconfig" || item.Value == "preInit") {
				i++
			} else {
				walk(item)
			}
		}
		all = append(all, "end")
	}
	documents, _ := yamlIn(text) // both have been read before
	for _, document := range documents {
		walk(document)
	}
	return all
}
