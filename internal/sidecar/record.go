package sidecar

import (
	"cmp"
	"context"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/observe"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/sidecar/loop"
)

// This file is the requests that start no job: they change the pause, or what is remembered.

// SetPause stops background repairs, or with nil restarts them. It holds across restarts of the service.
func (c Client) SetPause(ctx context.Context, wanted *report.Pause) error {
	_, err := pauseOp.call(ctx, c, wanted)
	return err
}

var pauseOp = operation[*report.Pause, none]{name: "pause", run: servePause}

func servePause(ctx context.Context, s *session, wanted *report.Pause) (none, error) {
	return none{}, s.setPause(ctx, wanted)
}

func (o *owner) setPause(ctx context.Context, wanted *report.Pause) (err error) {
	if stopped := o.loop.Do(func(l *loop.Loop) { err = l.SetPause(wanted) }); stopped != nil {
		return stopped
	}
	o.catchUp(ctx)
	if o.service != nil {
		return nil // unsaved, it still holds, and a finding says so
	}
	return err
}

// catchUp returns once the service's report and the timeline show all that has been recorded.
func (o *owner) catchUp(ctx context.Context) {
	if o.service != nil {
		_, _ = o.loop.Ask(ctx, o.service.view, loop.Request{Until: loop.NextPass}) // a pass that fails is published too
	}
	o.journal.Flush()
}

// found is what a command has found out for itself, or been told by the person.
type found struct {
	Answered *action.Answered `json:"answered,omitempty"`
	Stopped  *action.Stopped  `json:"stopped,omitempty"`
	Allowed  *action.Allowed  `json:"allowed,omitempty"`
	Event    *report.Event    `json:"event,omitempty"`
}

func (c Client) record(ctx context.Context, f found) error {
	_, err := recordOp.call(ctx, c, f)
	return err
}

var recordOp = operation[found, none]{name: "record", run: serveRecord}

func serveRecord(ctx context.Context, s *session, f found) (none, error) {
	var facts []action.Fact
	if f.Answered != nil {
		facts = append(facts, *f.Answered)
	}
	if f.Stopped != nil {
		facts = append(facts, *f.Stopped)
	}
	if f.Allowed != nil {
		facts = append(facts, *f.Allowed)
	}
	if f.Event == nil {
		return none{}, s.record(facts)
	}
	if s.service == nil { // only a pass learns of the webhooks that must see the event
		offline := loop.ViewOptions{Options: observe.Options{Offline: true}}
		_, _ = s.ask(ctx, offline, loop.Request{Until: loop.NextPass}) // the event is kept all the same
	}
	if err := s.record(facts, *f.Event); err != nil {
		return none{}, err
	}
	s.catchUp(ctx)
	var unsaved error
	err := s.loop.Do(func(l *loop.Loop) { unsaved = l.Unsaved() })
	return none{}, cmp.Or(err, unsaved)
}
