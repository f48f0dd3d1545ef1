// Package v8 reads and writes the format of Node's v8.serialize, as far as plain data goes.
//
// Values come out as encoding/json would give them after JSON.stringify: undefined properties are left out,
// and holes, NaN and the infinities are nil. A Date is a time.Time. Errors never quote the input.
package v8

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// Limits, counted with back-references expanded, so that the result is safe to walk.
const (
	maxDepth  = 200
	maxValues = 1_000_000
	maxText   = 64 << 20
)

const oldestVersion = 13 // Node 8 to 16

const (
	tagVersion     = 0xFF
	tagPadding     = 0
	tagHole        = '-'
	tagUndefined   = '_'
	tagNull        = '0'
	tagTrue        = 'T'
	tagFalse       = 'F'
	tagInt32       = 'I'
	tagUint32      = 'U'
	tagDouble      = 'N'
	tagUTF8        = 'S'
	tagLatin1      = '"'
	tagUTF16       = 'c'
	tagReference   = '^'
	tagDate        = 'D'
	tagObject      = 'o'
	tagObjectEnd   = '{'
	tagDenseArray  = 'A'
	tagDenseEnd    = '$'
	tagSparseArray = 'a'
	tagSparseEnd   = '@'
)

var (
	errShort   = errors.New("it ends early")
	errDeep    = fmt.Errorf("it nests deeper than the limit of %d levels", maxDepth)
	errLarge   = fmt.Errorf("expanded, it passes the limit of %d values or %d MiB of text", maxValues, maxText>>20)
	errCounts  = errors.New("an object's closing count does not match its content")
	errKey     = errors.New("a property's name is neither text nor a number")
	errDangles = errors.New("it refers to an object that is unfinished or does not exist")
)

type undefined struct{}

// object is something that a back-reference can name, with what repeating it costs.
type object struct {
	value                any
	finished             bool
	values, text, height int
}

// decoder keeps its first error, after which every read gives zero.
type decoder struct {
	data           []byte
	err            error
	objects        []object
	values, text   int
	depth, deepest int
}

// Decode returns the one value in data. Parts that were one object in Node are shared in the result.
func Decode(data []byte) (any, error) {
	if len(data) == 0 {
		return nil, errors.New("it is empty")
	}
	if data[0] != tagVersion {
		return nil, errors.New("it is not in Node's serialization format")
	}
	d := decoder{data: data[1:]}
	if version := d.varint(); version < oldestVersion {
		d.fail(fmt.Errorf("it has version %d of Node's serialization format; the oldest known is %d",
			version, oldestVersion))
	}
	value := orNil(d.value())
	if len(d.data) > 0 {
		d.fail(errors.New("it goes on after its end"))
	}
	if d.err != nil {
		return nil, d.err
	}
	return value, nil
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.data = nil
}

func (d *decoder) charge(values, text int) {
	d.values += values
	d.text += text
	if d.values > maxValues || d.text > maxText {
		d.fail(errLarge)
	}
}

func (d *decoder) take(n int) []byte {
	if n > len(d.data) {
		d.fail(errShort)
		return nil
	}
	taken := d.data[:n]
	d.data = d.data[n:]
	return taken
}

func (d *decoder) varint() int {
	n, size := binary.Uvarint(d.data)
	switch {
	case size == 0:
		d.fail(errShort)
	case size < 0 || n > math.MaxUint32:
		d.fail(errors.New("a length or count does not fit 32 bits"))
	default:
		d.data = d.data[size:]
		return int(n)
	}
	return 0
}

