package learn

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// longestShown keeps certificates and whole documents off the timeline.
const longestShown = 200

func (l *lesson) root(r *snapshot.Root) {
	record, known := l.m.Roots[r.Key()]
	if l.s.Time.Before(record.Since) {
		return // another process has seen a later version
	}
	if record.Code != r.Code.Digest {
		changedAt, what := r.Code.WrittenAt, l.s.Paths.Show(r.Code.Newest)+" changed."
		if known && !changedAt.After(record.Since) {
			// A file was removed, or one came with an old time.
			changedAt, what = l.s.Time, "The Terraform code or variables of "+r.Title()+" changed."
		}
		if known && r.Active {
			l.note(report.Event{Type: report.CodeChanged, Subject: r.Name, Message: what})
		}
		record.Code, record.CodeChangedAt, record.Since = r.Code.Digest, changedAt, l.s.Time
	}
	if r.Known() {
		l.outputs(r, &record)
	}
	l.m.Roots[r.Key()] = record
}

func (l *lesson) outputs(r *snapshot.Root, record *memory.Root) {
	known := record.Outputs != nil
	if !known {
		record.Outputs = map[string]memory.Output{}
	}
	secrets := sync.OnceValue(l.s.Secrets)
	names := slices.AppendSeq(r.State.Outputs.Names(), maps.Keys(record.Outputs))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		output, fingerprint := record.Outputs[name], r.State.Outputs[name].Fingerprint()
		changed := output.Now.Fingerprint != fingerprint
		if changed {
			output = memory.Output{Before: output.Now, Now: memory.Value{Fingerprint: fingerprint, Shown: shown(r, name, secrets)}}
			record.Since = l.s.Time
		}
		if r.State.Sensitive[name] { // it may have become so only now
			output.Now.Shown, output.Before.Shown = string(fingerprint), string(output.Before.Fingerprint)
		}
		verb := "changed"
		record.Outputs[name] = output
		if fingerprint == "" {
			verb = "was removed"
			delete(record.Outputs, name)
		} else if output.Before.Fingerprint == "" {
			verb = "was added"
		}
		if changed && known {
			l.note(report.Event{
				Type: report.OutputChanged, Subject: r.OutputID(name), Before: output.Before.Shown, After: output.Now.Shown,
				Message: fmt.Sprintf("Output %s %s in %s.", name, verb, r.Where),
			})
		}
	}
}

// shown returns an output's value, or its fingerprint if it is, or looks like, or contains a secret.
// Terraform's own mark is not enough: many providers do not set it on a token.
func shown(r *snapshot.Root, name string, secrets func() []secret.Value) string {
	value := r.State.Outputs[name]
	text := value
	if plain, ok := r.State.Outputs.Text(name); ok && !plain.Empty() {
		text = plain
	}
	if r.State.Sensitive[name] || secret.IsName(name) || len(text.Reveal()) > longestShown || secret.Redact(text.Reveal(), secrets()...) != text.Reveal() {
		return value.String()
	}
	return text.Reveal()
}
