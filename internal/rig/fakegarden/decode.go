package fakegarden

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf16"
)

// The versions of V8's format that Node 14 and later Nodes write.
const (
	oldestFormatVersion = 13
	formatVersion       = 15
)

// decoder reads the part of V8's format that JSON values and dates need. After its first error it reads only zeros.
type decoder struct {
	data []byte
	err  error
}

func decode(data []byte) (any, error) {
	if len(data) < 2 || data[0] != 0xFF || data[1] < oldestFormatVersion || data[1] > formatVersion {
		return nil, errors.New("not in V8's format")
	}
	d := &decoder{data: data[2:]}
	value := d.value(d.tag())
	return value, d.err
}

func (d *decoder) value(tag byte) any {
	switch tag {
	case '0':
		return nil
	case 'T', 'F':
		return tag == 'T'
	case 'I':
		zigzag := uint32(d.count())
		return float64(int32(zigzag>>1) ^ -int32(zigzag&1))
	case 'U':
		return float64(uint32(d.count()))
	case 'N':
		return d.double()
	case 'D':
		return time.UnixMilli(int64(d.double()))
	case 'S':
		return string(d.take(d.count()))
	case '"':
		return d.latin1()
	case 'c':
		return d.utf16()
	case 'o':
		return d.properties('{')
	case 'A':
		return d.array()
	default:
		d.fail("unknown tag %#x", tag)
		return nil
	}
}

func (d *decoder) properties(end byte) map[string]any {
	object, count := map[string]any{}, 0
	for tag := d.tag(); tag != end && d.err == nil; tag = d.tag() {
		switch key := d.value(tag).(type) {
		case string:
			object[key] = d.value(d.tag())
		case float64:
			object[strconv.FormatFloat(key, 'f', -1, 64)] = d.value(d.tag())
		default:
			d.fail("a key is neither text nor a number")
		}
		count++
	}
	d.expectCount(count)
	return object
}

func (d *decoder) array() []any {
	items, length := []any{}, d.count()
	for len(items) < length && d.err == nil {
		items = append(items, d.value(d.tag()))
	}
	d.properties('$')
	d.expectCount(length)
	return items
}

func (d *decoder) latin1() string {
	var text []rune
	for _, b := range d.take(d.count()) {
		text = append(text, rune(b))
	}
	return string(text)
}

func (d *decoder) utf16() string {
	data := d.take(d.count())
	if len(data)%2 != 0 {
		d.fail("UTF-16 of odd length")
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = binary.LittleEndian.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

func (d *decoder) double() float64 {
	data := d.take(8)
	if d.err != nil {
		return 0
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(data))
}

// tag returns the next byte that is not padding.
func (d *decoder) tag() byte {
	for {
		next := d.take(1)
		if d.err != nil {
			return 0
		}
		if next[0] != 0 {
			return next[0]
		}
	}
}

func (d *decoder) count() int {
	n, size := binary.Uvarint(d.data)
	if size <= 0 || n > math.MaxUint32 {
		d.fail("a bad count")
		return 0
	}
	d.take(size)
	return int(n)
}

func (d *decoder) expectCount(want int) {
	got := d.count()
	if got != want {
		d.fail("%d items are counted as %d", want, got)
	}
}

func (d *decoder) take(n int) []byte {
	if n > len(d.data) {
		d.fail("it is cut short")
		return nil
	}
	taken := d.data[:n]
	d.data = d.data[n:]
	return taken
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.data, d.err = nil, fmt.Errorf(format, args...)
	}
}
