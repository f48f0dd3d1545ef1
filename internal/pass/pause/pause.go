// Package pause keeps the user's pause of background repairs, in a file that nothing else is written to.
package pause

import (
	"os"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
)

// record is the file's content. The first format of memory.json held the same field.
type record struct {
	Pause *report.Pause `json:"pause"`
}

// Store is one project's pause. It is safe for concurrent use.
type Store struct {
	dir statedir.Dir

	mu sync.Mutex
	// unsaved could not be written. It holds in this process until the file, then of time fileTime, changes.
	unsaved  *record
	fileTime time.Time
	// inMemory is what memory.json said, read once.
	inMemory func() record
}

// Open returns a project's pause. It touches nothing.
func Open(dir statedir.Dir) *Store {
	return &Store{dir: dir, inMemory: sync.OnceValue(func() (r record) {
		_ = statedir.ReadJSON(dir.Memory(), &r) // a damaged memory has no pause
		return r
	})}
}

// Read returns the pause, which may be over, or nil.
func (s *Store) Read() *report.Pause {
	s.mu.Lock()
	defer s.mu.Unlock()
	written := s.written()
	switch {
	case s.unsaved != nil && written.Equal(s.fileTime):
		return s.unsaved.Pause
	case written.IsZero():
		return s.inMemory().Pause
	}
	var r record
	if statedir.ReadJSON(s.dir.Pause(), &r) != nil {
		return &report.Pause{} // it may have been a pause, and `resume` mends the file
	}
	return r.Pause
}

// Set stores a pause, or with nil its end. If that fails, it still holds in this process.
func (s *Store) Set(pause *report.Pause) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved = nil
	err := statedir.WriteJSON(s.dir.Pause(), record{pause})
	if err != nil {
		s.unsaved, s.fileTime = &record{pause}, s.written()
	}
	return err
}

// CarryOver moves a pause out of memory.json. It must come before the first write of that file, which drops it.
func (s *Store) CarryOver() {
	if s.written().IsZero() && s.inMemory().Pause != nil {
		_ = s.Set(s.inMemory().Pause) // if this cannot be written, neither can memory.json
	}
}

func (s *Store) written() time.Time {
	info, err := os.Stat(s.dir.Pause())
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Over reports whether a pause has run out at now.
func Over(pause *report.Pause, now time.Time) bool {
	return pause != nil && !pause.Until.IsZero() && !now.Before(pause.Until)
}
