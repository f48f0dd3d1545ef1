package term

import (
	"fmt"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

const (
	// Quick work shows no spinner at all.
	spinAfter = 300 * time.Millisecond
	spinEvery = 100 * time.Millisecond
	// A longer label would wrap on a narrow terminal, and could then not be erased.
	longestLabel = 60
)

// Spinner shows that long work is going on. Off a terminal it shows nothing.
type Spinner struct {
	// Stop erases it, and may be called more than once.
	Stop func()

	mu    sync.Mutex
	label string
}

// Spin starts a spinner.
func (p Printer) Spin(label string) *Spinner {
	s := &Spinner{label: label, Stop: func() {}}
	if !p.terminal {
		return s
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	s.Stop = sync.OnceFunc(func() {
		close(stop)
		<-stopped
	})
	go func() {
		defer close(stopped)
		frames, start := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), time.Now()
		for i, wait := 0, spinAfter; ; i, wait = i+1, spinEvery {
			select {
			case <-stop:
				if i > 0 {
					fmt.Fprint(p.w, "\r\x1b[K")
				}
				return
			case <-time.After(wait):
			}
			s.mu.Lock()
			fmt.Fprintf(p.w, "\r\x1b[K%c %.*s (%.0f s)",
				frames[i%len(frames)], longestLabel, report.Printable(s.label), time.Since(start).Seconds())
			s.mu.Unlock()
		}
	}()
	return s
}

// Label changes what the spinner says.
func (s *Spinner) Label(label string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.label = label
}
