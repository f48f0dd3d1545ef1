// Package fakegarden stands in for the parts of Garden 0.14 that unwilt meets: the provider-status cache,
// the list of running processes, and the reload API. The tests and the playground share it. It shares no
// code with gardenbridge, so that one mistake cannot hide in both.
package fakegarden

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// Outputs are Terraform outputs by name. A value is anything that encoding/json can marshal.
type Outputs map[string]any

// CacheFile returns the path of a provider's status file. For the name that Garden 0.12 used, give the
// provider as "terraform.ENVIRONMENT".
func CacheFile(project, provider string) string {
	return filepath.Join(project, ".garden", "cache", "provider-statuses", provider+".json")
}

// WriteCache writes a provider's status file, in place as Garden does.
func WriteCache(project, provider string, outputs Outputs, resolvedAt time.Time) error {
	data, err := EncodeCache(outputs, resolvedAt)
	if err != nil {
		return err
	}
	path := CacheFile(project, provider)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

// StateOutputs returns the outputs in a Terraform state.
func StateOutputs(state []byte) (Outputs, error) {
	var parsed struct {
		Outputs map[string]struct{ Value any }
	}
	if err := json.Unmarshal(state, &parsed); err != nil {
		return nil, fmt.Errorf("read state: %w", err)
	}
	outputs := Outputs{}
	for name, output := range parsed.Outputs {
		outputs[name] = output.Value
	}
	return outputs, nil
}

// EncodeCache returns a provider status in the format of Node's v8.serialize.
func EncodeCache(outputs Outputs, resolvedAt time.Time) ([]byte, error) {
	// Garden gets its outputs through JSON too, which makes every number a float64.
	text, err := json.Marshal(outputs)
	if err != nil {
		return nil, err
	}
	var plain map[string]any
	if err := json.Unmarshal(text, &plain); err != nil {
		return nil, err
	}
	maps.DeleteFunc(plain, func(_ string, value any) bool { return value == nil })

	out := []byte{0xFF, 15, 'o'}
	for _, part := range []any{
		"ready", true, "outputs", plain, "cached", true, "resolvedAt", resolvedAt, "configHash", strings.Repeat("0", 64),
	} {
		out = appendValue(out, part)
	}
	return append(out, '{', 5), nil
}

func appendValue(out []byte, value any) []byte {
	switch v := value.(type) {
	case bool:
		if v {
			return append(out, 'T')
		}
		return append(out, 'F')
	case float64:
		if v == math.Trunc(v) && math.Abs(v) <= math.MaxInt32 {
			return binary.AppendVarint(append(out, 'I'), int64(v))
		}
		return binary.LittleEndian.AppendUint64(append(out, 'N'), math.Float64bits(v))
	case time.Time:
		return binary.LittleEndian.AppendUint64(append(out, 'D'), math.Float64bits(float64(v.UnixMilli())))
	case string:
		return appendString(out, v)
	case []any:
		out = appendCount(append(out, 'A'), len(v))
		for _, item := range v {
			out = appendValue(out, item)
		}
		return appendCount(append(out, '$', 0), len(v))
	case map[string]any:
		out = append(out, 'o')
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if index, err := strconv.ParseUint(key, 10, 31); err == nil && strconv.FormatUint(index, 10) == key {
				out = appendValue(out, float64(index))
			} else {
				out = appendString(out, key)
			}
			out = appendValue(out, v[key])
		}
		return appendCount(append(out, '{'), len(v))
	default:
		return append(out, '0')
	}
}

// appendString writes Latin-1 where that is enough, else UTF-16 at an even offset.
func appendString(out []byte, s string) []byte {
	units := utf16.Encode([]rune(s))
	if !strings.ContainsFunc(s, func(r rune) bool { return r > 0xFF }) {
		out = appendCount(append(out, '"'), len(units))
		for _, unit := range units {
			out = append(out, byte(unit))
		}
		return out
	}
	header := appendCount([]byte{'c'}, 2*len(units))
	if (len(out)+len(header))%2 != 0 {
		out = append(out, 0)
	}
	out = append(out, header...)
	for _, unit := range units {
		out = binary.LittleEndian.AppendUint16(out, unit)
	}
	return out
}

func appendCount(out []byte, n int) []byte { return binary.AppendUvarint(out, uint64(n)) }
