// Package timeline writes to the store in the background, so that a slow or broken store never holds up a
// repair. What cannot be written is kept, within a bound, and tried again.
package timeline

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/output/notify"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/store"
)

const (
	maxWaiting   = 5000
	writeTimeout = 15 * time.Second
)

// Writer appends to one project's store, which it opens when there is first something to write.
type Writer struct {
	// written is called after each write, and when writing starts to fail.
	written func()
	open    func() (*store.Store, error)

	mu sync.Mutex
	// idle is signalled when writing becomes false.
	idle    *sync.Cond
	store   *store.Store
	events  []report.Event
	lives   []report.Life
	hooks   []config.Webhook
	known   map[string]report.Life
	writing bool
	err     error

	// registered is the webhooks that have a cursor; only the writing goroutine uses it.
	registered string
}

// NewWriter returns a writer for the store at path.
func NewWriter(path string, written func()) *Writer {
	w := &Writer{written: written, known: map[string]report.Life{}}
	w.idle = sync.NewCond(&w.mu)
	w.open = sync.OnceValues(func() (*store.Store, error) {
		s, err := store.Open(path)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.store, w.err = s, err
		return s, err
	})
	return w
}

// Store opens the store now. It returns nil if that fails; Problem says why.
func (w *Writer) Store() *store.Store {
	s, _ := w.open()
	return s
}

// Append queues events.
func (w *Writer) Append(events ...report.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, events...)
	w.events = w.events[max(0, len(w.events)-maxWaiting):]
	w.start()
}

// Track queues those of the lives that have changed, and notes the webhooks that must see the next events.
func (w *Writer) Track(lives []report.Life, hooks []config.Webhook) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hooks = hooks
	for _, life := range lives {
		if was := w.known[life.Subject]; was.Fingerprint != life.Fingerprint || !was.Until.Equal(life.Until) {
			w.known[life.Subject] = life
			w.lives = append(w.lives[max(0, len(w.lives)-maxWaiting):], life)
		}
	}
}

// start begins a write if there is something to write. The caller holds the mutex.
func (w *Writer) start() {
	if !w.writing && len(w.events)+len(w.lives) > 0 {
		w.writing = true
		go w.drain()
	}
}

func (w *Writer) drain() {
	defer w.idle.Broadcast()
	for {
		w.mu.Lock()
		events, lives, hooks := w.events, w.lives, w.hooks
		w.events, w.lives = nil, nil
		if w.writing = len(events)+len(lives) > 0; !w.writing {
			w.mu.Unlock()
			return
		}
		wasFailing := w.err != nil
		w.mu.Unlock()

		err := w.write(events, lives, hooks)
		w.mu.Lock()
		if w.err = err; err != nil {
			w.events, w.lives, w.writing = append(events, w.events...), append(lives, w.lives...), false
		}
		w.mu.Unlock()
		if err == nil || !wasFailing {
			w.written()
		}
		if err != nil {
			return // the next Append tries again
		}
	}
}

func (w *Writer) write(events []report.Event, lives []report.Life, hooks []config.Webhook) error {
	s, err := w.open()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if names := fmt.Sprint(hooks); len(hooks) > 0 && names != w.registered {
		if err := notify.Register(ctx, s, hooks); err != nil {
			return err
		}
		w.registered = names
	}
	if len(lives) > 0 {
		if err := s.PutLives(ctx, lives...); err != nil {
			return err
		}
	}
	if len(events) == 0 {
		return nil
	}
	return s.Append(ctx, events...)
}

// Problem returns why the last write failed, and where a corrupt store was moved; either may be empty.
func (w *Writer) Problem() (setAside string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.store != nil {
		setAside = w.store.SetAside()
	}
	return setAside, w.err
}

// Flush waits until what is queued has been written, or has failed.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.start(); w.writing; {
		w.idle.Wait()
	}
}

// Close flushes and closes the store. Nothing may be appended afterwards.
func (w *Writer) Close() {
	w.Flush()
	if w.store != nil {
		_ = w.store.Close() // every write is already committed
	}
}
