package terraform

import (
	"fmt"
	"hash/crc32"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// This file finds a token in a file that Terraform has rendered. After one renewal that token is in no state, so it is
// known by its place: the same key of the same JSON, or the same start of a line.

// part is an attribute that comes with a source's token, in one of its forms.
type part struct {
	attribute string
	form      int
}

// The first of the forms; the hashes follow.
const (
	plainForm = iota
	jsonForm
	urlForm
)

func formsOf(text string) []string {
	return slices.Concat([]string{text}, escapings(text), hashes(text))
}

// mark stands for a part in a template.
func (p part) mark() string {
	return fmt.Sprintf("unwilt-part-%08x-%d", crc32.ChecksumIEEE([]byte(p.attribute)), p.form)
}

// eachPart calls visit with every form of all that comes with the token, the plainest last.
func (s *Source) eachPart(attributes secret.Value, visit func(p part, text string)) {
	for _, a := range attributesIn(gjson.Parse(attributes.Reveal()), mayNestToken, everyString) {
		if s.comesWithToken(a) && !isArgument(a.path) && len(a.text) >= minTokenLength {
			for form, text := range slices.Backward(formsOf(a.text)) {
				visit(part{a.key(), form}, text)
			}
		}
	}
}

// parts returns those that state has, by their text.
func (s *Source) parts() map[string]part {
	parts := map[string]part{}
	s.eachPart(s.attributes, func(p part, text string) {
		if other, taken := parts[text]; !taken || other.attribute != s.ownKey() || p.attribute == s.ownKey() {
			parts[text] = p
		}
	})
	return parts
}

func (s *Source) ownKey() string { return attribute{path: s.path}.key() }

// Held is what a file has of a source's token.
type Held struct {
	// Token is empty if the file has none.
	Token secret.Value
	// Unedited says that the file differs from what Terraform rendered in nothing but such parts.
	Unedited bool

	source *Source
	// parts are those in the file, by their text.
	parts map[string]part
}

// Digest stands for all that In goes by.
func (h *Holder) Digest() secret.Fingerprint {
	return secret.Digest(h.File, h.template.Reveal(), h.Source.attributes.Reveal())
}

// In returns what the holder's file has now.
func (h *Holder) In(content string) Held {
	marks := map[string]part{}
	h.Source.eachPart(h.Source.attributes, func(p part, _ string) { marks[p.mark()] = p })
	l := locator{marks: newFinder(marks), found: map[string]part{}}
	l.text(h.template.Reveal(), content, maxLayers)
	held := Held{source: h.Source, parts: h.Source.parts()}
	for text, p := range l.found {
		token := plainOf(text, p.form)
		switch {
		case p.attribute != h.Source.ownKey() || p.form > urlForm:
		case !isLike(token, h.Token.Reveal()):
			continue // the person's own
		case held.Token.Empty() || token < held.Token.Reveal():
			held.Token = secret.New(strings.Clone(token))
		}
		held.parts[strings.Clone(text)] = p
	}
	states := newFinder(map[string]bool{h.Token.Reveal(): true})
	if len(states.matches(content, maxLayers)) > 0 {
		held.Token = h.Token
	}
	held.Unedited = newFinder(held.parts).replace(content, part.mark) == h.template.Reveal()
	return held
}

func plainOf(text string, form int) string {
	switch form {
	case jsonForm:
		return unquote(`"` + text + `"`)
	case urlForm:
		plain, _ := url.QueryUnescape(text) // what is not escaped so is no token
		return plain
	default:
		return text
	}
}

// isLike reports whether a text could be another token from the source of this one.
func isLike(text, token string) bool {
	a, b := inspect(text), inspect(token)
	if a.Kind != b.Kind || a.Issuer != b.Issuer || a.Ends() != b.Ends() || len(text) < minTokenLength {
		return false
	}
	return a.Kind != report.Opaque || a.Ends() || max(len(text), len(token))*9 <= min(len(text), len(token))*10
}

// Renewed returns the file's content with what has been minted in the place of the old parts.
func (h Held) Renewed(content string, m Minted) string {
	fresh := map[part]string{}
	h.source.eachPart(m.attributes, func(p part, text string) { fresh[p] = text })
	swaps := map[string]string{}
	for text, p := range h.parts {
		if fresh[p] != "" {
			swaps[text] = fresh[p]
		}
	}
	return newFinder(swaps).replace(content, func(text string) string { return text })
}

// locator lays a template over a text, and notes what stands in the places of its marks.
type locator struct {
	marks finder[part]
	found map[string]part
}

func (l locator) text(template, text string, layers int) {
	isObject := func(s string) bool {
		return document(strings.TrimSpace(s)).IsObject() && strings.TrimSpace(s)[0] == '{'
	}
	if layers > 0 && isObject(template) && isObject(text) {
		l.object(gjson.Parse(template), gjson.Parse(text), layers)
		return
	}
	templates, lines := strings.Split(template, "\n"), strings.Split(text, "\n")
	for i, line := range templates {
		matches := l.marks.matches(line, layers)
		if len(matches) == 0 {
			continue
		}
		// Where several lines start alike, the nth is the nth only while there are as many.
		start := line[:matches[0].start]
		if was, now := startingWith(templates, start), startingWith(lines, start); len(was) == len(now) {
			l.line(line, lines[now[slices.Index(was, i)]], matches, layers)
		}
	}
}

func startingWith(lines []string, start string) (indexes []int) {
	for i, line := range lines {
		if strings.HasPrefix(line, start) && strings.TrimSpace(line) != "" {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (l locator) object(template, value gjson.Result, layers int) {
	marked := map[string]string{}
	for path, leaf := range leaves(template, noString) {
		if len(l.marks.matches(leaf.Str, layers)) > 0 {
			marked[strings.Join(path, "\x00")] = leaf.Str
		}
	}
	for path, leaf := range leaves(value, noString) {
		if template, found := marked[strings.Join(path, "\x00")]; found {
			l.text(template, leaf.Str, layers-1)
		}
	}
}

// line takes each value up to the first character that cannot be part of it, or that follows it in the template.
func (l locator) line(template, rest string, matches []match, layers int) {
	done := 0
	for _, m := range matches {
		var same bool
		if rest, same = strings.CutPrefix(rest, template[done:m.start]); !same {
			return
		}
		length := strings.IndexAny(rest+"\n", " \t\r\n\"'"+template[m.end:min(m.end+1, len(template))])
		if value := rest[:length]; m.decoded == "" {
			l.found[value] = l.marks.values[template[m.start:m.end]]
		} else {
			l.text(m.decoded, unbase64(value), layers-1)
		}
		rest, done = rest[length:], m.end
	}
}
