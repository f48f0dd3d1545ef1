package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// Window is a stretch of time to be drawn in a number of equal steps. What a picture could not tell apart
// is left out, so the cost of a query depends on the steps, and hardly on the length of the history.
type Window struct {
	From, To time.Time
	Steps    int
}

func (w Window) step() time.Duration {
	return max(w.To.Sub(w.From)/time.Duration(max(w.Steps, 1)), time.Microsecond)
}

// Lane is what one subject's credentials did in a window.
type Lane struct {
	// Count is the number of lives from the window's start on.
	Count int
	// Lives are those lives, oldest first; or only the first and the last, if they outnumber the steps.
	Lives []report.Life
}

// Lives returns the lane of one subject, without the lives that start after the window.
func (s *Store) Lives(ctx context.Context, subject string, w Window) (Lane, error) {
	// The life that the window ends in is the first to be replaced after it.
	last, err := read(ctx, s, scanValue[int64], `SELECT replaced FROM (
		SELECT replaced, start FROM lives WHERE subject = ?1 AND replaced > ?2 ORDER BY replaced LIMIT 1
	) WHERE start <= ?2`, subject, w.To.UnixMicro())
	if err != nil || len(last) == 0 {
		return Lane{}, err
	}
	from, lastReplaced := w.From.UnixMicro(), last[0]
	const inWindow = " FROM lives WHERE subject = ?1 AND replaced > ?2 AND replaced <= ?3"
	counts, err := read(ctx, s, scanValue[int], "SELECT count(*)"+inWindow, subject, from, lastReplaced)
	if err != nil {
		return Lane{}, err
	}
	lane := Lane{Count: counts[0]}
	query := "SELECT subject, fingerprint, start, until, expiry" + inWindow
	if lane.Count > w.Steps {
		query = "SELECT subject, fingerprint, start, until, expiry FROM lives WHERE subject = ?1" +
			" AND replaced IN ((SELECT min(replaced)" + inWindow + "), (SELECT max(replaced)" + inWindow + "))"
	}
	lane.Lives, err = read(ctx, s, scanLife, query+" ORDER BY replaced", subject, from, lastReplaced)
	return lane, err
}

func scanValue[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

func scanLife(rows *sql.Rows) (report.Life, error) {
	var life report.Life
	var start, until int64
	err := rows.Scan(&life.Subject, &life.Fingerprint, &start, &until, (*string)(&life.Expiry))
	life.From = time.UnixMicro(start).UTC()
	if until != 0 {
		life.Until = time.UnixMicro(until).UTC()
	}
	return life, err
}

// Marks returns the ID, Time and Type of the first event of each type in each step of the window. An empty subject
// stands for any.
func (s *Store) Marks(
	ctx context.Context, subject string, types []report.EventType, w Window,
) ([]report.Event, error) {
	kinds, err := json.Marshal(types)
	if err != nil {
		return nil, err
	}
	next := "SELECT id FROM events INDEXED BY events_by_subject WHERE subject = ?1 AND"
	if subject == "" {
		next = "SELECT id FROM events INDEXED BY events_by_type WHERE"
	}
	next += " type = kind AND time <= ?4 AND time >= "
	// Steps are counted from the epoch, so that the same events are chosen as the window slides.
	return read(ctx, s, func(rows *sql.Rows) (e report.Event, err error) {
		var at int64
		err = rows.Scan(&e.ID, &at, (*string)(&e.Type))
		e.Time = time.Unix(0, at).UTC()
		return e, err
	}, `WITH RECURSIVE hop (event, at, kind) AS (
			SELECT id, time, kind FROM (SELECT value AS kind FROM json_each(?2)) CROSS JOIN events
			WHERE id = (`+next+`?3 ORDER BY time LIMIT 1)
			UNION ALL
			SELECT id, time, kind FROM hop, events WHERE id = (`+next+`(at / ?5 + 1) * ?5 ORDER BY time LIMIT 1)
		) SELECT event, at, kind FROM hop`,
		subject, string(kinds), nanos(w.From), nanos(w.To), int64(w.step()))
}
