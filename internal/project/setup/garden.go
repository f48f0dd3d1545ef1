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

var errNotInPlace = errors.New("it is not written out on lines of its own")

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
		providers, _ = providersIn(text) // each edit has been read back
		p := providers[i]
		if !p.isCluster() || p.offersLive() || !p.has("kubeconfig") && inherits(providers[:i], p) {
			continue
		}
		fallback := resolved(p.settings["kubeconfig"]).Value
		settings := []string{kube.LiveSetting(fallback)}
		if takesPreInit && !p.has("preInit") && !slices.ContainsFunc(providers[:i], p.replacesScriptOf) {
			settings = append(settings, kube.LivePreInit)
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
	}
	return text, left
}

func (p provider) leftAlone(cause error, lines string) ByHand {
	why := "the " + p.name() + " provider on line " + strconv.Itoa(p.node.Line) + " is left alone, because "
	return ByHand{Why: why + cause.Error(), Lines: lines}
}

// replacesScriptOf reports whether a preInit in p could take the place of the user's own in an earlier entry.
func (p provider) replacesScriptOf(earlier provider) bool {
	return earlier.name() == p.name() && earlier.has("preInit") && !earlier.namesVariable("preInit")
}

// inherits reports whether an earlier entry of the same provider is for every environment. Garden merges the two.
func inherits(earlier []provider, p provider) bool {
	return slices.ContainsFunc(earlier, func(other provider) bool {
		return other.name() == p.name() && !other.has("environments")
	})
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
	if !found || written == "" {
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
