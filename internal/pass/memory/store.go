package memory

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const maxSize = 64 * textfile.MiB

// Store keeps a Memory in a file. If the file cannot be written, it goes on from a copy in this process.
type Store struct {
	path string

	mu sync.Mutex
	// unsaved is newer than the file, and err says why.
	unsaved []byte
	err     error
}

// Open returns the store at path. It touches nothing.
func Open(path string) *Store { return &Store{path: path} }

// Read returns a copy that the caller may change.
func (s *Store) Read() *Memory {
	s.mu.Lock()
	defer s.mu.Unlock()
	return decode(s.load())
}

// Update applies change, and returns the result. A change that changes nothing takes no lock. If another process
// writes in the meantime, change is called again, on what that one wrote.
func (s *Store) Update(change func(*Memory)) *Memory {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.load()
	m := decode(before)
	change(m)
	after := encode(m)
	if bytes.Equal(before, after) && s.unsaved == nil {
		return m
	}
	unlock, err := statedir.Lock(context.Background(), s.path+".lock", statedir.WritePatience)
	if err != nil {
		s.unsaved, s.err = after, fmt.Errorf("cannot lock %s: %w", s.path, textfile.Cause(err))
		return m
	}
	defer unlock()
	if latest := s.load(); !bytes.Equal(latest, before) {
		m = decode(latest)
		change(m)
		after = encode(m)
	}
	s.unsaved, s.err = nil, statedir.WriteFile(s.path, after)
	if s.err != nil {
		s.unsaved = after
	}
	return m
}

// Err returns why the last update is not in the file, or nil.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *Store) load() []byte {
	if s.unsaved != nil {
		return s.unsaved
	}
	data, _ := textfile.Read(s.path, maxSize) // without it, unwilt starts again from what it sees
	return data
}

func decode(data []byte) *Memory {
	m := New()
	if json.Unmarshal(data, m) != nil {
		return New()
	}
	m.makeMaps()
	for key, attempt := range m.Attempts {
		m.Attempts[key] = attempt.upgraded()
	}
	return m
}

func encode(m *Memory) []byte {
	data, _ := json.Marshal(m) // plain data, with times that came from JSON or the clock
	return data
}
