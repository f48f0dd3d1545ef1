package observe

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// frequency says how often a state is pulled when nothing hints at a change.
type frequency int

const (
	once frequency = iota
	keepCurrent
)

func keepCurrentIf(condition bool) frequency {
	if condition {
		return keepCurrent
	}
	return once
}

// A pull takes some 80 MB, and a project may have dozens of roots.
const parallelPulls = 4

// puller runs `state pull` in the background and keeps the results, in memory only.
type puller struct {
	ctx     context.Context
	wake    func()
	running sync.WaitGroup

	mu     sync.Mutex
	pulls  map[string]*pull
	active int
}

type pull struct {
	state *terraform.State
	// asOf is when the pull that gave state began.
	asOf time.Time
	// startedAt, code and err describe the last try.
	startedAt time.Time
	code      secret.Fingerprint
	err       error
	failures  int
	retryAt   time.Time
	// expiredAt is the last hint that the state has changed.
	expiredAt time.Time
	running   bool
}

type request struct {
	root   *snapshot.Root
	runner terraform.Runner
	// after is a moment that the result must be newer than; interval is 0 for no regular pulls.
	after    time.Time
	interval time.Duration
}

// of returns a root's record. The caller holds the mutex.
func (p *puller) of(key string) *pull {
	if p.pulls[key] == nil {
		p.pulls[key] = &pull{}
	}
	return p.pulls[key]
}

// attach gives r the last result.
func (p *puller) attach(r *snapshot.Root) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.of(r.Key())
	r.State, r.AsOf, r.Failure = last.state, last.asOf, last.err
	r.Unread = last.err != nil || last.asOf.IsZero() || last.asOf.Before(last.expiredAt)
}

// want starts a pull if one is due. It returns when the next will be, and whether there is no result yet.
func (p *puller) want(req request, now time.Time) (next time.Time, first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.of(req.root.Key())
	// The result may have come in since attach; the pass that it wakes will show it.
	first = req.root.AsOf.IsZero() && req.root.Failure == nil
	switch {
	case last.startedAt.IsZero() || last.startedAt.Before(req.after) || last.startedAt.Before(last.expiredAt) || last.code != req.root.Code.Digest:
		next = now
	case last.err != nil:
		next = last.retryAt
	case req.interval > 0:
		next = last.startedAt.Round(0).Add(req.interval) // by the wall clock, which goes on during sleep
	}
	switch {
	case last.running || p.active >= parallelPulls || p.ctx.Err() != nil:
		return time.Time{}, first
	case next.IsZero() || next.After(now):
		return next, first
	}
	last.running, last.startedAt, last.code = true, time.Now(), req.root.Code.Digest
	p.active++
	root := req.root.Root
	p.running.Go(func() {
		_ = p.fetch(p.ctx, req.runner, root) // the next snapshot shows a failure
		p.mu.Lock()
		last.running = false
		p.active--
		p.mu.Unlock()
		p.wake()
	})
	return time.Time{}, first
}

// fetch pulls a state now and records the result.
func (p *puller) fetch(ctx context.Context, runner terraform.Runner, root terraform.Root) error {
	start := time.Now()
	state, err := runner.Pull(ctx, root)
	if errors.Is(err, terraform.ErrEmpty) || errors.Is(err, terraform.ErrNoWorkspace) {
		err = nil // nothing has been applied yet
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.of(root.Key())
	switch {
	case start.Before(last.asOf): // a later pull has overtaken this one
	case err != nil:
		last.err = err
		last.failures++
		last.retryAt = time.Now().Add(memory.Backoff(last.failures + 1))
	default:
		last.state, last.asOf, last.err, last.failures = state, start, nil, 0
	}
	return err
}

// Reread pulls r's state now, for a repair that must not go by an old one. A local state needs no such call.
func (o *Observer) Reread(ctx context.Context, runner terraform.Runner, r *snapshot.Root) error {
	if !r.Pulled {
		return nil
	}
	return o.puller.fetch(ctx, runner, r.Root)
}

func (p *puller) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, last := range p.pulls {
		last.expiredAt = time.Now()
	}
}

func (p *puller) expireBefore(key string, t time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := p.of(key); t.After(last.expiredAt) {
		last.expiredAt = t
	}
}

func (p *puller) working() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.active > 0
}
