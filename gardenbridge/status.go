package gardenbridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	v8 "github.com/unwilt/unwilt/gardenbridge/internal/v8"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// ErrUnsafeNumber says that an output holds a number for which Garden throws its whole cache file away, so that it
// runs Terraform on every command whatever is written there.
var ErrUnsafeNumber = errors.New("it holds a number of 2^53 or more, and Garden uses no cache that has one")

var errIncomplete = errors.New("a provider's status needs a config hash and a time")

// Status is what a cache file says of a provider that is ready. Garden uses it, and runs no Terraform, while
// ConfigHash is that of its own config and ResolvedAt is within CacheLifetime.
type Status struct {
	Outputs    outputs.Set
	ConfigHash string
	// ResolvedAt is kept to the millisecond.
	ResolvedAt time.Time
}

// Encode returns the content of a cache file, which holds the outputs in clear. It refuses what Garden would not
// use, since writing that would be the same as deleting the file.
func (s Status) Encode() ([]byte, error) {
	if s.ConfigHash == "" || s.ResolvedAt.IsZero() {
		return nil, errIncomplete
	}
	values := map[string]any{}
	for _, name := range s.Outputs.Names() {
		value, err := cacheValue(name, s.Outputs)
		if err != nil {
			return nil, err
		}
		values[name] = value
	}
	data, err := v8.Encode(map[string]any{
		"ready":      true,
		"outputs":    values,
		"cached":     true,
		"resolvedAt": s.ResolvedAt,
		"configHash": s.ConfigHash,
	})
	if len(data) > maxCacheSize {
		return nil, fmt.Errorf("it would be larger than the limit of %d MiB", maxCacheSize/textfile.MiB)
	}
	return data, err
}

func cacheValue(name string, set outputs.Set) (value any, err error) {
	decoder := json.NewDecoder(strings.NewReader(set[name].Reveal()))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil, fmt.Errorf("the output %s is not JSON", name)
	}
	if hasUnsafeNumber(map[string]any{name: value}) {
		return nil, fmt.Errorf("the output %s cannot be cached: %w", name, ErrUnsafeNumber)
	}
	return value, nil
}

// CheckCacheable returns an ErrUnsafeNumber that names the output, if Encode would. It is cheap enough for each pass.
func CheckCacheable(set outputs.Set) error {
	var suspects []string
	for name, text := range set {
		if hasSixteenDigits(text.Reveal()) {
			suspects = append(suspects, name)
		}
	}
	slices.Sort(suspects)
	for _, name := range suspects {
		if _, err := cacheValue(name, set); errors.Is(err, ErrUnsafeNumber) {
			return err
		}
	}
	return nil
}

// hasSixteenDigits looks for as many in a row as 2^53 has. Terraform writes no exponents.
func hasSixteenDigits(text string) bool {
	digits := 0
	for i := 0; i < len(text) && digits < 16; i++ {
		if digits++; text[i] < '0' || text[i] > '9' {
			digits = 0
		}
	}
	return digits == 16
}

// hasUnsafeNumber follows Garden's schema for outputs, which looks only under keys with a letter in them.
func hasUnsafeNumber(value any) bool {
	switch v := value.(type) {
	case json.Number:
		number, _ := v.Float64() // beyond its range, an infinity
		return math.Abs(number) >= 1<<53
	case []any:
		return slices.ContainsFunc(v, hasUnsafeNumber)
	case map[string]any:
		for key, field := range v {
			if strings.ContainsFunc(key, isASCIILetter) && hasUnsafeNumber(field) {
				return true
			}
		}
	}
	return false
}

func isASCIILetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

// fitsStatus reports whether a Status can hold all that a decoded cache file does, given that it has a date.
func fitsStatus(file map[string]any) bool {
	const fields = 5 // those that Encode writes
	hash, _ := file["configHash"].(string)
	values, hasOutputs := file["outputs"].(map[string]any)
	if len(file) != fields || file["ready"] != true || file["cached"] != true || hash == "" || !hasOutputs {
		return false
	}
	for _, value := range values {
		// A Set has no null outputs, and would turn a date into text.
		if value == nil || holdsDate(value) {
			return false
		}
	}
	return true
}

func holdsDate(value any) bool {
	switch v := value.(type) {
	case time.Time:
		return true
	case []any:
		return slices.ContainsFunc(v, holdsDate)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(v)), holdsDate)
	default:
		return false
	}
}
