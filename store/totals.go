package store

import (
	"context"
	"database/sql"
	"math"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// Total counts all events of one type that were ever appended, pruned or not.
type Total struct {
	Count    uint64
	Duration time.Duration
	// Within maps each of a fixed set of durations to the number of events that took no longer.
	Within map[time.Duration]uint64
}

var boundsMS = [...]int64{10, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 120_000}

type tally struct {
	eventType            report.EventType
	upToMS, count, sumMS int64
}

func addToTotals(ctx context.Context, tx *sql.Tx, events []report.Event) error {
	add, err := tx.PrepareContext(ctx, `INSERT INTO totals VALUES (?, ?, 1, ?)
		ON CONFLICT DO UPDATE SET count = count + 1, sum_ms = sum_ms + excluded.sum_ms`)
	if err != nil {
		return err
	}
	defer add.Close()
	for _, e := range events {
		upTo := int64(math.MaxInt64)
		for _, bound := range boundsMS {
			if e.DurationMS <= bound {
				upTo = bound
				break
			}
		}
		if _, err := add.ExecContext(ctx, e.Type, upTo, e.DurationMS); err != nil {
			return err
		}
	}
	return nil
}

// Totals returns the total of every type in report.EventTypes.
func (s *Store) Totals(ctx context.Context) (map[report.EventType]Total, error) {
	tallies, err := read(ctx, s, func(rows *sql.Rows) (t tally, err error) {
		err = rows.Scan(&t.eventType, &t.upToMS, &t.count, &t.sumMS)
		return t, err
	}, "SELECT type, up_to_ms, count, sum_ms FROM totals")
	if err != nil {
		return nil, err
	}
	totals := map[report.EventType]Total{}
	for _, eventType := range report.EventTypes {
		totals[eventType] = totalOf(eventType, tallies)
	}
	return totals, nil
}

func totalOf(eventType report.EventType, tallies []tally) Total {
	total := Total{Within: map[time.Duration]uint64{}}
	for _, bound := range boundsMS {
		total.Within[time.Duration(bound)*time.Millisecond] = 0
	}
	for _, t := range tallies {
		if t.eventType != eventType {
			continue
		}
		total.Count += uint64(t.count)
		total.Duration += time.Duration(t.sumMS) * time.Millisecond
		for bound := range total.Within {
			if t.upToMS <= bound.Milliseconds() {
				total.Within[bound] += uint64(t.count)
			}
		}
	}
	return total
}
