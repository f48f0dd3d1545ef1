package overlay

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strings"
	"sync"

	"github.com/unwilt/unwilt/internal/system/secret"
)

// A dockerconfigjson has a password two layers deep.
const maxLayers = 3

var base64Run = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Za-z0-9+/]{12,}={0,2}`) })

// Swap returns an output's value with a new token wherever it has the old, also inside base64. A targeted plan
// leaves out an output that needs any other resource too, and this stands in for it.
func Swap(value, old, replacement secret.Value) (swapped secret.Value, found bool) {
	text := swap(value.Reveal(), old.Reveal(), replacement.Reveal(), maxLayers)
	return secret.New(text), text != value.Reveal() && json.Valid([]byte(text))
}

func swap(text, old, replacement string, layers int) string {
	if layers > 0 {
		text = base64Run().ReplaceAllStringFunc(text, func(run string) string {
			decoded, err := base64.StdEncoding.DecodeString(run)
			if err != nil {
				return run
			}
			if inner := swap(string(decoded), old, replacement, layers-1); inner != string(decoded) {
				return base64.StdEncoding.EncodeToString([]byte(inner))
			}
			return run
		})
	}
	if layers == maxLayers { // the value itself is JSON
		old, replacement = inJSON(old), inJSON(replacement)
	}
	return strings.ReplaceAll(text, old, replacement)
}

func inJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted[1 : len(quoted)-1])
}
