package loop

import (
	"context"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/project"
)

// shortestGap bounds the service's work if files, or a fault, call for one pass after another.
const shortestGap = 5 * time.Millisecond

// Runner runs a loop on a goroutine of its own, and its work on others. It is safe for concurrent use.
type Runner struct {
	loop    *Loop
	inbox   chan message
	changed chan struct{}
	stopped chan struct{}
	// These belong to the loop's goroutine. working counts what Go has started, and idlers wait for no repair to run.
	working int
	idlers  []chan struct{}
}

// message is a function for the loop. saved, unless nil, is closed once it has run and memory is saved.
type message struct {
	run   func()
	saved chan struct{}
}

// NewRunner returns one whose Run must be called. It is the loop's driver, whatever the options say.
func NewRunner(ctx context.Context, p *project.Project, options Options) *Runner {
	r := &Runner{inbox: make(chan message), changed: make(chan struct{}, 1), stopped: make(chan struct{})}
	options.Driver = r
	r.loop = New(ctx, p, options)
	return r
}

// Run runs the loop until ctx ends or owns fails, and then until the work under way has ended. owns is asked before
// anything is written, because nothing may be written into a state folder that has been deleted.
func (r *Runner) Run(ctx context.Context, owns func() error) (err error) {
	defer close(r.stopped)
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var restUntil time.Time
	for err == nil && ctx.Err() == nil {
		var batch []message
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-r.changed:
			r.loop.Changed()
		case first := <-r.inbox:
			batch = r.gather(first)
		}
		if err = owns(); err != nil {
			r.loop.memory.Detach()
		}
		r.handle(batch)
		if rest := time.Until(restUntil); rest > 0 {
			timer.Reset(rest)
		} else if err == nil && ctx.Err() == nil {
			restUntil = r.turn(timer)
		}
	}
	r.loop.Stop()
	for r.working > 0 {
		r.handle(r.gather(<-r.inbox))
	}
	r.loop.memory.Save()
	return err
}

// turn sets the timer for the next, and returns the time before which there is to be none.
func (r *Runner) turn(timer *time.Timer) (restUntil time.Time) {
	before := r.loop.count
	if next := r.loop.Turn(); next.IsZero() {
		timer.Stop()
	} else {
		timer.Reset(next.Sub(r.loop.project.Now()))
	}
	if !r.loop.Repairing() {
		for _, idler := range r.idlers {
			close(idler)
		}
		r.idlers = nil
	}
	if r.loop.service == nil || r.loop.count == before {
		return time.Time{}
	}
	return time.Now().Add(shortestGap)
}

// gather returns first with the messages that wait behind it.
func (r *Runner) gather(first message) []message {
	for batch := []message{first}; ; {
		select {
		case m := <-r.inbox:
			batch = append(batch, m)
		default:
			return batch
		}
	}
}

func (r *Runner) handle(batch []message) {
	for _, m := range batch {
		m.run()
	}
	r.loop.Save()
	for _, m := range batch {
		if m.saved != nil {
			close(m.saved)
		}
	}
}

// Go is the Driver's.
func (r *Runner) Go(_ string, work func() func()) {
	r.working++
	go func() {
		then := work()
		r.inbox <- message{run: func() {
			r.working--
			then()
		}}
	}()
}

// Call is the Driver's. The loop outlives the work that calls it.
func (r *Runner) Call(f func()) { _ = r.Do(func(*Loop) { f() }) }

// Do has the loop run f and save memory, or returns ErrStopped.
func (r *Runner) Do(f func(*Loop)) error {
	m := message{run: func() { f(r.loop) }, saved: make(chan struct{})}
	select {
	case r.inbox <- m:
		<-m.saved
		return nil
	case <-r.stopped:
		return ErrStopped
	}
}

// Changed calls for a pass, and does not wait.
func (r *Runner) Changed() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Memory returns what is remembered now.
func (r *Runner) Memory() *memory.Memory { return r.loop.memory.Current() }

// Open adds a view, which must be closed.
func (r *Runner) Open(p *project.Project, options ViewOptions) (v *View, err error) {
	err = r.Do(func(l *Loop) { v = l.Open(p, options) })
	return v, err
}

// Close ends a view.
func (r *Runner) Close(v *View) { _ = r.Do(func(l *Loop) { l.Close(v) }) } // a stopped loop has closed it

// Ask posts a request, and waits for the answer.
func (r *Runner) Ask(ctx context.Context, v *View, request Request) (Answer, error) {
	type reply struct {
		answer Answer
		err    error
	}
	replies := make(chan reply, 1)
	var withdraw func()
	err := r.Do(func(l *Loop) {
		withdraw = l.Post(v, request, func(answer Answer, err error) { replies <- reply{answer, err} })
	})
	if err != nil {
		return Answer{}, err
	}
	select {
	case got := <-replies:
		return got.answer, got.err
	case <-ctx.Done():
		_ = r.Do(func(*Loop) { withdraw() }) // a stopped loop has no requests
		return Answer{}, ctx.Err()
	}
}

// AwaitRepairs returns once no repair is under way, or ctx has ended.
func (r *Runner) AwaitRepairs(ctx context.Context) {
	idle := make(chan struct{})
	if r.Do(func(*Loop) { r.idlers = append(r.idlers, idle) }) == nil {
		select {
		case <-idle:
		case <-r.stopped:
		case <-ctx.Done():
		}
	}
}
