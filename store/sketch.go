package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/unwilt/unwilt/internal/report"
)

// Reading every text of 100,000 events takes a tenth of a second, so a search first rules out what it can.
const (
	// blockBits makes a block of the 256 events whose ids differ only in their last bits.
	blockBits  = 8
	sketchBits = 14
	sketchSize = 1 << sketchBits / 8
)

// sketch has a bit set for every three bytes in a row, in any text of a block's events. A text that needs a bit
// which is not set is in none of them.
type sketch []byte

// trigrams yields the bits that stand for a text. Like LIKE, it ignores ASCII case.
func trigrams(text string) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		var last uint32
		for i := range len(text) {
			last = (last<<8 | uint32(text[i]|0x20)) & 0xffffff
			if i >= 2 && !yield(last*2654435761>>(32-sketchBits)) {
				return
			}
		}
	}
}

func (s sketch) add(e report.Event) {
	searched := []string{string(e.Type), e.Subject, e.Message, string(e.Code), e.Cause, e.Before, e.After, e.Output}
	for _, text := range searched {
		for bit := range trigrams(text) {
			s[bit/8] |= 1 << (bit % 8)
		}
	}
}

// rulesOut is false for a sketch of another size, which stands for a block whose texts are not known.
func (s sketch) rulesOut(text string) bool {
	for bit := range trigrams(text) {
		if len(s) == sketchSize && s[bit/8]&(1<<(bit%8)) == 0 {
			return true
		}
	}
	return false
}

// addToSketches takes events as they were stored, with their ids.
func addToSketches(ctx context.Context, tx *sql.Tx, events []report.Event) error {
	for len(events) > 0 {
		block, bits := events[0].ID>>blockBits, make([]byte, sketchSize)
		err := tx.QueryRowContext(ctx, "SELECT bits FROM sketches WHERE block = ?", block).Scan(&bits)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		for ; len(events) > 0 && events[0].ID>>blockBits == block; events = events[1:] {
			if len(bits) == sketchSize {
				sketch(bits).add(events[0])
			}
		}
		if _, err := tx.ExecContext(ctx, "INSERT OR REPLACE INTO sketches VALUES (?, ?)", block, bits); err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, "DELETE FROM sketches WHERE block < (SELECT min(id) FROM events) >> ?", blockBits)
	return err
}

// idRange is the ids above after and below before.
type idRange struct{ after, before int64 }

// mayHold returns, in order, the ids whose blocks may hold a text. The last block may yet get it.
func (s *Store) mayHold(ctx context.Context, text string) ([]idRange, error) {
	type verdict struct {
		block    int64
		ruledOut bool
	}
	verdicts, err := read(ctx, s, func(rows *sql.Rows) (v verdict, err error) {
		var bits sql.RawBytes
		err = rows.Scan(&v.block, &bits)
		v.ruledOut = sketch(bits).rulesOut(text)
		return v, err
	}, "SELECT block, bits FROM sketches WHERE block < (SELECT max(block) FROM sketches) ORDER BY block")
	var ranges []idRange
	var after int64
	for _, v := range verdicts {
		if first := v.block << blockBits; v.ruledOut {
			if first > after+1 {
				ranges = append(ranges, idRange{after, first})
			}
			after = first + 1<<blockBits - 1
		}
	}
	return append(ranges, idRange{after, math.MaxInt64}), err
}

// search reads only the blocks that may hold q.Search.
func (s *Store) search(ctx context.Context, q Query) ([]report.Event, error) {
	ranges, err := s.mayHold(ctx, q.Search)
	if err != nil {
		return nil, err
	}
	if !q.Oldest {
		slices.Reverse(ranges)
	}
	found := []report.Event{}
	for _, r := range ranges {
		part := q
		part.AfterID, part.BeforeID = max(q.AfterID, r.after), min(cmp.Or(q.BeforeID, math.MaxInt64), r.before)
		if q.Limit > 0 {
			part.Limit -= len(found)
		}
		events, err := s.events(ctx, part)
		if err != nil {
			return nil, err
		}
		found = append(found, events...)
		if q.Limit > 0 && len(found) == q.Limit {
			break
		}
	}
	return found, nil
}
