package textfile

import (
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

var utf8BOM = []byte{0xEF, 0xBB, 0xBF}

// Decode returns data as UTF-8 without a byte order mark. Data without such a mark is taken for UTF-8.
func Decode(data []byte) []byte {
	// It cannot fail: what is not valid UTF-16 becomes U+FFFD.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// EncodingOf returns the encoding that data's byte order mark announces.
func EncodingOf(data []byte) Encoding {
	switch {
	case bytes.HasPrefix(data, utf8BOM):
		return UTF8BOM
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		return UTF16LE
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return UTF16BE
	default:
		return UTF8
	}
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
