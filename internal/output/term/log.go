package term

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// logHandler writes log records as lines for people.
type logHandler struct {
	p     Printer
	attrs []slog.Attr
}

// NewLogHandler returns a handler that writes through p.
func NewLogHandler(p Printer) slog.Handler { return logHandler{p: p} }

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h logHandler) Handle(_ context.Context, r slog.Record) error {
	severity := report.Info
	if r.Level >= slog.LevelError {
		severity = report.Error
	} else if r.Level >= slog.LevelWarn {
		severity = report.Warning
	}
	spans := []Span{{Dim, r.Time.Local().Format(time.DateTime) + " "}, mark(severity), {Text: r.Message}}
	for _, attr := range slices.AppendSeq(slices.Clone(h.attrs), r.Attrs) {
		spans = append(spans, Span{Dim, " " + attr.Key + "=" + attr.Value.Resolve().String()})
	}
	h.p.Line(spans...)
	return nil
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.p, slices.Concat(h.attrs, attrs)}
}

func (h logHandler) WithGroup(string) slog.Handler { return h }
