package sidecar

import "sync"

// signal wakes everyone who waits for it. Its zero value is ready.
type signal struct {
	mu     sync.Mutex
	raised chan struct{}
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
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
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
