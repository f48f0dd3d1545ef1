package store

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// notReplaced is the "replaced" time of a subject's latest life.
const notReplaced int64 = math.MaxInt64

// PutLives records the present life of each subject. If the subject's latest life has the same fingerprint,
// its Until and Expiry are updated and its From stays. Else a life is added, starting after the one before.
func (s *Store) PutLives(ctx context.Context, lives ...report.Life) error {
	if len(lives) == 0 {
		return nil
	}
	now := time.Now()
	return s.write(ctx, func(tx *sql.Tx) error {
		// First, so that an old life that is still current is put back at once.
		if err := pruneLives(ctx, tx); err != nil {
			return err
		}
		for _, life := range lives {
			if err := putLife(ctx, tx, life, now); err != nil {
				return err
			}
		}
		return nil
	})
}

func putLife(ctx context.Context, tx *sql.Tx, life report.Life, now time.Time) error {
	if life.From.IsZero() {
		life.From = now
	}
	start, until := life.From.UnixMicro(), int64(0)
	if !life.Until.IsZero() {
		until = max(life.Until.UnixMicro(), 1)
	}
	var id, lastStart int64
	var fingerprint string
	err := tx.QueryRowContext(ctx, "SELECT id, start, fingerprint FROM lives WHERE subject = ? AND replaced = ?",
		life.Subject, notReplaced).Scan(&id, &lastStart, &fingerprint)
	switch {
	case errors.Is(err, sql.ErrNoRows):
	case err != nil:
		return err
	case fingerprint == life.Fingerprint:
		_, err := tx.ExecContext(ctx,
			"UPDATE lives SET until = ?1, expiry = ?2 WHERE id = ?3 AND (until != ?1 OR expiry != ?2)",
			until, life.Expiry, id)
		return err
	default:
		start = max(start, lastStart+1)
		if _, err := tx.ExecContext(ctx, "DELETE FROM lives WHERE subject = ? AND replaced < ?",
			life.Subject, min(start, now.UnixMicro())-maxAge.Microseconds()); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, "UPDATE lives SET replaced = ? WHERE id = ?", start, id); err != nil {
			return err
		}
	}
	_, err = tx.ExecContext(ctx,
		"INSERT INTO lives (subject, fingerprint, start, until, replaced, expiry) VALUES (?, ?, ?, ?, ?, ?)",
		life.Subject, life.Fingerprint, start, until, notReplaced, life.Expiry)
	return err
}
