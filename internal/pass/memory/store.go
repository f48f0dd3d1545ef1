package memory

import (
	"bytes"
	"encoding/json"
	"sync/atomic"

	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const maxSize = 64 * textfile.MiB

// Store keeps a Memory in a file, for the one process that owns the project. If the file cannot be written, it goes on
// from its own copy. Only Current may be called from another goroutine.
type Store struct {
	// path is empty if nothing is to be written.
	path    string
	encoded []byte
	current atomic.Pointer[Memory]
	draft   *Memory
	// err says why encoded is not in the file.
	err error
}

// Read returns what the file at path holds.
func Read(path string) *Memory { return Open(path).Current() }

// Open reads the store at path.
func Open(path string) *Store {
	s := &Store{path: path}
	s.encoded, _ = textfile.Read(path, maxSize) // without it, unwilt starts again from what it sees
	s.current.Store(decode(s.encoded))
	return s
}

// Detach keeps all later changes out of the file.
func (s *Store) Detach() { s.path = "" }

// Current returns memory as it was last saved, which never changes.
func (s *Store) Current() *Memory { return s.current.Load() }

// Edit returns a copy that may be changed until the next Save.
func (s *Store) Edit() *Memory {
	if s.draft == nil {
		s.draft = decode(s.encoded)
	}
	return s.draft
}

// Save makes the edits current, and writes the file if it differs.
func (s *Store) Save() {
	if s.draft == nil {
		return
	}
	before := s.encoded
	s.encoded = encode(s.draft)
	if s.path != "" && (s.err != nil || !bytes.Equal(before, s.encoded)) {
		s.err = statedir.WriteFile(s.path, s.encoded)
	}
	s.current.Store(s.draft)
	s.draft = nil
}

// Err returns why the last save is not in the file, or nil.
func (s *Store) Err() error { return s.err }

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
