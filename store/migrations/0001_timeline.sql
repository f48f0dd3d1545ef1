-- AUTOINCREMENT, because readers keep an id as their place, so pruning must never free one.
CREATE TABLE events (
  id          INTEGER PRIMARY KEY AUTOINCREMENT,
  time        INTEGER NOT NULL, -- Unix nanoseconds
  type        TEXT NOT NULL,
  severity    TEXT NOT NULL,
  subject     TEXT NOT NULL,
  message     TEXT NOT NULL,
  code        TEXT NOT NULL,
  cause       TEXT NOT NULL,
  before      TEXT NOT NULL,
  after       TEXT NOT NULL,
  duration_ms INTEGER NOT NULL,
  output      TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_type ON events (type, time);
CREATE INDEX events_by_subject ON events (subject, type, time);

-- Totals outlive the events that they count, so that metrics never run backwards.
CREATE TABLE totals (
  type     TEXT NOT NULL,
  up_to_ms INTEGER NOT NULL,
  count    INTEGER NOT NULL,
  sum_ms   INTEGER NOT NULL,
  PRIMARY KEY (type, up_to_ms)
) STRICT, WITHOUT ROWID;

-- Unix microseconds, because a certificate may end in the year 9999.
CREATE TABLE lives (
  id          INTEGER PRIMARY KEY,
  subject     TEXT NOT NULL,
  fingerprint TEXT NOT NULL,
  start       INTEGER NOT NULL,
  until       INTEGER NOT NULL, -- 0 if not known
  replaced    INTEGER NOT NULL, -- the next life's start; the largest integer for the latest
  expiry      TEXT NOT NULL
) STRICT;
CREATE INDEX lives_by_subject ON lives (subject, replaced);
CREATE INDEX lives_lapsed ON lives (subject, replaced) WHERE until > 0 AND until < replaced;

CREATE TABLE cursors (
  name     TEXT PRIMARY KEY,
  after_id INTEGER NOT NULL,
  failure  TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE claims (
  digest BLOB PRIMARY KEY,
  until  INTEGER NOT NULL -- Unix seconds
) STRICT, WITHOUT ROWID;
