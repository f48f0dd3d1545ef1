package terraform

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

const (
	maxStateDepth = 1000
	// maxOutputSize bounds one output as state writes it, with its type and its indentation.
	maxOutputSize = 16 * textfile.MiB
)

var errInvalidJSON = errors.New("it is not valid JSON")

// A managed resource that has none of these words neither renders a kubeconfig nor holds a token.
var tokenWords = append([]string{"token", "kube_config", "kubeconfig", `"local_`, "master_auth"}, datingWords...)

// datingWords are in all that has a token whose end is known: expires_at or expiration, lease_duration, a JWT, Google's
// token and EKS's. They start with a rare letter, which makes the search faster.
var datingWords = []string{"xpir", "_duration", "yJ", "ya29.", "k8s-aws-v1."}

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
	// left are the places in the stream of the resources that were left out, and skipped is how much out lacks so far.
	left    []span
	skipped int
}

type span struct{ start, length int }

// slim returns valid JSON, or tells a file that is empty or cut off from one that is garbage.
func slim(r io.Reader) ([]byte, []span, error) {
	var s slimmer
	block := make([]byte, 64<<10)
	for {
		n, readErr := r.Read(block)
		text := block[:n]
		if len(s.out) == 0 {
			text = bytes.TrimLeft(text, " \t\r\n")
			s.skipped += n - len(text)
			if len(text) > 0 && text[0] != '{' {
				return nil, nil, errors.New("it is not JSON")
			}
		}
		if err := s.add(text); err != nil {
			return nil, nil, err
		}
		switch {
		case readErr == nil:
			continue
		case !errors.Is(readErr, io.EOF):
			return nil, nil, readErr
		case len(s.out) == 0:
			return nil, nil, ErrEmpty
		case s.depth > 0:
			return nil, nil, ErrTruncated
		case !gjson.ValidBytes(s.out):
			return nil, nil, errInvalidJSON
		}
		return s.out, s.left, nil
	}
}

// itemDepth is that of a resource or an output: in its list or object, in the state.
const itemDepth = 3

func (s *slimmer) add(text []byte) error {
	copied := 0
	for i := 0; i < len(text); i++ {
		if s.inString {
			i += s.skipString(text[i:])
			continue
		}
		var err error
		switch c := text[i]; c {
		case '"':
			s.inString = true
		case '{', '[':
			err = s.open(c, len(s.out)+i-copied)
		case '}', ']':
			if s.depth == itemDepth {
				s.out, copied = append(s.out, text[copied:i+1]...), i+1
			}
			err = s.close()
		}
		if err != nil {
			return err
		}
	}
	s.out = append(s.out, text[copied:]...)
	if s.depth >= itemDepth {
		return s.checkOutputSize()
	}
	return nil
}

// skipString returns the index of the last byte of text that belongs to the open string.
func (s *slimmer) skipString(text []byte) int {
	if s.escaped {
		s.escaped = false
		return 0
	}
	quote := bytes.IndexByte(text, '"')
	body := text
	if quote >= 0 {
		body = text[:quote]
	}
	escapesNext := (len(body)-len(bytes.TrimRight(body, `\`)))%2 == 1
	if quote < 0 {
		s.escaped = escapesNext
		return len(text) - 1
	}
	s.inString = escapesNext
	return quote
}

// open takes a bracket that will be at this place in out.
func (s *slimmer) open(bracket byte, at int) error {
	s.depth++
	switch {
	case s.depth == itemDepth-1:
		s.inList = bracket == '['
	case s.depth == itemDepth:
		s.start = at
	case s.depth > maxStateDepth:
		return fmt.Errorf("it nests deeper than the limit of %d levels", maxStateDepth)
	}
	return nil
}

func (s *slimmer) close() error {
	s.depth--
	switch {
	case s.depth < 0:
		return errInvalidJSON
	case s.depth != itemDepth-1:
	case !s.inList:
		return s.checkOutputSize()
	case s.canDrop(s.out[s.start:]) && gjson.ValidBytes(s.out[s.start:]):
		length := len(s.out) - s.start
		s.left = append(s.left, span{s.skipped + s.start, length})
		s.out, s.skipped = append(s.out[:s.start], "{}"...), s.skipped+length-len("{}")
	}
	return nil
}

// checkOutputSize refuses the item at the end of out if it is an output, and too large.
func (s *slimmer) checkOutputSize() error {
	if s.inList || len(s.out)-s.start <= maxOutputSize {
		return nil
	}
	key := bytes.TrimRight(s.out[:s.start], ": \t\r\n\"")
	name := key[bytes.LastIndexByte(key, '"')+1:]
	return fmt.Errorf("its output %.100q is larger than the limit of %d MiB", name, maxOutputSize/textfile.MiB)
}

// canDrop reports whether a resource is of no interest.
func (s *slimmer) canDrop(resource []byte) bool {
	if gjson.GetBytes(resource, "mode").Str != "managed" {
		return false
	}
	if tool := toolIn(gjson.GetBytes(resource, "provider").Str); !slices.Contains(s.tools, tool) {
		s.tools = append(s.tools, tool)
		return false
	}
	return !slices.ContainsFunc(tokenWords, func(word string) bool { return strings.Contains(asText(resource), word) })
}

// asText does not copy, so the bytes must not change while the text is in use.
func asText(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// reread returns, as a JSON list, the resources that slim has left out of a stream and that a sieve passes. A token's
// source may come after its copies, so they cannot be told in one reading.
func reread(r io.Reader, left []span, likely sieve) (string, error) {
	stream, at := bufio.NewReaderSize(r, 64<<10), 0
	var resource []byte
	var kept []string
	for _, place := range left {
		resource = slices.Grow(resource[:0], place.length)[:place.length]
		_, _ = stream.Discard(place.start - at) // the read says so too
		if _, err := io.ReadFull(stream, resource); err != nil {
			return "", ErrTruncated
		}
		if at = place.start + place.length; likely.passes(asText(resource)) {
			if !gjson.ValidBytes(resource) {
				return "", ErrTruncated // it is being written
			}
			kept = append(kept, string(resource))
		}
	}
	return "[" + strings.Join(kept, ",") + "]", nil
}
