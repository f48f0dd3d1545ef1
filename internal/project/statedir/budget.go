package statedir

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"
)

// MaxRuns is how many runs of Terraform and of renewal commands a project has at once, in all its processes.
const MaxRuns = 4

// Budget admits runs, MaxRuns at a time. It is safe for concurrent use.
type Budget struct {
	// queue orders this process's runs, so that only MaxRuns of them poll the locks.
	queue chan struct{}
	locks []string
}

// Budget returns the project's budget. A process needs only one.
func (d Dir) Budget() *Budget {
	b := &Budget{queue: make(chan struct{}, MaxRuns)}
	for i := range MaxRuns {
		b.locks = append(b.locks, filepath.Join(d.Path, fmt.Sprintf("run-%d.lock", i+1)))
	}
	return b
}

// Admit waits for a turn. This process's own runs end by their timeouts; other processes get patience.
func (b *Budget) Admit(ctx context.Context, patience time.Duration) (release func(), err error) {
	select {
	case b.queue <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	unlock, err := lockAny(ctx, b.locks, patience)
	if _, held := errors.AsType[*HeldError](err); held || err != nil && ctx.Err() != nil {
		<-b.queue
		return nil, fmt.Errorf("%d runs are under way already: %w", MaxRuns, err)
	}
	return func() {
		if unlock != nil { // without a state folder, the queue alone is the limit
			unlock()
		}
		<-b.queue
	}, nil
}
