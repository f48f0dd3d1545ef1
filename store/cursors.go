package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"time"
)

// Cursor is a reader's lasting place on the timeline.
type Cursor struct {
	// AfterID is the last event that the reader is done with.
	AfterID int64
	// Failure names the trouble that the reader has reported, until that is over.
	Failure string
}

// Cursor returns the named cursor. A new name starts at the present end of the timeline.
func (s *Store) Cursor(ctx context.Context, name string) (Cursor, error) {
	for {
		found, err := read(ctx, s, func(rows *sql.Rows) (c Cursor, err error) {
			err = rows.Scan(&c.AfterID, &c.Failure)
			return c, err
		}, "SELECT after_id, failure FROM cursors WHERE name = ?", name)
		if err != nil {
			return Cursor{}, err
		}
		if len(found) > 0 {
			return found[0], nil
		}
		if err := s.write(ctx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx,
				"INSERT OR IGNORE INTO cursors VALUES (?, (SELECT coalesce(max(id), 0) FROM events), '')", name)
			return err
		}); err != nil {
			return Cursor{}, err
		}
	}
}

// PutCursor moves the named cursor.
func (s *Store) PutCursor(ctx context.Context, name string, c Cursor) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)", name, c.AfterID, c.Failure)
		return err
	})
}

// Claim reports whether id is new, and remembers it from now until the given time.
func (s *Store) Claim(ctx context.Context, id string, now, until time.Time) (bool, error) {
	digest := sha256.Sum256([]byte(id))
	var added int64
	err := s.write(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "DELETE FROM claims WHERE until < ?", now.Unix()); err != nil {
			return err
		}
		result, err := tx.ExecContext(ctx, "INSERT OR IGNORE INTO claims VALUES (?, ?)", digest[:], until.Unix())
		if err == nil {
			added, err = result.RowsAffected()
		}
		return err
	})
	return err == nil && added == 1, err
}
