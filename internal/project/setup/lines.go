package setup

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

const (
	addedMark  = " added by unwilt"
	beforeMark = " before unwilt: "

	yamlComment, jsonComment = "#", "//"
)

// checkBreaks refuses a text whose lines YAML or a dev-container tool would count otherwise than this package does.
func checkBreaks(text string) error {
	if strings.ContainsAny(strings.ReplaceAll(text, "\r\n", ""), "\r\u0085\u2028\u2029") {
		return errors.New("it has a line break other than LF or CRLF")
	}
	return nil
}

func yamlIn(text string) ([]*yaml.Node, error) {
	if err := checkBreaks(text); err != nil {
		return nil, err
	}
	return textfile.YAMLDocuments([]byte(text))
}

// lines is a text, each line with its own ending. Their numbers start at 1.
type lines struct {
	all     []string
	comment string
}

func linesOf(text, comment string) *lines {
	return &lines{slices.Collect(strings.Lines(text)), comment}
}

func (l *lines) String() string { return strings.Join(l.all, "") }

// text returns a line without its ending.
func (l *lines) text(number int) string { return strings.TrimRight(l.all[number-1], "\r\n") }

func (l *lines) newline() string {
	if len(l.all) > 0 && strings.HasSuffix(l.all[0], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }

// add puts a new line before the one of this number.
func (l *lines) add(number int, text string) {
	l.all = slices.Insert(l.all, number-1, text+" "+l.comment+addedMark+l.newline())
}

// addAfter puts a new line after the one of this number. The last line may have no ending, and must keep its bytes, so
// it then moves into a comment at the end.
func (l *lines) addAfter(number int, text string) {
	if !strings.HasSuffix(l.all[number-1], "\n") {
		l.replace(number, l.text(number))
	}
	l.add(number+1, text)
}

// replace gives a line another text, and keeps the user's own in a comment after it.
func (l *lines) replace(number int, text string) {
	old := l.all[number-1]
	if strings.HasSuffix(l.text(number), l.comment+addedMark) { // it is unwilt's already, and text has the mark
		l.all[number-1] = text + l.newline()
		return
	}
	indent := indentOf(old)
	l.all[number-1] = indent + l.comment + beforeMark + old[len(indent):]
	l.add(number, text)
}

// cutAddedMark returns a line without its mark, and whether it has one.
func cutAddedMark(line string) (text string, added bool) {
	bare := strings.TrimRight(line, " \t\r\n")
	if text, added = strings.CutSuffix(bare, " "+yamlComment+addedMark); added {
		return text, true
	}
	return strings.CutSuffix(bare, " "+jsonComment+addedMark)
}

// cutBeforeMark returns the line that a comment keeps, and whether it is such a comment.
func cutBeforeMark(line string) (old string, replaced bool) {
	indent := indentOf(line)
	if old, replaced = strings.CutPrefix(line[len(indent):], yamlComment+beforeMark); !replaced {
		old, replaced = strings.CutPrefix(line[len(indent):], jsonComment+beforeMark)
	}
	return indent + old, replaced
}

// withoutEdits drops the lines that were added, and brings back those that were replaced.
func withoutEdits(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if _, added := cutAddedMark(line); !added {
			old, _ := cutBeforeMark(line)
			kept.WriteString(old)
		}
	}
	return kept.String()
}
