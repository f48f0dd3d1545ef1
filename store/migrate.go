package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
)

// migrations are applied in the order of their names. SQLite's user_version counts those already applied,
// so a released one is never edited or removed.
//
//go:embed migrations/*.sql
var migrations embed.FS

func migrationNames() []string {
	names, _ := fs.Glob(migrations, "migrations/*.sql") // Only a bad pattern fails.
	return names
}

// checkVersion notices a newer unwilt that has migrated the file since it was opened.
func checkVersion(ctx context.Context, tx *sql.Tx) error {
	var version int
	if err := tx.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version != len(migrationNames()) {
		return errChanged
	}
	return nil
}

// migrate brings the schema up to date. In a new store, the first event's id follows lastID.
func migrate(db *sql.DB, lastID int64) error {
	names := migrationNames()
	var version uint32
	if err := db.QueryRow("SELECT user_version & 0xffffffff FROM pragma_user_version").Scan(&version); err != nil {
		return err
	}
	if int(version) > len(names) {
		return fmt.Errorf(
			"it was written by a newer unwilt (schema %d; this one knows %d): upgrade, or move the file away",
			version, len(names))
	}
	if _, err := db.Exec("PRAGMA journal_mode = WAL"); err != nil || int(version) == len(names) {
		return err
	}
	return transact(context.Background(), db, func(tx *sql.Tx) error {
		for _, name := range names[version:] {
			script, err := migrations.ReadFile(name)
			if err != nil {
				return err
			}
			if _, err := tx.Exec(string(script)); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		if version == 0 {
			if _, err := tx.Exec("INSERT INTO sqlite_sequence VALUES ('events', ?)", lastID); err != nil {
				return err
			}
		}
		_, err := tx.Exec(fmt.Sprintf("PRAGMA user_version = %d", len(names)))
		return err
	})
}
