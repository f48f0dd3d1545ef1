package terraform

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// maxLayers bounds base64 inside base64. An ECR password in an encoded dockerconfigjson is under two.
const maxLayers = 4

// eachLayer calls visit with text, and with each text that is encoded in it.
func eachLayer(text string, layers int, visit func(string)) {
	visit(text)
	if layers == 0 {
		return
	}
	for run := range base64Runs(text) {
		eachLayer(run.decoded, layers-1, visit)
	}
}

// base64Runs yields the parts of text that are other text in base64.
func base64Runs(text string) iter.Seq[match] {
	return func(yield func(match) bool) {
		for start := 0; start < len(text); start++ {
			if text[start] == '\\' {
				start += escapeLength(text[start:]) - 1
				continue
			}
			end := base64End(text, start)
			// What follows a dot is a part of a JWT, which is signed as it is.
			if end > start && (start == 0 || text[start-1] != '.') {
				if decoded := decodeText(text[start:end]); decoded != "" && !yield(match{start, end, decoded}) {
					return
				}
			}
			start = max(start, end-1)
		}
	}
}

func escapeLength(text string) int {
	if strings.HasPrefix(text, `\u`) {
		return len(`\u0000`)
	}
	return len(`\n`)
}

func base64End(text string, start int) int {
	end := start
	for end < len(text) && isBase64(text[end]) {
		end++
	}
	for end < len(text) && text[end] == '=' && (end-start)%4 != 0 {
		end++
	}
	return end
}

func isBase64(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '+' || c == '/'
}

// decodeText returns "" unless run is base64 of a text that is long enough to hold a token.
func decodeText(run string) string {
	const sample = 12 // nine bytes, by which to pass over words and binary data at little cost
	if len(run) < sample || len(run)%4 != 0 {
		return ""
	}
	var start [sample]byte
	n, err := base64.StdEncoding.Decode(start[:], []byte(run[:sample]))
	if err != nil || slices.ContainsFunc(start[:n], isBinary) {
		return ""
	}
	return unbase64(run)
}

func isBinary(c byte) bool { return c > '~' || c < ' ' && c != '\n' && c != '\r' && c != '\t' }

// stringsIn yields the strings of valid JSON, keys too, that are long enough to hold a token.
func stringsIn(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for start := strings.IndexByte(text, '"'); start >= 0; start = strings.IndexByte(text, '"') {
			end := closingQuote(text, start)
			quoted := text[start:end]
			text = text[end:]
			if len(quoted) >= minTokenLength+2 && !yield(unquote(quoted)) {
				return
			}
		}
	}
}

// closingQuote returns the index after the JSON string that opens at start.
func closingQuote(text string, start int) int {
	for end := start + 1; ; end++ {
		next := strings.IndexByte(text[end:], '"')
		if next < 0 {
			return len(text)
		}
		end += next
		if backslashes := end - len(strings.TrimRight(text[:end], `\`)); backslashes%2 == 0 {
			return end + 1
		}
	}
}

func unquote(quoted string) string {
	if strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	return gjson.Parse(quoted).Str
}

// escapings returns text as jsonencode and as urlencode write it.
func escapings(text string) []string {
	quoted, _ := json.Marshal(text) // cannot fail for a string
	return []string{string(quoted[1 : len(quoted)-1]), url.QueryEscape(text)}
}

// hashes returns what Terraform's hash functions give for text.
func hashes(text string) []string {
	data := []byte(text)
	byMD5, bySHA1, bySHA256, bySHA512 := md5.Sum(data), sha1.Sum(data), sha256.Sum256(data), sha512.Sum512(data)
	return []string{
		hex.EncodeToString(byMD5[:]), hex.EncodeToString(bySHA1[:]),
		hex.EncodeToString(bySHA256[:]), base64.StdEncoding.EncodeToString(bySHA256[:]),
		hex.EncodeToString(bySHA512[:]), base64.StdEncoding.EncodeToString(bySHA512[:]),
	}
}
