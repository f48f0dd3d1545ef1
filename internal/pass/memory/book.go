package memory

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const (
	maxSize = 64 * textfile.MiB
	// The lock is held for one small write, so a longer wait means that its holder is stuck.
	lockWait = 3 * time.Second
)

// Book keeps a Memory in a file. If the file cannot be written, it goes on from a copy in this process.
type Book struct {
	path string

	mu sync.Mutex
	// unsaved is newer than the file, and err says why.
	unsaved []byte
	err     error
}

// Open returns the book at path. It touches nothing.
func Open(path string) *Book { return &Book{path: path} }

// Read returns a copy that the caller may change.
func (b *Book) Read() *Memory {
	b.mu.Lock()
	defer b.mu.Unlock()
	m, _ := b.load()
	return m
}

// Update applies change and returns the result. It calls change a second time, under the lock, if the first
// call changed anything; so a pass that learns nothing takes no lock.
func (b *Book) Update(change func(*Memory)) *Memory {
	b.mu.Lock()
	defer b.mu.Unlock()
	m, before := b.load()
	change(m)
	if b.unsaved == nil && bytes.Equal(before, encode(m)) {
		return m
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	unlock, err := statedir.Lock(ctx, b.path+".lock")
	if err != nil {
		b.unsaved, b.err = encode(m), fmt.Errorf("cannot lock %s: %w", b.path, textfile.Cause(err))
		return m
	}
	defer unlock()
	m, _ = b.load()
	change(m)
	b.unsaved = encode(m)
	if b.err = statedir.WriteFile(b.path, b.unsaved); b.err == nil {
		b.unsaved = nil
	}
	return m
}

// Err returns why the last update is not in the file, or nil.
func (b *Book) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

func (b *Book) load() (*Memory, []byte) {
	data := b.unsaved
	if data == nil {
		data, _ = textfile.Read(b.path, maxSize)
	}
	m := &Memory{}
	if json.Unmarshal(data, m) != nil {
		m = &Memory{}
	}
	ensure(&m.Sightings)
	ensure(&m.Entries)
	ensure(&m.Attempts)
	ensure(&m.Probes)
	ensure(&m.Roots)
	ensure(&m.Plans)
	ensure(&m.Caches)
	ensure(&m.Gardens)
	ensure(&m.Logins)
	ensure(&m.Open)
	return m, data
}

func ensure[K comparable, V any](m *map[K]V) {
	if *m == nil {
		*m = map[K]V{}
	}
}

func encode(m *Memory) []byte {
	data, _ := json.Marshal(m) // plain data, with times that came from JSON or the clock
	return data
}
