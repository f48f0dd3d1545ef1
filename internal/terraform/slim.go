package terraform

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tidwall/gjson"
)

const maxStateDepth = 1000

var errInvalidJSON = errors.New("it is not valid JSON")

// A managed resource that has none of these words neither renders a kubeconfig nor can give a new token.
var telling = [][]byte{[]byte("token"), []byte("kube_config"), []byte("kubeconfig"), []byte(`"local_`), []byte("master_auth")}

// slimmer copies a state's JSON as it streams past, with {} in place of each resource that is of no interest, so
// that memory does not grow with the state. It also bounds nesting before a recursive parser sees it.
type slimmer struct {
	out               []byte
	depth             int
	inString, escaped bool
	// inList says that the open top-level value is a list, and start is where its open item begins in out.
	inList bool
	start  int
	// tools are those of which a resource has been kept, to show who wrote the state.
	tools []Tool
}

// slim returns valid JSON, or tells a file that is empty or cut off from one that is garbage.
func slim(r io.Reader) ([]byte, error) {
	var s slimmer
	block := make([]byte, 64<<10)
	for {
		n, readErr := r.Read(block)
		text := block[:n]
		if len(s.out) == 0 {
			if text = bytes.TrimLeft(text, " \t\r\n"); len(text) > 0 && text[0] != '{' {
				return nil, errors.New("it is not JSON")
			}
		}
		if err := s.add(text); err != nil {
			return nil, err
		}
		switch {
		case readErr == nil:
			continue
		case !errors.Is(readErr, io.EOF):
			return nil, readErr
		case len(s.out) == 0:
			return nil, ErrEmpty
		case s.depth > 0:
			return nil, ErrTruncated
		case !gjson.ValidBytes(s.out):
			return nil, errInvalidJSON
		}
		return s.out, nil
	}
}

func (s *slimmer) add(text []byte) error {
	const itemDepth = 3 // the state, its list of resources, one resource
	copied := 0
	for i, c := range text {
		if s.inString {
			s.inString, s.escaped = c != '"' || s.escaped, c == '\\' && !s.escaped
			continue
		}
		switch c {
		case '"':
			s.inString = true
		case '{', '[':
			switch s.depth++; {
			case s.depth == itemDepth-1:
				s.inList = c == '['
			case s.depth == itemDepth:
				s.start = len(s.out) + i - copied
			case s.depth > maxStateDepth:
				return fmt.Errorf("it nests deeper than the limit of %d levels", maxStateDepth)
			}
		case '}', ']':
			if s.depth--; s.depth < 0 {
				return errInvalidJSON
			}
			if s.depth == itemDepth-1 && s.inList {
				s.out, copied = append(s.out, text[copied:i+1]...), i+1
				if item := s.out[s.start:]; s.dull(item) && gjson.ValidBytes(item) {
					s.out = append(s.out[:s.start], "{}"...)
				}
			}
		}
	}
	s.out = append(s.out, text[copied:]...)
	return nil
}

func (s *slimmer) dull(item []byte) bool {
	if gjson.GetBytes(item, "mode").Str != "managed" {
		return false
	}
	if tool := toolIn(gjson.GetBytes(item, "provider").Str); !slices.Contains(s.tools, tool) {
		s.tools = append(s.tools, tool)
		return false
	}
	return !slices.ContainsFunc(telling, func(word []byte) bool { return bytes.Contains(item, word) })
}
