package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"iter"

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
	for _, text := range []string{string(e.Type), e.Subject, e.Message, string(e.Code), e.Cause, e.Before, e.After, e.Output} {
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

// blocksWithout returns, as JSON, the blocks that cannot hold a text. The last may yet get it, so it is not among them.
func (s *Store) blocksWithout(ctx context.Context, text string) (string, error) {
	blocks, err := read(ctx, s, func(rows *sql.Rows) (block int64, err error) {
		var bits sql.RawBytes
		err = rows.Scan(&block, &bits)
		if !sketch(bits).rulesOut(text) {
			block = -1
		}
		return block, err
	}, "SELECT block, bits FROM sketches WHERE block < (SELECT max(block) FROM sketches)")
	if err != nil {
		return "", err
	}
	list, err := json.Marshal(blocks)
	return string(list), err
}
