package term

import "github.com/unwilt/unwilt/internal/report"

// Short writes one brief line, for a shell prompt.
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
	p.Line(spans...)
}
