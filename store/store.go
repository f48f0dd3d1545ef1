// Package store keeps the timeline in one SQLite file: events, the periods in which things worked or did not, the
// lives of values, and how far each webhook has got. Any number of goroutines and processes may use one file at
// once. The store prunes itself, and survives being killed at any point. A file found corrupt, at any time, is
// renamed and a new one is started.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// Store is an open timeline.
type Store struct {
	path string
	// writing queues this process's writers, which SQLite would make sleep and try again.
	writing sync.Mutex
	// surveying is set once a survey has been put through this Store.
	surveying atomic.Bool

	// mu is held for reading while db is in use, and for writing while it is replaced.
	mu       sync.RWMutex
	db       *sql.DB     // nil once closed, or after a failed attempt to replace it
	file     os.FileInfo // the file that db has open
	closed   bool
	setAside string

	statements statements
}

// Open opens the store at path, creating it with mode 0600 if need be. A corrupt file is set aside.
// A store from a newer version is left as it is, and gives an error.
func Open(path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	s := &Store{path: path}
	if err := s.connect(nil); err != nil {
		return nil, s.describe(err)
	}
	return s, nil
}

// SetAside returns where this Store last moved a corrupt file, or "".
func (s *Store) SetAside() string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.setAside
}

// Close waits for calls in progress, and closes the file.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.describe(s.disconnect())
}

var (
	errClosed  = errors.New("it is closed")
	errChanged = errors.New("another program replaced or changed the file")
)

// use runs work, and runs it again on a new file if the old one proves corrupt or has been replaced.
func (s *Store) use(work func(*sql.DB) error) error {
	db, err := s.try(work)
	if errors.Is(err, errChanged) || corrupt(err) || emptied(err) {
		if err = s.replace(db, corrupt(err)); err == nil {
			_, err = s.try(work)
		}
	}
	return s.describe(err)
}

func (s *Store) try(work func(*sql.DB) error) (*sql.DB, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch {
	case s.closed:
		return nil, errClosed
	case s.db == nil || !isAt(s.file, s.path):
		// SQLite would go on using a file that another process has set aside.
		return s.db, errChanged
	}
	return s.db, work(s.db)
}

func (s *Store) replace(old *sql.DB, damaged bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.db != nil && s.db != old {
		return nil
	}
	if damaged {
		return s.connect(s.file)
	}
	return s.connect(nil)
}

// write runs work in one transaction.
func (s *Store) write(ctx context.Context, work func(*sql.Tx) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.use(func(db *sql.DB) error {
		return transact(ctx, db, func(tx *sql.Tx) error {
			if err := checkVersion(ctx, tx); err != nil {
				return err
			}
			return work(tx)
		})
	})
}

func transact(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // SQLite has often rolled back already, and the first error is the cause.
		return err
	}
	return tx.Commit()
}

// read runs a query and scans each of its rows.
func read[T any](
	ctx context.Context, s *Store, scan func(*sql.Rows) (T, error), query string, args ...any,
) ([]T, error) {
	var items []T
	err := s.use(func(db *sql.DB) error {
		items = []T{}
		rows, err := s.statements.query(ctx, db, query, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			item, err := scan(rows)
			if err != nil {
				return err
			}
			items = append(items, item)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

func (s *Store) describe(err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == s.path {
		err = pathErr.Err
	}
	return fmt.Errorf("timeline %s: %w", s.path, err)
}
