-- Unix microseconds. A period is written when it starts, and changes only by getting its end.
CREATE TABLE periods (
  id        INTEGER PRIMARY KEY,
  subject   TEXT NOT NULL,
  state     TEXT NOT NULL,
  cause     TEXT NOT NULL,
  start     INTEGER NOT NULL,
  ended     INTEGER NOT NULL, -- the largest integer while it goes on
  unnoticed INTEGER NOT NULL DEFAULT 0 -- the replaced tokens that expired in it, counted at its end
) STRICT;
CREATE INDEX periods_by_end ON periods (ended, start, state, unnoticed);
CREATE INDEX periods_by_start ON periods (start);

-- One row: the last moment at which a service is known to have watched. No period reaches beyond it.
CREATE TABLE watch (seen INTEGER NOT NULL) STRICT;
INSERT INTO watch VALUES (0);

CREATE INDEX lives_outlived ON lives (subject, until) WHERE until >= replaced;

-- Schema 1 knew the lives of tokens, and not when it was watching. So a life becomes time that is only assumed to
-- have worked, and a gap between two lives time that was not watched. The latest life ends with the latest event.
INSERT INTO periods (subject, state, cause, start, ended)
WITH bounded AS (
  SELECT subject, start, min(
    replaced,
    iif(until > 0, until, replaced),
    iif(replaced < 9223372036854775807, replaced, (SELECT coalesce(max(time), 0) / 1000 FROM events))
  ) AS ended FROM lives
), flagged AS (
  SELECT *, start IS NOT lag(ended) OVER (PARTITION BY subject ORDER BY start) AS first
  FROM bounded WHERE ended > start
), numbered AS (
  SELECT *, sum(first) OVER (PARTITION BY subject ORDER BY start) AS run FROM flagged
)
SELECT subject, 'assumed', 'An earlier version of unwilt knew a valid token, but did not note when it was watching.',
  min(start), max(ended)
FROM numbered GROUP BY subject, run
UNION ALL
SELECT subject, 'not-watched', 'An earlier version of unwilt knew no valid token, but did not note when it was watching.',
  max(start, until), replaced
FROM lives WHERE until > 0 AND until < replaced AND replaced < 9223372036854775807
ORDER BY 4;

-- See sketch.go. Earlier events have none, and the block that they end in gets one that rules nothing out.
CREATE TABLE sketches (block INTEGER PRIMARY KEY, bits BLOB NOT NULL) STRICT;
INSERT INTO sketches SELECT id >> 8, x'ff' FROM events ORDER BY id DESC LIMIT 1;