func (d *decoder) double() float64 {
	if b := d.take(8); b != nil {
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	return 0
}

// peek returns the next tag, or tagPadding at the end.
func (d *decoder) peek() byte {
	for ; len(d.data) > 0; d.data = d.data[1:] {
		if d.data[0] != tagPadding {
			return d.data[0]
		}
	}
	d.fail(errShort)
	return tagPadding
}

func (d *decoder) value() any {
	d.charge(1, 0)
	tag := d.peek()
	d.take(1)
	switch tag {
	case tagNull:
		return nil
	case tagUndefined, tagHole:
		return undefined{}
	case tagTrue, tagFalse:
		return tag == tagTrue
	case tagInt32:
		n := d.varint()
		return float64(n>>1 ^ -(n & 1))
	case tagUint32:
		return float64(d.varint())
	case tagDouble:
		if f := d.double(); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return f
		}
		return nil
	case tagUTF8, tagLatin1, tagUTF16:
		return d.string(tag)
	case tagReference:
		return d.reference()
	case tagDate, tagObject, tagDenseArray, tagSparseArray:
		return d.object(tag)
	default:
		d.fail(errNotPlain)
		return nil
	}
}

func (d *decoder) string(tag byte) string {
	raw := d.take(d.varint())
	d.charge(0, len(raw))
	switch tag {
	case tagLatin1:
		var text strings.Builder
		text.Grow(len(raw))
		for _, b := range raw {
			text.WriteRune(rune(b))
		}
		return text.String()
	case tagUTF16:
		if len(raw)%2 != 0 {
			d.fail(errors.New("a two-byte string has an odd length"))
		}
		units := make([]uint16, len(raw)/2)
		for i := range units {
			units[i] = binary.LittleEndian.Uint16(raw[2*i:])
		}
		return string(utf16.Decode(units))
	default:
		return strings.ToValidUTF8(string(raw), "\uFFFD")
	}
}

func (d *decoder) reference() any {
	id := d.varint()
	if id >= len(d.objects) || !d.objects[id].finished {
		d.fail(errDangles)
		return nil
	}
	o := d.objects[id]
	d.charge(o.values, o.text)
	d.reach(d.depth + o.height)
	return o.value
}

func (d *decoder) reach(depth int) {
	d.deepest = max(d.deepest, depth)
	if depth > maxDepth {
		d.fail(errDeep)
	}
}

func (d *decoder) object(tag byte) any {
	id, values, text, deepest := len(d.objects), d.values, d.text, d.deepest
	d.objects = append(d.objects, object{})
	d.depth++
	d.deepest = 0
	d.reach(d.depth)
	var value any
	switch tag {
	case tagDate:
		if ms := d.double(); math.Abs(ms) <= 8.64e15 { // JavaScript's range; an invalid Date is NaN
			value = time.UnixMilli(int64(ms)).UTC()
		}
	case tagObject:
		fields := map[string]any{}
		d.properties(tagObjectEnd, func(key string, v any) {
			if _, absent := v.(undefined); !absent {
				fields[key] = v
			}
		})
		value = fields
	default:
		value = d.array(tag == tagDenseArray)
	}
	d.depth--
	d.objects[id] = object{value, true, d.values - values, d.text - text, d.deepest - d.depth}
	d.deepest = max(d.deepest, deepest)
	return value
}

func (d *decoder) array(dense bool) []any {
	length := d.varint()
	items, end := []any{}, byte(tagDenseEnd)
	if dense {
		// Grown as items arrive, because the length may lie.
		for len(items) < length && d.err == nil {
			items = append(items, orNil(d.value()))
		}
	} else if d.charge(length, 0); d.err == nil {
		items, end = make([]any, length), tagSparseEnd
	}
	d.properties(end, func(key string, v any) {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(items) && key == strconv.Itoa(i) {
			items[i] = orNil(v)
		}
	})
	if d.varint() != length {
		d.fail(errCounts)
	}
	return items
}

func (d *decoder) properties(end byte, put func(key string, value any)) {
	count := 0
	for ; d.peek() != end && d.err == nil; count++ {
		switch key := d.value().(type) {
		case string:
			put(key, d.value())
		case float64:
			put(strconv.FormatFloat(key, 'f', -1, 64), d.value())
		default:
			d.fail(errKey)
		}
	}
	d.take(1)
	if d.varint() != count {
		d.fail(errCounts)
	}
}

func orNil(v any) any {
	if _, absent := v.(undefined); absent {
		return nil
	}
	return v
}
