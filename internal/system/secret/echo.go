package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// longestEncoded bounds the memory for one secret. A longer one is found only as it is, and line by line.
const longestEncoded = 64 << 10

// echoes returns the other forms in which a program may print text. Some may be the same.
func echoes(text string) []string {
	var forms []string
	encode := len(text) <= longestEncoded
	if encode {
		forms = append(escaped(text), inBase64(text)...)
	}
	if !strings.ContainsAny(text, "\r\n") {
		return forms
	}
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		line = strings.TrimSpace(line)
		if isStructure(line) {
			continue
		}
		forms = append(forms, line)
		if encode {
			forms = append(forms, escaped(line)...)
		}
	}
	return forms
}

// isStructure recognises the lines that every PEM, YAML or JSON document has, and that messages quote.
func isStructure(line string) bool {
	return len(line) < shortest || strings.HasPrefix(line, "-----") && strings.HasSuffix(line, "-----") ||
		strings.HasSuffix(line, ":") || strings.HasSuffix(line, ": {") || strings.HasSuffix(line, ": [")
}

var withoutHTMLEscapes = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// afterEcho is what the echo of dash and zsh makes of backslashes.
var afterEcho = strings.NewReplacer(`\\`, `\`, `\a`, "\a", `\b`, "\b", `\e`, "\x1b", `\f`, "\f", `\n`, "\n", `\r`, "\r",
	`\t`, "\t", `\v`, "\v")

// escaped returns text as it appears between the quotes of a shell, JSON or Go, and in a URL.
func escaped(text string) []string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("-_.", r) }) {
		return nil
	}
	inGo, inJSON, inQuery := unquoted(strconv.Quote(text)), jsonEscaped(text), url.QueryEscape(text)
	plainJSON := withoutHTMLEscapes.Replace(inJSON)
	return []string{
		strings.ReplaceAll(text, "'", `'\''`),         // set -x in bash and zsh
		strings.ReplaceAll(text, "'", `'"'"'`),        // set -x in BusyBox, and Python's shlex
		backslashed(text, "\"$`\\"),                   // export -p
		backslashed(text, " !\"$&'()*,;<>?[\\]^`{|}"), // printf %q
		dollarQuoted(text), afterEcho.Replace(text),
		inGo, unquoted(strconv.QuoteToASCII(text)), unquoted(strconv.Quote(inGo)),
		inJSON, jsonEscaped(inJSON), plainJSON, asciiJSON(plainJSON), strings.ReplaceAll(plainJSON, "/", `\/`),
		inQuery, strings.ReplaceAll(inQuery, "+", "%20"), url.PathEscape(text), url.User(text).String(),
		(&url.URL{Path: text}).EscapedPath(),
	}
}

func isAlphanumeric(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }

func jsonEscaped(text string) string {
	data, _ := json.Marshal(text) // a string always encodes
	return unquoted(string(data))
}

// asciiJSON escapes what is not ASCII, as Python's json does.
func asciiJSON(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			out.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func backslashed(text, special string) string {
	var out strings.Builder
	for _, b := range []byte(text) {
		if strings.IndexByte(special, b) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(b)
	}
	return out.String()
}

// dollarQuoted is the inside of $'...', which bash uses for what its locale cannot print.
func dollarQuoted(text string) string {
	const special, names = "\a\b\x1b\f\n\r\t\v\\'", `abEfnrtv\'`
	var out strings.Builder
	for _, b := range []byte(text) {
		switch i := strings.IndexByte(special, b); {
		case i >= 0:
			out.WriteString(`\` + names[i:i+1])
		case b < ' ' || b > '~':
			fmt.Fprintf(&out, `\%03o`, b)
		default:
			out.WriteByte(b)
		}
	}
	return out.String()
}

// inBase64 returns text encoded alone, as part of a longer text such as user:password, and wrapped into lines.
func inBase64(text string) []string {
	whole := base64.StdEncoding.EncodeToString([]byte(text))
	forms := []string{whole}
	for offset := range 3 {
		data := append(make([]byte, offset, offset+len(text)), text...)
		// A character holds six bits. Those at either end also hold bits of the neighbours, and are left out.
		from, to := (offset*8+5)/6, len(data)*8/6
		forms = append(forms,
			base64.RawStdEncoding.EncodeToString(data)[from:to], base64.RawURLEncoding.EncodeToString(data)[from:to])
	}
	certain := whole[:len(text)*8/6]
	for _, width := range []int{64, 76} { // of openssl, and of base64
		for at := 0; len(whole) > width && at < len(certain); at += width {
			forms = append(forms, certain[at:min(at+width, len(certain))])
		}
	}
	return forms
}
