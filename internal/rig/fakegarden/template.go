package fakegarden

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxReferenceDepth ends a circle of variables.
const maxReferenceDepth = 20

var (
	placeholder = regexp.MustCompile(`\$\{([^}]*)\}`)
	reference   = regexp.MustCompile(`^[a-z]+(\.[\w-]+)+$`)
	quoted      = regexp.MustCompile(`^('[^']*'|"[^"]*")$`)
	jsonEncode  = regexp.MustCompile(`^jsonEncode\(([^()]*)\)$`)

	errUndefined = errors.New("is not defined")
)

// scope holds what templates can refer to. It knows references, literals, || and jsonEncode.
type scope object

// resolveInto fills in the templates in value, and stores the result as encoding/json would.
func (s scope) resolveInto(target, value any) error {
	resolved, err := s.resolve(value, 0)
	if err != nil {
		return err
	}
	text, err := stringify(resolved)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), target)
}

func (s scope) resolve(value any, depth int) (_ any, err error) {
	switch v := value.(type) {
	case string:
		return s.resolveText(v, depth)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i], err = s.resolve(item, depth)
			if err != nil {
				return nil, err
			}
		}
		return items, nil
	case object:
		fields := object{}
		for key, item := range v {
			fields[key], err = s.resolve(item, depth)
			if err != nil {
				return nil, err
			}
		}
		return fields, nil
	default:
		return value, nil
	}
}

// resolveText keeps the type of a value whose placeholder is the whole text.
func (s scope) resolveText(text string, depth int) (any, error) {
	match := placeholder.FindStringSubmatch(text)
	if match != nil && match[0] == text {
		return s.evaluate(match[1], depth)
	}
	var failures error
	filled := placeholder.ReplaceAllStringFunc(text, func(found string) string {
		value, err := s.resolveText(found, depth)
		failures = errors.Join(failures, err)
		return fmt.Sprint(value)
	})
	return filled, failures
}

func (s scope) evaluate(expression string, depth int) (any, error) {
	expression = strings.TrimSpace(expression)
	first, rest, hasFallback := strings.Cut(expression, "||")
	switch {
	case jsonEncode.MatchString(expression):
		value, err := s.evaluate(jsonEncode.FindStringSubmatch(expression)[1], depth)
		if err != nil {
			return nil, err
		}
		return stringify(value)
	case hasFallback:
		value, err := s.evaluate(first, depth)
		if errors.Is(err, errUndefined) || (err == nil && isFalsy(value)) {
			return s.evaluate(rest, depth)
		}
		return value, err
	case quoted.MatchString(expression):
		return expression[1 : len(expression)-1], nil
	case reference.MatchString(expression):
		return s.lookUp(expression, depth)
	}
	var literal any
	if json.Unmarshal([]byte(expression), &literal) != nil {
		return nil, fmt.Errorf("the stand-in does not know the template ${%s}", expression)
	}
	return literal, nil
}

func (s scope) lookUp(path string, depth int) (any, error) {
	if depth > maxReferenceDepth {
		return nil, fmt.Errorf("%s refers to itself", path)
	}
	var value any = object(s)
	for key := range strings.SplitSeq(path, ".") {
		fields, _ := value.(object)
		next, found := fields[key]
		if !found {
			return nil, fmt.Errorf("%s %w", path, errUndefined)
		}
		value = next
	}
	// Only variables hold templates of their own; an output is taken as it is.
	if strings.HasPrefix(path, "var") {
		return s.resolve(value, depth+1)
	}
	return value, nil
}

func isFalsy(value any) bool {
	switch value {
	case nil, false, "", 0, 0.0:
		return true
	default:
		return false
	}
}

// stringify returns JSON with sorted keys and no spaces, in which <, > and & stay as JavaScript leaves them.
func stringify(value any) (string, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}
