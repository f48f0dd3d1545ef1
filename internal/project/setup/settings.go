package setup

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	gatewayLine = "gateway: true"
	newSettings = "# unwilt's settings for this project. `unwilt schema` describes them all.\n" +
		gatewayLine + " " + yamlComment + addedMark + "\n"
)

// editSettings turns the gateway on in unwilt.yaml, unless that says whether it is.
func editSettings(text string) (string, []ByHand) {
	documents, err := yamlIn(text)
	edited := linesOf(text, yamlComment)
	switch {
	case err != nil:
		return text, []ByHand{{Why: err.Error(), Lines: gatewayLine}}
	case len(documents) == 0:
		edited.add(1, gatewayLine)
	case slices.Contains(keysOf(documents[0]), "gateway"):
	case documents[0].Kind != yaml.MappingNode || documents[0].Style&yaml.FlowStyle != 0:
		return text, []ByHand{{Why: "its keys are not one to a line", Lines: gatewayLine}}
	default:
		first := documents[0].Content[0].Line
		edited.add(first, indentOf(edited.text(first))+gatewayLine)
	}
	return edited.String(), nil
}

func keysOf(mapping *yaml.Node) []string {
	var keys []string
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		keys = append(keys, mapping.Content[i].Value)
	}
	return keys
}

// pairOf returns a key that a mapping has itself, not through a merge, with its value; both nil if it has none.
func pairOf(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	i := slices.Index(keysOf(mapping), name)
	if i < 0 || mapping.Kind != yaml.MappingNode {
		return nil, nil
	}
	return mapping.Content[2*i], mapping.Content[2*i+1]
}
