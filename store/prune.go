package store

import (
	"context"
	"database/sql"
	"time"
)

// The bounds on growth. Every write enforces them, so that nobody has to schedule it.
const (
	maxAge    = 30 * 24 * time.Hour
	maxEvents = 120_000
	maxLives  = 200_000
	maxBytes  = 256 << 20
	// maxPeriods is about a change of state every minute.
	maxPeriods = 50_000
	// minEvents are kept at any age: a quiet project keeps its history, and a wrong clock cannot empty it.
	minEvents = 1000
)

func pruneEvents(ctx context.Context, tx *sql.Tx, now time.Time) error {
	var last, size int64
	if err := tx.QueryRowContext(ctx, `SELECT (SELECT max(id) FROM events), (page_count - freelist_count) * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&last, &size); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "DELETE FROM events WHERE id <= ?", last-maxEvents); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "DELETE FROM events INDEXED BY events_by_time WHERE time < ? AND id <= ?",
		nanos(now.Add(-maxAge)), last-minEvents); err != nil || size <= maxBytes {
		return err
	}
	_, err := tx.ExecContext(ctx,
		"DELETE FROM events WHERE id < (SELECT min(id) + (?1 - min(id)) / 10 FROM events)", last)
	return err
}

func pruneLives(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, "DELETE FROM lives WHERE id <= (SELECT max(id) FROM lives) - ?", maxLives)
	return err
}

// prunePeriods keeps as many at any age as pruneEvents does, and never one that goes on.
func prunePeriods(ctx context.Context, tx *sql.Tx, now time.Time) error {
	const old = " WHERE ended < ? AND id <= (SELECT max(id) FROM periods) - ?"
	if _, err := tx.ExecContext(ctx, "DELETE FROM periods NOT INDEXED"+old, notEnded, maxPeriods); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, "DELETE FROM periods INDEXED BY periods_by_end"+old,
		now.Add(-maxAge).UnixMicro(), minEvents)
	return err
}
