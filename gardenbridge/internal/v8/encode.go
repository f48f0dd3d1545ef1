package v8

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"
)

var errNotPlain = errors.New("it holds something other than plain data")

// Encode returns value in a form that Node's v8.deserialize reads. It takes the values of encoding/json,
// json.Number included, and time.Time.
//
// It writes the oldest version of the format, because a Node refuses a newer version than its own and reads an
// older one, and plain data is the same in all of them.
func Encode(value any) ([]byte, error) {
	e := encoder{data: []byte{tagVersion, oldestVersion}}
	if err := e.value(value, 0); err != nil {
		return nil, err
	}
	return e.data, nil
}

type encoder struct {
	data   []byte
	values int
}

func (e *encoder) value(value any, depth int) error {
	e.values++
	if e.values > maxValues || len(e.data) > maxText {
		return errLarge
	}
	switch v := value.(type) {
	case nil:
		e.data = append(e.data, tagNull)
	case bool:
		e.bool(v)
	case float64:
		e.double(tagDouble, v)
	case json.Number:
		// Beyond float64 this gives an infinity, as JSON.parse does.
		number, err := v.Float64()
		if errors.Is(err, strconv.ErrSyntax) {
			return errNotPlain
		}
		e.double(tagDouble, number)
	case string:
		e.count(tagUTF8, len(v))
		e.data = append(e.data, v...)
	case time.Time:
		e.double(tagDate, float64(v.UnixMilli()))
	case []any:
		return e.array(v, depth+1)
	case map[string]any:
		return e.object(v, depth+1)
	default:
		return errNotPlain
	}
	return nil
}

func (e *encoder) bool(value bool) {
	if value {
		e.data = append(e.data, tagTrue)
	} else {
		e.data = append(e.data, tagFalse)
	}
}

func (e *encoder) double(tag byte, value float64) {
	e.data = binary.LittleEndian.AppendUint64(append(e.data, tag), math.Float64bits(value))
}

func (e *encoder) count(tag byte, n int) {
	e.data = binary.AppendUvarint(append(e.data, tag), uint64(n))
}

func (e *encoder) array(items []any, depth int) error {
	if depth > maxDepth {
		return errDeep
	}
	e.count(tagDenseArray, len(items))
	for _, item := range items {
		if err := e.value(item, depth); err != nil {
			return err
		}
	}
	e.count(tagDenseEnd, 0) // of named properties
	e.data = binary.AppendUvarint(e.data, uint64(len(items)))
	return nil
}

func (e *encoder) object(fields map[string]any, depth int) error {
	if depth > maxDepth {
		return errDeep
	}
	e.data = append(e.data, tagObject)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if err := e.value(key, depth); err != nil {
			return err
		}
		if err := e.value(fields[key], depth); err != nil {
			return err
		}
	}
	e.count(tagObjectEnd, len(fields))
	return nil
}
