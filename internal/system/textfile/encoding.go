package textfile

import (
	"bytes"
	"errors"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// Encoding is how a text file is stored.
type Encoding int

// The encodings that a file can announce.
const (
	UTF8 Encoding = iota
	UTF8BOM
	UTF16LE
	UTF16BE
)

// errUnmarkedUTF16 is returned for UTF-16 without a byte order mark, which no neighbouring tool reads.
var errUnmarkedUTF16 = errors.New("it is UTF-16 without a byte order mark; save it as UTF-8")

var utf8BOM = []byte{0xEF, 0xBB, 0xBF}

// Decode returns data as UTF-8 without a byte order mark, and the encoding that it had.
func Decode(data []byte) ([]byte, Encoding, error) {
	var e Encoding
	switch {
	case bytes.HasPrefix(data, utf8BOM):
		return data[len(utf8BOM):], UTF8BOM, nil
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		e = UTF16LE
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		e = UTF16BE
	case len(data) >= 4 && (data[0] == 0) != (data[1] == 0) && (data[0] == 0) == (data[2] == 0) && (data[1] == 0) == (data[3] == 0):
		return nil, UTF8, errUnmarkedUTF16
	default:
		return data, UTF8, nil
	}
	text, err := e.utf16().NewDecoder().Bytes(data)
	return text, e, err
}

// Encode is the inverse of Decode.
func (e Encoding) Encode(text []byte) ([]byte, error) {
	switch {
	case e.IsUTF16():
		return e.utf16().NewEncoder().Bytes(text)
	case e == UTF8BOM:
		return append(bytes.Clone(utf8BOM), text...), nil
	default:
		return text, nil
	}
}

// IsUTF16 reports whether e is UTF-16 in either byte order.
func (e Encoding) IsUTF16() bool { return e == UTF16LE || e == UTF16BE }

func (e Encoding) utf16() encoding.Encoding {
	if e == UTF16BE {
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
}
