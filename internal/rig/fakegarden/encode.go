package fakegarden

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// Encode returns the status in the format of Node's v8.serialize.
func (s Status) Encode() ([]byte, error) {
	// Garden gets its outputs through JSON too, which makes every number a float64.
	text, err := json.Marshal(s.Outputs)
	if err != nil {
		return nil, err
	}
	var plain map[string]any
	if err := json.Unmarshal(text, &plain); err != nil {
		return nil, err
	}
	maps.DeleteFunc(plain, func(_ string, value any) bool { return value == nil })

	out := []byte{0xFF, formatVersion, 'o'}
	for _, part := range []any{
		"ready", true, "outputs", plain, "cached", true, "resolvedAt", s.ResolvedAt, "configHash", s.ConfigHash,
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
