package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on one YAML file, counted with its aliases expanded.
const (
	maxYAMLDepth = 200
	maxYAMLNodes = 500_000
	maxYAMLBytes = 64 * MiB
)

// YAMLDocuments parses every document of text and returns their top nodes. What it returns is safe to
// expand: alias bombs, cycles and absurd nesting are refused. Errors name a line and never quote the text.
func YAMLDocuments(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	var size expansion
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			cause := strings.TrimPrefix(err.Error(), "yaml: ")
			if strings.Contains(cause, "unknown anchor") {
				cause = "an alias (*) names an anchor that does not exist"
			}
			return nil, fmt.Errorf("it is not valid YAML: %s", cause)
		}
		if err := size.add(&document, 0); err != nil {
			return nil, err
		}
		documents = append(documents, document.Content...)
	}
}

type expansion struct{ nodes, bytes int }

func (e *expansion) add(n *yaml.Node, depth int) error {
	e.nodes++
	e.bytes += len(n.Value)
	switch {
	case depth > maxYAMLDepth:
		return fmt.Errorf("line %d: it nests deeper than the limit of %d levels", n.Line, maxYAMLDepth)
	case e.nodes > maxYAMLNodes || e.bytes > maxYAMLBytes:
		return fmt.Errorf("with its aliases expanded it passes the limit of %d values or %d MiB", maxYAMLNodes, maxYAMLBytes/MiB)
	case n.Alias != nil:
		return e.add(n.Alias, depth+1)
	}
	for _, child := range n.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
