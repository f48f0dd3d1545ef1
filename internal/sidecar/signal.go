package sidecar

import (
	"sync"
	"time"
)

// signal wakes everyone who waits for it. Its zero value is ready.
type signal struct {
	mu     sync.Mutex
	raised chan struct{}
	// delayed is a raise that is still to come, at delayedTo.
	delayed   *time.Timer
	delayedTo time.Time
}

// wait returns a channel that the next raise closes. Take it before looking at what the signal stands for.
func (s *signal) wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.raised == nil {
		s.raised = make(chan struct{})
	}
	return s.raised
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.delayed != nil {
		s.delayed.Stop()
		s.delayed = nil
	}
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
	}
}

// raiseWithin raises the signal after d, unless that happens sooner.
func (s *signal) raiseWithin(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch at := time.Now().Add(d); {
	case s.delayed == nil:
		s.delayed, s.delayedTo = time.AfterFunc(d, s.raise), at
	case at.Before(s.delayedTo):
		s.delayed.Reset(d)
		s.delayedTo = at
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
