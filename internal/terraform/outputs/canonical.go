package outputs

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"
)

// canonical returns what json.Marshal gives for the value that json.Unmarshal reads from text. It builds no tree,
// which for tiny values takes thirty times the size of the text. ok is false where json.Unmarshal would fail.
func canonical(text []byte) (out []byte, ok bool) {
	if !json.Valid(text) {
		return nil, false
	}
	w := rewriter{rest: text, out: make([]byte, 0, len(text))}
	w.value()
	return w.out, !w.overflow
}

// rewriter moves valid JSON from rest to out.
type rewriter struct {
	rest, out []byte
	overflow  bool
}

// next skips what separates values, and returns the byte after it.
func (w *rewriter) next() byte {
	for w.rest[0] <= ' ' || w.rest[0] == ',' || w.rest[0] == ':' {
		w.rest = w.rest[1:]
	}
	return w.rest[0]
}

func (w *rewriter) take(n int) []byte {
	taken := w.rest[:n]
	w.rest = w.rest[n:]
	return taken
}

func (w *rewriter) copyBracket() { w.out = append(w.out, w.take(1)...) }

func (w *rewriter) value() {
	switch w.next() {
	case '{':
		w.object()
	case '[':
		w.list()
	case '"':
		w.text()
	default:
		w.word()
	}
}

func (w *rewriter) list() {
	w.copyBracket()
	for first := true; w.next() != ']'; first = false {
		if !first {
			w.out = append(w.out, ',')
		}
		w.value()
	}
	w.copyBracket()
}

func (w *rewriter) object() {
	start := len(w.out)
	w.copyBracket()
	var last []byte
	sorted := true // as Terraform writes them
	for first := true; w.next() != '}'; first = false {
		if !first {
			w.out = append(w.out, ',')
		}
		key := w.text()
		sorted = sorted && (first || bytes.Compare(last, key) < 0)
		last = key
		w.out = append(w.out, ':')
		w.value()
	}
	w.copyBracket()
	if !sorted {
		var members map[string]json.RawMessage
		_ = json.Unmarshal(w.out[start:], &members) // cannot fail, nor can Marshal: it was written just now
		object, _ := json.Marshal(members)
		w.out = append(w.out[:start], object...)
	}
}

// text moves a string, and returns its content.
func (w *rewriter) text() []byte {
	end, plain := 1, true
	for ; w.rest[end] != '"'; end++ {
		switch c := w.rest[end]; {
		case c == '\\':
			end++
			plain = false
		case c >= utf8.RuneSelf || c == '<' || c == '>' || c == '&':
			plain = false
		}
	}
	quoted := w.take(end + 1)
	if plain {
		w.out = append(w.out, quoted...)
		return quoted[1:end]
	}
	var content string
	_ = json.Unmarshal(quoted, &content) // cannot fail, nor can Marshal: the text is valid
	quoted, _ = json.Marshal(content)
	w.out = append(w.out, quoted...)
	return []byte(content)
}

// word moves a number, true, false or null.
func (w *rewriter) word() {
	const exactDigits = 15
	end, fraction := 0, false
	for ; end < len(w.rest) && w.rest[end] > ' ' && strings.IndexByte(",]}", w.rest[end]) < 0; end++ {
		fraction = fraction || w.rest[end] == '.' || w.rest[end] == 'e' || w.rest[end] == 'E'
	}
	word := w.take(end)
	if isNumber := word[0] <= '9'; isNumber && (fraction || end > exactDigits) {
		number, err := strconv.ParseFloat(string(word), 64)
		if err != nil {
			w.overflow = true
		} else {
			word, _ = json.Marshal(number) // cannot fail: it is finite
		}
	}
	w.out = append(w.out, word...)
}
