package store

import (
	"context"
	"database/sql"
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
	// Gaps are the times between the end of a life and the start of the next, or else the end of the window.
	// A gap that ends within one step of the one before is left out.
	Gaps []Gap
}

// Gap is a time without a working credential.
type Gap struct{ From, To time.Time }

// Lane returns the lives and gaps of one subject.
func (s *Store) Lane(ctx context.Context, subject string, w Window) (Lane, error) {
	from := w.From.UnixMicro()
	const inWindow = " FROM lives WHERE subject = ?1 AND replaced > ?2"
	counts, err := read(ctx, s, func(rows *sql.Rows) (n int, err error) {
		err = rows.Scan(&n)
		return n, err
	}, "SELECT count(*)"+inWindow, subject, from)
	if err != nil {
		return Lane{}, err
	}
	lane := Lane{Count: counts[0]}
	query := "SELECT subject, fingerprint, start, until, expiry" + inWindow
	if lane.Count > w.Steps {
		query = "SELECT subject, fingerprint, start, until, expiry FROM lives WHERE subject = ?1" +
			" AND replaced IN ((SELECT min(replaced)" + inWindow + "), (SELECT max(replaced)" + inWindow + "))"
	}
	lane.Lives, err = read(ctx, s, scanLife, query+" ORDER BY replaced", subject, from)
	if err != nil {
		return Lane{}, err
	}
	lane.Gaps, err = s.gaps(ctx, subject, w)
	return lane, err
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

// gaps hops through the index, one step at a time.
func (s *Store) gaps(ctx context.Context, subject string, w Window) ([]Gap, error) {
	const next = `SELECT id FROM lives INDEXED BY lives_lapsed
		WHERE subject = ?1 AND until > 0 AND until < replaced AND replaced > `
	return read(ctx, s, func(rows *sql.Rows) (Gap, error) {
		var from, to int64
		err := rows.Scan(&from, &to)
		return Gap{time.UnixMicro(from).UTC(), time.UnixMicro(to).UTC()}, err
	}, `WITH RECURSIVE hop (since, ended) AS (
			SELECT max(start, until), replaced FROM lives WHERE id = (`+next+`?2 ORDER BY replaced LIMIT 1)
			UNION ALL
			SELECT max(start, until), replaced FROM hop, lives
			WHERE ended < ?3 AND id = (`+next+`ended + ?4 ORDER BY replaced LIMIT 1)
		) SELECT max(since, ?2), min(ended, ?3) FROM hop WHERE since < ?3`,
		subject, w.From.UnixMicro(), w.To.UnixMicro(), w.step().Microseconds())
}

// Marks returns the ID, Time and Type of the first event of one type in each step of the window.
// An empty subject stands for any.
func (s *Store) Marks(
	ctx context.Context, subject string, eventType report.EventType, w Window,
) ([]report.Event, error) {
	next := "SELECT id FROM events INDEXED BY events_by_subject WHERE subject = ?1 AND"
	if subject == "" {
		next = "SELECT id FROM events INDEXED BY events_by_type WHERE"
	}
	next += " type = ?2 AND time <= ?4 AND time >= "
	// Steps are counted from the epoch, so that the same events are chosen as the window slides.
	return read(ctx, s, func(rows *sql.Rows) (report.Event, error) {
		e := report.Event{Type: eventType}
		var at int64
		err := rows.Scan(&e.ID, &at)
		e.Time = time.Unix(0, at).UTC()
		return e, err
	}, `WITH RECURSIVE hop (event, at) AS (
			SELECT id, time FROM events WHERE id = (`+next+`?3 ORDER BY time LIMIT 1)
			UNION ALL
			SELECT id, time FROM hop, events WHERE id = (`+next+`(at / ?5 + 1) * ?5 ORDER BY time LIMIT 1)
		) SELECT event, at FROM hop`,
		subject, eventType, nanos(w.From), nanos(w.To), int64(w.step()))
}
