package term

import (
	"fmt"
	"strings"

	"github.com/unwilt/unwilt/internal/report"
)

// Short writes one line, for a shell prompt: the verdict, and the cause and command of the finding that matters most.
func (p Printer) Short(r report.Report) {
	spans := []Span{{Green, "✓ "}, {Text: "ok"}}
	if counts, worst := tally(r); worst != report.Info {
		spans = []Span{mark(worst), {Text: counts}}
	} else if len(r.Unchecked) > 0 {
		spans = []Span{uncheckedMark, {Text: "unchecked"}}
	}
	if r.Pause != nil {
		spans = append(spans, Span{Text: " (paused)"})
	}
	if f, found := r.Headline(); found {
		spans = append(spans, Span{Text: ": " + f.Brief()})
	}
	p.Line(spans...)
}

// Problems writes one line for each finding, in the form in which editors read a compiler's errors.
func (p Printer) Problems(r report.Report, paths report.Paths) {
	for _, f := range r.Findings {
		file, line, message := f.File(), strings.TrimPrefix(f.Where, f.File()), f.Message+" "+f.Fix
		if line == "" {
			line = ":1"
		}
		if strings.Contains(file, "://") { // a Garden's address, which no editor can open
			file, message = ".", file+": "+message
		}
		p.Say(fmt.Sprintf("%s%s: %s: %s [%s]", paths.Abs(file), line, f.Severity, strings.TrimSpace(message), f.Code))
	}
}
