package store

import (
	"context"
	"database/sql"
	"sync"
)

// maxStatements is well above the number of queries that one page makes. Filters give further ones without end.
const maxStatements = 32

// statements keeps queries compiled, since a page makes the same few for each of its lanes.
type statements struct {
	mu sync.Mutex
	// db is the one that they belong to. Closing it has closed them.
	db      *sql.DB
	byQuery map[string]*sql.Stmt
}

func (c *statements) query(ctx context.Context, db *sql.DB, query string, args ...any) (*sql.Rows, error) {
	compiled, err := c.compiled(ctx, db, query)
	switch {
	case err != nil:
		return nil, err
	case compiled == nil:
		return db.QueryContext(ctx, query, args...)
	default:
		return compiled.QueryContext(ctx, args...)
	}
}

// compiled returns nil for a query that there is no room for.
func (c *statements) compiled(ctx context.Context, db *sql.DB, query string) (*sql.Stmt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.db != db {
		c.db, c.byQuery = db, map[string]*sql.Stmt{}
	}
	if c.byQuery[query] != nil || len(c.byQuery) == maxStatements {
		return c.byQuery[query], nil
	}
	compiled, err := db.PrepareContext(ctx, query)
	if err == nil {
		c.byQuery[query] = compiled
	}
	return compiled, err
}
