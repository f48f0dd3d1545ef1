package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on one YAML file, counted with its aliases expanded.
const (
	maxYAMLDepth = 200
	maxYAMLNodes = 200_000
	maxYAMLBytes = 64 * MiB
)

// YAMLDocuments parses every document of text and returns their top nodes. What it returns is safe to
// expand: alias bombs, cycles and absurd nesting are refused. Errors name a line and never quote the text.
func YAMLDocuments(text []byte) ([]*yaml.Node, error) {
	if leastNodes(text) > maxYAMLNodes {
		return nil, fmt.Errorf("it has more than the limit of %d values", maxYAMLNodes)
	}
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
			return nil, syntaxError(text, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if err := size.add(&document, 0); err != nil {
			return nil, err
		}
		documents = append(documents, document.Content...)
	}
}

// leastNodes counts the marks that start a value, because the parser builds its whole tree before anything else
// can look at it. Marks inside strings count too; no real file has that many.
func leastNodes(text []byte) int {
	n := 0
	for i, c := range text {
		beforeBlank := i+1 < len(text) && text[i+1] <= ' '
		if c == ',' || c == '[' || c == '{' || (c == '-' || c == ':' || c == '?') && beforeBlank {
			n++
		}
	}
	return n
}

// syntaxError rewords the parser's complaint, and names the usual causes that cannot be seen in an editor.
func syntaxError(text []byte, cause string) error {
	line := 1 // the parser names no line for the first
	if _, err := fmt.Sscanf(cause, "line %d:", &line); err == nil {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	switch {
	case strings.Contains(cause, "unknown anchor"):
		return errors.New("it is not valid YAML: an alias (*) names an anchor that does not exist")
	case strings.Contains(cause, "max depth"):
		return fmt.Errorf("it nests deeper than the limit of %d levels", maxYAMLDepth)
	case strings.Contains(cause, "control characters") || strings.Contains(cause, "UTF-8"):
		return errors.New("it is not valid YAML: it has bytes that are not UTF-8 text")
	}
	if slices.Contains(parserCauses, cause) {
		line = firstBadLine(text, line)
	}
	number := 0
	for content := range bytes.Lines(text) {
		number++
		if number < line-1 || number > line+1 {
			continue
		}
		switch indented := bytes.TrimLeft(content, " "); {
		case bytes.HasPrefix(indented, []byte("\t")):
			line, cause = number, "it is indented with a tab"
		case bytes.Contains(content, []byte("\u00a0")):
			line, cause = number, "it has a no-break space, as text copied from a web page does"
		default:
			continue
		}
		break
	}
	return fmt.Errorf("it is not valid YAML: line %d: %s", line, cause)
}

// parserCauses are the complaints for which the library counts lines from 0, and names the start of the enclosing
// list or mapping.
var parserCauses = []string{
	"did not find expected key", "did not find expected '-' indicator", "did not find expected node content",
	"did not find expected ',' or ']'", "did not find expected ',' or '}'", "did not find expected <document start>",
	"found undefined tag handle",
}

// firstBadLine returns the last line of the shortest start of text that gives the same complaint.
func firstBadLine(text []byte, named int) int {
	if len(text) > MiB {
		return named + 1 // too large to parse several times
	}
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	whole, first := complaint(text), min(named, len(ends))-1
	found := first + sort.Search(len(ends)-first, func(i int) bool {
		return complaint(text[:ends[first+i]]) == whole
	})
	return min(found+1, len(ends))
}

func complaint(text []byte) string {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return err.Error()
		}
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
		return fmt.Errorf("with its aliases expanded it passes the limit of %d values or %d MiB",
			maxYAMLNodes, maxYAMLBytes/MiB)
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
