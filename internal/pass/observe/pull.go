package observe

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform"
)

// Pulls leave one run free, so that a backend which hangs holds up no renewal.
const parallelPulls = project.MaxRuns - 1

// order numbers the starts of pulls and the hints that a state has changed, in all observers.
var order atomic.Uint64

// Pull is one run of `state pull`. Whoever is given one runs it, and then has the observer take it.
type Pull struct {
	runner terraform.Runner
	root   terraform.Root
	now    func() time.Time
	// regular says that the observer asked for it, and not a repair.
	regular bool

	// number and ended are its start and its end in the order.
	number, ended uint64
	startedAt     time.Time
	state         *terraform.State
	err           error
}

// NewPull returns the pull of a root's state, or nil if that is read from a file.
func NewPull(p *project.Project, s *snapshot.Snapshot, r *snapshot.Root) *Pull {
	if r == nil || !r.Pulled {
		return nil
	}
	return &Pull{runner: p.Terraform(s.Config, s.Filter), root: r.Root, now: p.Now}
}

// Run runs Terraform. A nil pull does nothing.
func (p *Pull) Run(ctx context.Context) error {
	if p == nil {
		return nil
	}
	p.number, p.startedAt = order.Add(1), p.now()
	p.state, p.err = p.runner.Pull(ctx, p.root)
	p.ended = order.Add(1)
	if errors.Is(p.err, terraform.ErrEmpty) || errors.Is(p.err, terraform.ErrNoWorkspace) {
		p.err = nil // nothing has been applied yet
	}
	return p.err
}

// Confirms reports whether the state is known to be still the one that r has.
func (p *Pull) Confirms(r *snapshot.Root) bool {
	now := *r
	now.State = p.state
	return p.err == nil && now.Version() == r.Version()
}

func (p *Pull) sameLineage(other *Pull) bool {
	return p.state != nil && other.state != nil && p.state.Lineage == other.state.Lineage
}

// newer returns what two pulls that worked show together. That is the later one's state, unless they ran at once and
// the earlier has read a later serial.
func newer(a, b *Pull) *Pull {
	if a.number > b.number {
		a, b = b, a
	}
	if a.ended < b.number || !a.sameLineage(b) || a.state.Serial <= b.state.Serial {
		return b
	}
	both := *b
	both.state, both.ended = a.state, a.ended // a third pull is sure to have seen that state only if it began after a
	return &both
}

// puller keeps the results of pulls, in memory only, and knows which are due.
type puller struct {
	roots  map[string]*pulled
	active int
}

// pulled is what is known of one root's remote state.
type pulled struct {
	// good is the latest pull that worked, and heard that of other shells. Either may be nil.
	good, heard *Pull
	// askedAt, asked and code describe the last regular pull, and err the last of any kind.
	askedAt  time.Time
	asked    uint64
	code     secret.Fingerprint
	err      error
	failures int
	retryAt  time.Time
	// expired is the number of the last hint that the state has changed, and file an encrypted state's stamp.
	expired uint64
	file    stamp
	running bool
}

func (p *puller) of(key string) *pulled {
	if p.roots[key] == nil {
		p.roots[key] = &pulled{}
	}
	return p.roots[key]
}

// attach gives r the last result.
func (p *puller) attach(r *snapshot.Root) {
	last := p.of(r.Key())
	r.Failure, r.Unread = last.err, true
	if last.good != nil {
		r.State, r.AsOf = last.good.state, last.good.startedAt
		r.Unread = last.err != nil || last.good.number < last.expired
	} else {
		r.State, r.AsOf = nil, time.Time{}
	}
}

// due returns the pulls that are to start now, and when the next will be due. Those that are to be kept current are
// repeated at the interval.
func (p *puller) due(as *project.Project, s *snapshot.Snapshot, interval time.Duration) (due []*Pull, next time.Time) {
	// Garden may have applied just before it wrote its cache.
	var newerThan time.Time
	for _, c := range s.Caches {
		if c.Provider == snapshot.TerraformProvider && !c.Ours() && c.SeenAt.After(newerThan) {
			newerThan = c.SeenAt
		}
	}
	for _, wanted := range s.Pulls {
		r := wanted.Root
		last := p.of(r.Key())
		switch at := last.dueAt(wanted, newerThan, interval, s.Time); {
		case last.running || p.active >= parallelPulls || at.IsZero():
		case at.After(s.Time):
			next = credential.Sooner(next, at)
		default:
			last.running, last.askedAt, last.asked, last.code = true, as.Now(), order.Add(1), r.Code.Digest
			p.active++
			pull := NewPull(as, s, r)
			pull.regular = true
			due = append(due, pull)
		}
	}
	return due, next
}

// dueAt returns when to pull again, or zero for never.
func (last *pulled) dueAt(wanted snapshot.Pull, newerThan time.Time, interval time.Duration, now time.Time) time.Time {
	outdated := last.askedAt.Before(newerThan) || last.asked < last.expired
	switch {
	case last.asked == 0 || outdated || last.code != wanted.Root.Code.Digest:
		return now
	case last.err != nil:
		return last.retryAt
	case wanted.KeepCurrent && wanted.Root.Shared(): // an encrypted file says by itself when it has changed
		return last.askedAt.Round(0).Add(interval) // by the wall clock, which goes on during sleep
	default:
		return time.Time{}
	}
}

// Take records the result of a pull that this observer's project has run. It may be nil, or not have been run.
func (o *Observer) Take(pull *Pull) {
	if pull == nil || pull.number == 0 {
		return
	}
	last := o.puller.of(pull.root.Key())
	if pull.regular {
		last.running = false
		o.puller.active--
	}
	switch {
	case pull.err == nil:
		if last.good == nil || pull.number > last.good.number {
			last.err, last.failures = nil, 0
		}
		last.good = newer(cmp.Or(last.good, pull), pull)
		last.believeHeard()
	case last.good == nil || pull.number > last.good.number: // else a later pull has overtaken this one
		now := o.project.Now()
		last.err = pull.err
		last.failures++
		last.retryAt = now.Add(memory.Backoff(last.failures+1, now))
	}
}

// Overhear takes note of a pull that was run in another shell, and reports whether that changes the next snapshot.
func (o *Observer) Overhear(pull *Pull) bool {
	if pull == nil || pull.number == 0 || pull.err != nil {
		return false
	}
	last := o.puller.of(pull.root.Key())
	before := last.good
	last.heard = newer(cmp.Or(last.heard, pull), pull)
	last.believeHeard()
	return last.good != before
}

// Inherit takes over the states that an observer of a like shell has pulled, so that they are not pulled again before
// they are due.
func (o *Observer) Inherit(from *Observer) {
	for key, last := range from.puller.roots {
		if last.good != nil && last.err == nil {
			own := *last
			own.running, own.asked, own.askedAt = false, last.good.number, last.good.startedAt
			o.puller.roots[key] = &own
		}
	}
}

// believeHeard goes by the lineage, since another shell may have reached another backend.
func (last *pulled) believeHeard() {
	if last.good != nil && last.heard != nil && last.heard.sameLineage(last.good) {
		last.good = newer(last.good, last.heard)
	}
}

func (p *puller) expire(key string) { p.of(key).expired = order.Add(1) }

// expireOnChange expires an encrypted state whose file has been written.
func (p *puller) expireOnChange(key string, file stamp) {
	if last := p.of(key); last.file != file {
		last.file = file
		p.expire(key)
	}
}
