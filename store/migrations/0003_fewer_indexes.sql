-- Both were worked out from other tables, and no query uses them.
DROP TABLE sketches;
DROP INDEX lives_lapsed;
