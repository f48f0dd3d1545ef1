package sidecar

import (
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/pause"
	"github.com/unwilt/unwilt/internal/project"
)

// recorder is a process's one way into memory. Changes that wait together are saved in one write, so that the cost
// of many jobs grows with their number, and not with its square.
type recorder struct {
	store     *memory.Store
	now       func() time.Time
	carryOver func()

	// saving is held from taking the queue until it is saved.
	saving sync.Mutex

	mu    sync.Mutex
	queue []func(*memory.Memory)
}

func newRecorder(p *project.Project, paused *pause.Store) *recorder {
	return &recorder{store: memory.Open(p.State.Memory()), now: p.Now, carryOver: sync.OnceFunc(paused.CarryOver)}
}

// later queues a change for the next save. Like any change, it may be called twice.
func (r *recorder) later(change func(*memory.Memory)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = append(r.queue, change)
}

// commit returns once a change is saved.
func (r *recorder) commit(change func(*memory.Memory)) {
	r.later(change)
	r.flush()
}

// facts saves what an action has done or found.
func (r *recorder) facts(facts ...action.Fact) {
	now := r.now()
	r.commit(func(m *memory.Memory) { learn.Facts(m, now, facts...) })
}

// flush saves the queue, and returns the result; nil if there was nothing to save.
func (r *recorder) flush() *memory.Memory {
	r.saving.Lock()
	defer r.saving.Unlock()
	return r.save()
}

// update saves a change, and returns the result.
func (r *recorder) update(change func(*memory.Memory)) *memory.Memory {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.later(change)
	return r.save()
}

// current returns a copy of memory, with all that was queued.
func (r *recorder) current() *memory.Memory {
	if m := r.flush(); m != nil {
		return m
	}
	return r.store.Read()
}

func (r *recorder) save() *memory.Memory {
	r.mu.Lock()
	changes := r.queue
	r.queue = nil
	r.mu.Unlock()
	if len(changes) == 0 {
		return nil
	}
	r.carryOver()
	return r.store.Update(func(m *memory.Memory) {
		for _, change := range changes {
			change(m)
		}
	})
}
