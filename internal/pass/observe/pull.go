package observe

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Pulls leave one run of the budget free, so that a backend which hangs holds up no renewal.
const parallelPulls = statedir.MaxRuns - 1

// puller runs `state pull` in the background and keeps the results, in memory only.
type puller struct {
	ctx     context.Context
	wake    func()
	now     func() time.Time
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

// follow starts those of a snapshot's pulls that are due.
func (p *puller) follow(d draft) {
	// Garden may have applied just before it wrote its cache.
	var newerThan time.Time
	for _, c := range d.Caches {
		if c.Provider == snapshot.TerraformProvider && !c.Ours() && c.SeenAt.After(newerThan) {
			newerThan = c.SeenAt
		}
	}
	for _, wanted := range d.Pulls {
		r := wanted.Root
		// The result may have come in since attach; the pass that it wakes will show it.
		d.Pending = d.Pending || r.AsOf.IsZero() && r.Failure == nil
		var interval time.Duration
		if wanted.KeepCurrent && r.Shared() { // an encrypted file says by itself when it has changed
			interval = d.Config.Pulls()
		}
		if !d.Offline {
			d.LookAgain(p.startIfDue(d, r, newerThan, interval))
		}
	}
}

// due returns when to pull again, or zero for never. An interval of 0 means no regular pulls.
func (last *pull) due(r *snapshot.Root, newerThan time.Time, interval time.Duration, now time.Time) time.Time {
	outdated := last.startedAt.Before(newerThan) || last.startedAt.Before(last.expiredAt)
	switch {
	case last.startedAt.IsZero() || outdated || last.code != r.Code.Digest:
		return now
	case last.err != nil:
		return last.retryAt
	case interval > 0:
		return last.startedAt.Round(0).Add(interval) // by the wall clock, which goes on during sleep
	default:
		return time.Time{}
	}
}

// startIfDue returns when the root's next pull will be, if that is later.
func (p *puller) startIfDue(d draft, r *snapshot.Root, newerThan time.Time, interval time.Duration) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.of(r.Key())
	switch next := last.due(r, newerThan, interval, d.Time); {
	case last.running || p.active >= parallelPulls || p.ctx.Err() != nil:
		return time.Time{}
	case next.IsZero() || next.After(d.Time):
		return next
	}
	last.running, last.startedAt, last.code = true, p.now(), r.Code.Digest
	p.active++
	runner, root := d.project.Terraform(d.Config, d.Filter), r.Root
	p.running.Go(func() {
		_ = p.fetch(p.ctx, runner, root) // the next snapshot shows a failure
		p.mu.Lock()
		last.running = false
		p.active--
		p.mu.Unlock()
		p.wake()
	})
	return time.Time{}
}

// fetch pulls a state now and records the result.
func (p *puller) fetch(ctx context.Context, runner terraform.Runner, root terraform.Root) error {
	start := p.now()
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
		last.retryAt = p.now().Add(memory.Backoff(last.failures + 1))
	default:
		last.state, last.asOf, last.err, last.failures = state, start, nil, 0
	}
	return err
}

func (p *puller) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, last := range p.pulls {
		last.expiredAt = p.now()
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
